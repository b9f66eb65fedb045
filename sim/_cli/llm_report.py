"""The report of `ascendsim llm`, from the rows of its JSON."""

from collections.abc import Callable
from typing import Any

from .._llm.memory import Memory
from .._words import words_of
from .report import print_table, print_wrapped, size_text

Row = dict[str, Any]


def _count_text(count: int) -> str:
    return f"{count / 1e6:.3g}M" if count < 999.5e6 else f"{count / 1e9:.{3 if count < 999.5e9 else 5}g}B"


def _rate_text(rate: float) -> str:
    return f"{rate:,.{0 if rate >= 100 else 1}f}"


def _rates_text(row: Row) -> str:
    rates = (row["tokens_per_s"] * row["step_us"] / row[end] for end in ("high_us", "low_us"))
    return " to ".join(map(_rate_text, rates))


_FIGURES: dict[str, Callable[[Row], str]] = {
    "step, ms": lambda row: f"{row['step_us'] / 1e3:,.2f}",
    "  range": lambda row: f"{row['low_us'] / 1e3:,.2f} to {row['high_us'] / 1e3:,.2f}",
    "  HBM alone needs": lambda row: f"{row['hbm_floor_us'] / 1e3:,.2f}",
    "tokens/s": lambda row: _rate_text(row["tokens_per_s"]),
    "  range ": _rates_text,
    "TFLOPS": lambda row: f"{row['flops'] / row['step_us'] / 1e6:.4g}",
    "weights": lambda row: size_text(row["memory"]["weight_bytes"]),
    "cache": lambda row: size_text(row["memory"]["cache_bytes"]),
    "HBM": lambda row: size_text(row["memory"]["hbm_bytes"]),
    "fits": lambda row: "yes" if row["memory"]["fits"] else "NO",
    "largest batch": lambda row: f"{row['memory']['most_batch']:,}",
}


def print_steps(rows: list[Row]) -> None:
    ran = [row for row in rows if not row["reason"]]
    first, tp = ran[0], ran[0]["keys"]["tp"]
    active = f", {_count_text(first['active_parameters'])} active" * bool(first["experts"])
    print(f"{first['name']} ({first['architecture']}, {_count_text(first['parameters'])} parameters{active})")
    print(f"{words_of(first['keys'])}\n")
    figures = [[name, *map(text, ran)] for name, text in _FIGURES.items()]
    if len(ran) > 1:
        figures.append(["speed-up", *(f"{first['step_us'] / row['step_us']:.2f}x" for row in ran)])
    print_table(["", *(row["device"] for row in ran)], figures)
    print()
    _print_operators(ran)
    remarks = [f"{row['device']} refuses: {row['reason']}" for row in rows if row["reason"]]
    for row in (row for row in ran if not row["memory"]["fits"]):
        remarks.append(f"{Memory(**row['memory']).overflow_text(row['device'])}. The step is timed as if they fitted.")
    if tp > 1:
        remarks.append(f"The tokens are those of all {tp} chips together. The other figures are for one chip.")
    if experts := first["experts"]:
        remarks.append(
            "A step touches {touched} of a chip's {held} experts in each layer, timed with {tokens_each} "
            "token{s} each.".format(**experts, s="s" * (experts["tokens_each"] > 1))
        )
    for key, head in (("notes", "Note"), ("doubts", "Doubt")):
        for text in dict.fromkeys(text for row in ran for text in row[key]):
            chips = [row["device"] for row in ran if text in row[key]]
            remarks.append(head + f" on {', '.join(chips)}" * (len(chips) < len(ran)) + f": {text}")
    print()
    print_wrapped("\n".join([*remarks, f"Left out: {'; '.join(first['left_out'])}."]))


def _print_operators(ran: list[Row]) -> None:
    """The rates are left out where several devices need the room."""
    header, alone = ["operator", "model", "count"], len(ran) == 1
    lines = [[each["name"], each["model"], str(each["count"])] for each in ran[0]["operators"]]
    for row in ran:
        header += ["us each" if alone else f"{row['device']}, us", "share", *["TFLOPS", "HBM TB/s"] * alone, "bound by"]
        for line, each in zip(lines, row["operators"], strict=True):
            time_us = each["time_us"]
            rates = [f"{each['flops'] / time_us / 1e6:.1f}", f"{each['hbm_bytes'] / time_us / 1e6:.2f}"]
            line += [
                f"{time_us:,.1f}",
                f"{each['count'] * time_us / row['step_us']:.1%}",
                *rates * alone,
                each["bound"],
            ]
    print_table(header, lines, left=2)
