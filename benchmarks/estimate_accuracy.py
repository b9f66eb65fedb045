"""Compares `estimate` with `timing` on seeded shapes of every model, on both chips. Takes about ten minutes.

The exact runs are kept in a file until any source outside sim/_estimate changes, so a second run takes two.
"""

import timer  # noqa: F401  # isort: skip

import argparse
import hashlib
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, product
from pathlib import Path

from estimate_kernels import run_experts, run_merge_passes, run_stencil
from estimate_shapes import shapes

import ascendsim
from ascendsim import Result, configs, models
from ascendsim._tools.finder import find_model

MEAN, WORST = 0.005, 0.02
Case = tuple[str, str, Callable[[str], Result]]  # a family, a label, and the run in a mode


def seeded(seed: int, count: int) -> Iterator[Case]:
    def run(name: str, device: str, keys: dict[str, object], mode: str) -> Result:
        return find_model(name).evaluate(keys, device, mode, trace=False).result

    for number, (name, device, keys) in enumerate(islice(shapes(seed), count)):
        words = (f"{key}={f'({len(x)} up to {max(x)})' if isinstance(x, list) else x}" for key, x in keys.items())
        yield name, f"{seed}.{number} {name} {' '.join(words)} on {device}", partial(run, name, device, keys)


def other_kernels() -> Iterator[Case]:
    kernels = {"stencil": run_stencil, "experts": run_experts, "merge passes": run_merge_passes}
    for (name, run), device in product(kernels.items(), ("a2", "351x")):
        yield name, f"{name} on {device}", partial(run, device)


def figures(result: Result) -> dict[str, object]:
    ratios, hbm = result.utilisation.ratio.tolist(), result.traffic()["hbm_read_bytes"]
    return {"cycles": result.cycles, "ratios": ratios, "hbm_read_bytes": hbm}


class ExactRuns:
    def __init__(self, folder: Path) -> None:
        found = (path for package in (ascendsim, configs, models) for path in Path(package.__file__).parent.rglob("*"))
        sources = sorted({p.read_bytes() for p in found if p.suffix in (".py", ".toml") and "_estimate" not in p.parts})
        self._path = folder / f"exact-{hashlib.sha256(b''.join(sources)).hexdigest()[:12]}.jsonl"
        folder.mkdir(parents=True, exist_ok=True)
        self._path.touch()
        self.known = dict(map(json.loads, self._path.read_text().splitlines()))

    def of(self, label: str, run: Callable[[str], Result]) -> dict[str, object]:
        if label not in self.known:
            self.known[label] = figures(run("timing"))
            with self._path.open("a") as file:
                print(json.dumps([label, self.known[label]]), file=file)
        return self.known[label]


def summary(name: str, rows: list[tuple[float, ...]]) -> str:
    shares, errors, ratios, hbm = zip(*rows, strict=True)
    counts = f"{len(rows)} | {sum(share < 1 for share in shares)} | {statistics.median(shares):.0%}"
    cycles = f"{statistics.mean(errors):.2%} | {max(errors):.2%}"
    return f"| {name} | {counts} | {cycles} | {max(ratios):.2f} | {max(hbm):.0%} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--kernels", action="store_true", help="compare three kernels that are no models instead")
    parser.add_argument("--cache", type=Path, default=Path("build"), help="the folder for the exact runs")
    asked = parser.parse_args()
    exact_runs, families = ExactRuns(asked.cache), defaultdict(list)
    for family, label, run in other_kernels() if asked.kernels else seeded(asked.seed, asked.count):
        result, exact = run("estimate"), exact_runs.of(label, run)
        ours = figures(result)
        error, hbm = (ours[key] / exact[key] - 1 for key in ("cycles", "hbm_read_bytes"))
        ratio = max(abs(a - b) for a, b in zip(ours["ratios"], exact["ratios"], strict=True))
        print(f"{error:+7.2%}, {result.simulated_fraction:4.0%} simulated: {label}", flush=True)
        families[family].append((result.simulated_fraction, abs(error), ratio, abs(hbm)))
    every = [row for rows in families.values() for row in rows]
    print("\n| Model | Shapes | Extrapolated | Simulated | Mean error | Worst | In a pipe's ratio | In HBM reads |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    print(*(summary(name, rows) for name, rows in [*sorted(families.items()), ("All", every)]), sep="\n")
    print(f"\nThe targets are a mean of {MEAN:.1%} and a worst of {WORST:.0%}.")
    errors = [row[1] for row in every]
    return statistics.mean(errors) > MEAN or max(errors) > WORST


if __name__ == "__main__":
    sys.exit(main())
