"""Fits the vendor's operators, cross-validates times and ranges, and rewrites configs/fitted. See docs/accuracy.md."""

import argparse
import csv
import io
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from ascendsim._device.vendor import VendorCost, fitted_folder
from ascendsim._validation import vendor_fit
from ascendsim._validation.validate import validate
from ascendsim._views.ranges import MeasuredRun, Traits

NOTICE = "# Written by benchmarks/accuracy.py. docs/accuracy.md has the method.\n"


def write_costs(rows):
    lines = [NOTICE]
    for (operator, arch), group in vendor_fit.by_operator(rows).items():
        cost, note = vendor_fit.fit_cost(operator, group), f'grade = "fitted", source = "rows: {len(group)}"'
        lines.append(f"\n[{operator}.{arch}]\n")
        for key, nothing in VendorCost._field_defaults.items():
            if (value := getattr(cost, key)) != nothing:
                lines.append(f"{key} = {{ value = {value}, {note} }}\n")
    (fitted_folder() / "vendor.toml").write_text("".join(lines))


def write_errors(runs):
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow([*MeasuredRun._fields[:-1], *Traits._fields])
    for *cells, traits in runs:
        table.writerow([round(cell, 2) if isinstance(cell, float) else cell for cell in (*cells, *traits)])
    (fitted_folder() / "errors.csv").write_text(NOTICE + text.getvalue())


def print_figures(rows, runs):
    ranges, groups = vendor_fit.held_out_ranges(runs, vendor_fit.folds_of(rows)), defaultdict(list)
    for row, run in zip(rows, runs, strict=True):
        kind = row.row.launch.kind
        for key in (kind, row.row.launch.family, row.device.arch), (kind, "~all", ""), ("~all", "", ""):
            groups[key].append(run)
    print("| Set | Family | Chip | Rows | Mean error | Worst | In range | Median range |")
    for key, group in sorted(groups.items()):
        errors = [abs(run.predicted_us / run.measured_us - 1) for run in group]
        held = fmean(ranges[run.id][0] <= run.measured_us <= ranges[run.id][1] for run in group)
        width = median((ranges[run.id][1] - ranges[run.id][0]) / 2 / run.predicted_us for run in group)
        names = " | ".join(key).replace("~", "")
        print(f"| {names} | {len(group)} | {fmean(errors):.1%} | {max(errors):.0%} | {held:.0%} | ±{width:.0%} |")
    for run in sorted(runs, key=lambda run: -abs(run.predicted_us / run.measured_us - 1))[:15]:
        print(f"{run.id}: {run.measured_us:,.1f} us measured, {run.predicted_us:,.1f} predicted")


def refit(rows, known_us):
    """`known_us` has cross-validated times for the known schedules."""
    held_out = known_us | vendor_fit.held_out_us(rows)
    runs = [
        MeasuredRun(row.id, device.name, row.measured_us, held_out.get(row.id, ours.time_us), ours.traits)
        for row, device, ours in ((it.row, it.device, it.prediction) for it in rows)
    ]
    write_costs(rows)
    write_errors(runs)
    print_figures(rows, runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("known", type=Path, help="CSV of id and predicted_us: the known schedules, cross-validated")
    with parser.parse_args().known.open() as stream:
        known_us = {row["id"]: float(row["predicted_us"]) for row in csv.DictReader(stream)}
    refit(validate().scored, known_us)
