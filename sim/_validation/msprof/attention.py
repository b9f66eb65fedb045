"""Attention operators. An export has none of their attributes, so the layout, heads and mask come from the shapes.

Optional inputs are found by what they look like, since their places differ among operators and releases.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .problem import Problem
from .tensors import Tensor, Unknown

_USUAL_D = 128
_LATENT, _ROTARY = 512, 64
_MOST_HEADS = 256


class _Axes(NamedTuple):
    B: int  # for TND, 1
    H: int
    S: int
    D: int


def _axes(shape: tuple[int, ...], layout: str, width: int) -> _Axes | None:
    """`width` is a head's, for the layouts that join the heads."""
    if len(shape) != len(layout):
        return None
    size = dict(zip(layout.replace("T", "S"), shape, strict=True))
    if "H" not in size:
        return _Axes(size.get("B", 1), size["N"], size["S"], size["D"])
    return None if not width or size["H"] % width else _Axes(size["B"], size["H"] // width, size["S"], width)


def _readings(q: Tensor, k: Tensor, stats: Tensor | None, is_paged: bool) -> list[tuple[str, _Axes, _Axes]]:
    """Each layout that the shapes allow, with the axes of Q and K. The likeliest is first."""
    heads = stats.shape[1] if stats else 0
    widths = [q.shape[-1] // heads] if heads else [_USUAL_D, 64, 256, 96, 80]
    found = []
    for layout in ("TND", "BNSD", "BSND", "BSH", "SBH")[: 5 if stats else 4]:
        for width in widths if "H" in layout else [0]:
            if not (ours := _axes(q.shape, layout, width)) or ours.H > _MOST_HEADS or ours.D > _LATENT + _ROTARY:
                continue
            if stats and stats.shape[:-1] not in ((ours.B, ours.H, ours.S), (ours.S, ours.H)):
                continue
            for cache in ("BSH", "BSND", "BNSD") if is_paged else [layout]:
                keys = _axes(k.shape, cache, ours.D)
                if keys and keys.D == ours.D and ours.H % keys.H == 0 and (is_paged or keys.B == ours.B):
                    found.append((layout, ours, keys))
    # There are fewer heads than keys, as a rule. Where the heads are joined, the order of `widths` decides.
    return sorted(found, key=lambda it: ("H" in it[0], 0 if "H" in it[0] else it[2].H, it[1].S))


def attention(inputs: Sequence[Tensor], outputs: Sequence[Tensor], backward: bool = False) -> Problem:
    if len(inputs) < 3 or not all(len(x.shape) in (3, 4) for x in inputs[:3]):
        raise Unknown("Q, K and V do not have three or four axes")
    q, k, v, *rest = (x for x in inputs if x.shape)
    stats = next((x for x in (*outputs, *rest) if x.dtype == "fp32" and x.shape[2:][-1:] == (8,)), None)
    table = next((x for x in rest if x.dtype == "int32" and len(x.shape) == 2), None)
    if not (readings := _readings(q, k, stats, table is not None)):
        raise Unknown("no layout fits the shapes of Q and K")
    layout, ours, keys = readings[0]
    shape = {"B": ours.B, "H": ours.H, "Hkv": keys.H, "Sq": ours.S, "Skv": keys.S, "D": ours.D}
    if (value_width := v.size * keys.D // k.size) != ours.D:
        shape["Dv"] = value_width
    # The forward model has no SBH. Its rows are strided as in BSND.
    in_gm = "BSND" if layout == "BSH" or (layout == "SBH" and not backward) else layout
    problem = Problem("attention_backward" if backward else "attention", q.dtype, shape, {"layout": in_gm})
    if "H" in layout and not stats:
        problem.assumed.append(f"heads of {ours.D}, since the shapes give only their total width")
    elif len({(it[1].H, it[1].S, it[2].H) for it in readings}) > 1:
        problem.assumed.append(f"the layout {layout}, with {ours.H} heads")
    if k.dtype != q.dtype:
        problem.schedule["kv_dtype"] = k.dtype
    _add_lengths(problem, layout, table, keys.B, rest)
    _add_mask(problem, [x for x in rest if x is not stats and x is not table], q)
    if not backward and keys.H == 1 and ours.D >= _LATENT and not stats:
        has_rotary = ours.D > _LATENT or any(len(x.shape) > 2 and x.shape[-1] == _ROTARY for x in rest)
        problem.family = "mla"
        problem.shape = {key: shape[key] for key in shape if key not in ("Hkv", "Dv")}
        problem.shape |= {"D": _LATENT, "Dr": _ROTARY * has_rotary}
    return problem


def _add_lengths(problem: Problem, layout: str, table: Tensor | None, pages: int, rest: Sequence[Tensor]) -> None:
    """An export has the shape of a list of lengths, but not its values."""
    shape = problem.shape
    lists = [x.size for x in rest if x.dtype in ("int64", "int32") and len(x.shape) == 1]
    if layout == "TND":
        shape["B"] = table.shape[0] if table else min(max(lists, default=1), shape["Sq"])
        shape["Sq"] = -(-shape["Sq"] // shape["B"])
        shape["Skv"] = shape["Skv"] if table else -(-shape["Skv"] // shape["B"])
        if shape["B"] > 1 and (not table or shape["Sq"] > 1):
            problem.assumed.append(f"{shape['B']} sequences of equal length")
            problem.is_certain = False
    if table:
        shape["page"] = shape["Skv"]
        shape["Skv"] *= max(min(table.shape[1], pages // shape["B"]), 1)
    if table or (lists and layout != "TND"):
        problem.assumed.append(f"{shape['Skv']:,} keys in every sequence, the most that there is room for")
        problem.is_certain = False


def _add_mask(problem: Problem, rest: Sequence[Tensor], q: Tensor) -> None:
    shape = problem.shape
    # Some operators take a mask in Q's type, to add to the scores.
    masks = (x for x in rest if x.dtype in ("bool", "uint8", "int8") or (x.dtype == q.dtype and len(x.shape) == 2))
    mask = next((x for x in masks if len(x.shape) > 1 and x.shape[-2] > 1), None)
    if shape["Sq"] > 1:
        shape["causal"] = int(mask is not None)
        problem.assumed.append("a causal mask, since a mask is given" if mask else "no mask, since none is given")
    if any(x.dtype == "uint8" and len(x.shape) == 1 for x in rest):
        problem.assumed.append("that dropout is free")
