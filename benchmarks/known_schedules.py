"""Fits the chips to the kernels whose schedules are known, starting from the guesses, and cross-validates that fit.

The shipped values have seen every row, so a cross-validation that started from them would flatter. docs/accuracy.md has
the results. About ten CPU-minutes.
"""

import argparse
import csv
from statistics import fmean

from ascendsim import load_device
from ascendsim._validation.calibrate import RowTimes, calibrate
from ascendsim._validation.fit_bounds import FIT_BOUNDS

GUESSES = {
    "a2": {
        "launch_host_us": 3.25,  # the 950's floor under a host timer, less its time outside the cores
        "gm.l2_write_tbps": 2.8,
        "paths.gm_to_l1.bytes_per_cycle": 112.0,  # COPY
        "paths.gm_to_l1.row_cycles": 1.5,
    },
    "351x": {
        "gm.hbm_latency_cycles": 370.0,  # as a2
        "paths.gm_to_l1.latency_cycles": 450.0,
        "paths.ub_to_gm.latency_cycles": 278.0,  # this and the next: the vendor's simulator
        "sync.cross_core_cycles": 110.0,
    },
}


def unfitted(arch):
    """The chip with its guesses back in place, and no other value free to move."""
    chip = load_device(arch)
    held = {
        key: chip.provenance[key].model_copy(update={"grade": "user"}) for key in FIT_BOUNDS & chip.provenance.keys()
    }
    chip = chip.model_copy(update={"provenance": chip.provenance | held})
    return load_device(chip, **{key: {"value": value, "grade": "guess"} for key, value in GUESSES[arch].items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", help="a CSV file for each row's times")
    parser.add_argument("--jobs", type=int)
    options, times = parser.parse_args(), []
    for arch in GUESSES:
        fit = calibrate(None, unfitted(arch), jobs=options.jobs)
        times += fit.times
        print(
            f"{arch}, {fit.rows} rows: {fit.error_before:.1%} with the guesses, {fit.error_after:.1%} fitted,", end=""
        )
        print(f" {fit.cross_validated_error:.1%} cross-validated")
        for key in fit.keys:
            print(f"  {key.key}: {key.before:g} to {key.after:g}, bounds {key.low:g} and {key.high:g}, rows {key.rows}")
    errors = [
        (abs(row.predicted_us / row.measured_us - 1), abs(row.cv_predicted_us / row.measured_us - 1)) for row in times
    ]
    fitted, held_out = map(fmean, zip(*errors, strict=True))
    print(f"all {len(times)} rows: {fitted:.1%} fitted, {held_out:.1%} cross-validated")
    if options.out:
        with open(options.out, "w", newline="") as stream:
            csv.writer(stream, lineterminator="\n").writerows([RowTimes._fields, *times])


if __name__ == "__main__":
    main()
