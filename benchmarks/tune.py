"""How near `tune` comes to the best of a grid, and how its search compares with a library's. See docs/tuning.md.

    python benchmarks/tune.py FOLDER [SEEDS]

The six grids take about a quarter of an hour of CPU time, so they are kept in FOLDER. Their leading points are timed
again on every run. After a large change to the timing, empty the folder. The comparison needs `pip install optuna`.
"""

import contextlib
import importlib.util
import io
import math
import random
import sys
from pathlib import Path

import pandas as pd

import ascendsim
from ascendsim._tools.search import search

RUNS, NEAR, TIMED_AGAIN, REPLAYS = 60, 0.02, 20, 10
EITHER = False, True


def cases(device):
    """A model, a shape, and the grid that someone who knows the kernel might sweep."""
    prefill = {"tile_q": (32, 64, 96, 128), "tile_kv": (128, 256, 384, 512), "kv_splits": (1, 2)}
    prefill |= {"preload": (1, 2, 3, 4), "cube_kv": (128, 256), "v_prefetch": EITHER}
    splits = (4, 6, 8, 12, 16, 20) if device == "a2" else (6, 8, 12, 16, 24, 32)
    decode = {"tile_kv": (128, 256, 512, 1024), "kv_splits": splits, "preload": (1, 2, 3)}
    decode |= {"cube_kv": (128, 256), "v_prefetch": EITHER, "l1_bufs": (2, 3)}
    matmul = {"base_m": (64, 96, 128, 192, 256), "base_n": (96, 128, 192, 256), "split_k": (1, 2)}
    matmul |= {"base_k": (32, 64, 128), "step_ka": (2, 4), "step_kb": (2, 4), "policy": ("pingpong", "preload")}
    return {
        "prefill": ("flash_attention", {"H": 2, "Sq": 512, "Skv": 1024, "D": 64}, prefill),
        "decode": ("flash_attention", {"H": 8, "Hkv": 1, "Sq": 1, "Skv": 8192}, decode),
        "matmul": ("matmul", {"M": 768, "N": 1536, "K": 2048}, matmul),
    }


def quietly(tool, model, device, **keys):
    with contextlib.redirect_stderr(io.StringIO()):
        return tool(model, device=device, checks=False, **keys)


def grid_times(path, model, shape, grid, device):
    """The time of each point, infinite if it is refused."""
    if not path.exists():
        quietly(ascendsim.sweep, model, device, **shape, **grid)[[*grid, "time_us"]].to_csv(path, index=False)
    return {tuple(row[:-1]): row[-1] for row in pd.read_csv(path).fillna(math.inf).itertuples(index=False)}


def best_today_us(times, model, shape, grid, device):
    leaders = dict(zip(grid, zip(*sorted(times, key=times.get)[:TIMED_AGAIN], strict=True), strict=True))
    return quietly(ascendsim.sweep, model, device, tie=list(grid), **shape, **leaders)["time_us"].min()


def by_ours(grid, times, start, seed):
    def evaluate(batch):
        return [(times[tuple(point[key] for key in grid)], point) for point in batch]

    return min(trial.time for trial in search(grid, dict(zip(grid, start, strict=True)), evaluate, RUNS, seed))


def by_chance(grid, times, start, seed):
    return min(times[point] for point in (start, *random.Random(seed).sample(list(times), RUNS - 1)))


def by_optuna(grid, times, start, seed):
    """Its multivariate TPE, told the order of each key's values. A point that it asks for again is free."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study, seen = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True)), set()
    study.enqueue_trial({key: values.index(value) for (key, values), value in zip(grid.items(), start, strict=True)})
    while len(seen) < RUNS and len(study.trials) < 4 * RUNS:
        trial = study.ask()
        seen.add(point := tuple(values[trial.suggest_int(key, 0, len(values) - 1)] for key, values in grid.items()))
        study.tell(trial, times[point])
    return study.best_value


def replayed(searcher, grid, times):
    """The gaps to the grid's best, from seeded starts among the points that run."""
    starts = random.Random(0).sample(sorted(point for point in times if times[point] < math.inf), REPLAYS)
    return [searcher(grid, times, start, seed) / min(times.values()) - 1 for seed, start in enumerate(starts)]


def main(folder, seeds=3):
    Path(folder).mkdir(parents=True, exist_ok=True)
    searchers = [by_ours, by_chance, *[by_optuna] * bool(importlib.util.find_spec("optuna"))]
    gaps, is_met = {searcher: [] for searcher in searchers}, True
    for device in ("a2", "351x"):
        for name, (model, shape, grid) in cases(device).items():
            times = grid_times(Path(folder, f"{name}-{device}.csv"), model, shape, grid, device)
            best_us = best_today_us(times, model, shape, grid, device)
            found = [quietly(ascendsim.tune, model, device, budget=RUNS, seed=n, **shape) for n in range(int(seeds))]
            is_met &= all(each.time_us <= min((1 + NEAR) * best_us, each.default_us) for each in found)
            print(
                f"{name:<8}{device:<5}{len(times)} points, {sum(map(math.isfinite, times.values()))} run;",
                f"best {best_us:.2f} us; default {found[0].default_us / best_us - 1:+.1%};",
                f"tune {', '.join(f'{each.time_us / best_us - 1:+.2%}' for each in found)}",
                flush=True,
            )
            for searcher in searchers:
                gaps[searcher] += replayed(searcher, grid, times)
    for searcher, own in gaps.items():
        near, mean = sum(gap <= NEAR for gap in own), sum(own) / len(own)
        print(f"{searcher.__name__:<10} within {NEAR:.0%} in {near} of {len(own)}; mean gap {mean:.2%}")
    return not is_met


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
