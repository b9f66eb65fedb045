"""Fits the vendor's operators, cross-validates the times and their ranges, and prints the tables of docs/accuracy.md.

It rewrites configs/fitted and docs/accuracy.png.
"""

import argparse
import csv
import io
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

from joblib import Memory

from ascendsim._device.vendor import VendorCost, fitted_folder, vendor_cost
from ascendsim._validation import vendor_fit
from ascendsim._validation.plot import plot_validation
from ascendsim._validation.predict import device_for, predict, time_us
from ascendsim._validation.report import Comparison, Validation
from ascendsim._validation.validate import published_rows
from ascendsim._views.ranges import MeasuredRun, Traits, measured_runs

NOTICE = "# Written by benchmarks/accuracy.py. docs/accuracy.md has the method.\n"
PLOT = Path(__file__).parents[1] / "docs" / "accuracy.png"
WORST = 20


def simulated(cache):
    cached = Memory(cache, verbose=0).cache(predict_on, ignore=["device"])
    for row in published_rows():
        device = device_for(row.launch, None, {})
        yield Comparison(row, device, cached(row.launch, device, device.model_dump_json(exclude={"provenance"})))


def predict_on(launch, device, values):
    """`values` are the device's, as a key for the cache."""
    return predict(launch, device)


def write_costs(rows):
    lines = [NOTICE]
    for (operator, arch), group in vendor_fit.by_operator(rows).items():
        cost, note = vendor_fit.fit_cost(operator, group), f'grade = "fitted", source = "rows: {len(group)}"'
        lines.append(f"\n[{operator}.{arch}]\n")
        for key, nothing in VendorCost._field_defaults.items():
            if (value := getattr(cost, key)) != nothing:
                lines.append(f"{key} = {{ value = {value}, {note} }}\n")
    (fitted_folder() / "vendor.toml").write_text("".join(lines))
    vendor_cost.cache_clear()


def refitted(row):
    ours = row.prediction
    return replace(row, prediction=replace(ours, time_us=time_us(row.row.launch, row.device, ours.cycles, ours.cores)))


def write_errors(runs):
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow([*MeasuredRun._fields[:-1], *Traits._fields])
    for *cells, traits in runs:
        table.writerow([round(cell, 2) if isinstance(cell, float) else cell for cell in (*cells, *traits)])
    (fitted_folder() / "errors.csv").write_text(NOTICE + text.getvalue())


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def error(run):
    return run.predicted_us / run.measured_us - 1


def print_errors(rows, runs):
    ranges, groups = vendor_fit.held_out_ranges(runs, vendor_fit.folds_of(rows)), defaultdict(list)
    for row, run in zip(rows, runs, strict=True):
        kind = row.row.launch.kind
        for key in (kind, row.row.launch.family, row.device.arch), (kind, "~all", ""), ("~all", "", ""):
            groups[key].append((row, run))
    print_row("Kind", "Family", "Chip", "Rows", "Fitted", "Cross-validated", "Worst", "In range", "Median range")
    for key, group in sorted(groups.items()):
        fitted, errors = [abs(row.error) for row, _ in group], [abs(error(run)) for _, run in group]
        spans = [(*ranges[run.id], run) for _, run in group]
        held = fmean(low <= run.measured_us <= high for low, high, run in spans)
        width = median((high - low) / 2 / run.predicted_us for low, high, run in spans)
        figures = f"{fmean(fitted):.1%}", f"{fmean(errors):.1%}", f"{max(errors):.0%}", f"{held:.0%}", f"±{width:.0%}"
        print_row(*(word.lstrip("~") for word in key), len(group), *figures)
    print()
    for run in sorted(runs, key=lambda run: -abs(error(run)))[:WORST]:
        print_row(f"`{run.id}`", f"{run.measured_us:,.1f}", f"{run.predicted_us:,.1f}", f"{error(run):+.0%}")


def print_ratios(rows):
    groups = defaultdict(list)
    for row in rows:
        for pipe, pair in row.ratios.items():
            groups[row.row.launch.kind, row.row.launch.family, row.device.arch, pipe].append(pair)
    print()
    print_row("Kind", "Family", "Chip", "Pipe", "Rows", "Measured", "Predicted", "Mean difference")
    for key, pairs in sorted(groups.items()):
        means = *map(fmean, zip(*pairs, strict=True)), fmean(abs(theirs - ours) for theirs, ours in pairs)
        print_row(*key, len(pairs), *(f"{mean:.2f}" for mean in means))


def known_times_us(path):
    if path is None:
        return {run.id: run.predicted_us for run in measured_runs().runs}
    with path.open() as stream:
        return {row["id"]: float(row["cv_predicted_us"]) for row in csv.DictReader(stream)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--known", type=Path, help="what known_schedules.py wrote; by default its last figures stay")
    parser.add_argument("--cache", help="a folder that keeps each row's run. Delete it when the code changes")
    options = parser.parse_args()
    known_us, every = known_times_us(options.known), list(simulated(options.cache))
    write_costs([row for row in every if row.row.scored])
    report = Validation([*map(refitted, every)], [])
    rows = report.scored
    held_out = {row.row.id: known_us[row.row.id] for row in rows if row.row.launch.kind == "known"}
    held_out |= vendor_fit.held_out_us(rows)
    runs = [
        MeasuredRun(row.id, device.name, row.measured_us, held_out.get(row.id, ours.time_us), ours.traits)
        for row, device, ours in ((it.row, it.device, it.prediction) for it in rows)
    ]
    write_errors(runs)
    plot_validation(report, PLOT)
    print_errors(rows, runs)
    print_ratios(report.rows)


if __name__ == "__main__":
    main()
