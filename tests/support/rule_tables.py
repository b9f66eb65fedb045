"""Writes docs/rules.md from configs/rules. `make rules` runs it."""

from pathlib import Path

from ascendsim._isa.rules import ARCHS, rule_names, tables

PAGE = Path(__file__).parents[2] / "docs" / "rules.md"
HEAD = """# Legal types and field widths

What each chip takes. `make rules` writes this page from the tables in `configs/rules`, which every language is checked
against. The sources are pages of Huawei's Ascend C documentation unless they say otherwise.
Nothing here was run on a board.

A use outside these tables is an `unsupported` or `limit` [diagnostic](diagnostics.md) with a legal way to do the same.
It is a warning, which `strict` raises, where the simulator can still run it, and an error otherwise. A chip with a
register unit follows 351x whatever its `arch`, and any other with an `arch` of your own follows a2.
"""


def types_cell(words):
    """Forms with the same source type share an entry."""
    results = {}
    for word in words.split():
        source, _, result = word.partition(">")
        results.setdefault((source, bool(result)), []).append(result.replace(">", " → "))
    entries = [f"{source} → {', '.join(own)}" if pair else source for (source, pair), own in results.items()]
    return ("; " if ">" in words else ", ").join(entries) or "none"


def fact_cell(value):
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else f"{value:,}"


def table(header, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    return "\n" + "\n".join(lines) + "\n" if rows else ""


def page():
    text = HEAD
    for contents in tables().values():
        text += f"\n## {contents['title']}\n" + (f"\n{contents['note'].strip()}\n" if "note" in contents else "")
        rows = [
            [
                ", ".join(rule_names(row)),
                row.get("when") or row.get("only", "").replace(" ", ", "),
                *(types_cell(row.get(arch, "")) for arch in ARCHS),
                row["source"],
            ]
            for row in contents.get("types", ())
        ]
        text += table(["Operation", "Only", *ARCHS, "Source"], rows)
        rows = [
            [
                ", ".join(rule_names(row)),
                row["name"],
                *(f"{row[a]:,}" if a in row else "" for a in ARCHS),
                row["source"],
            ]
            for row in contents.get("field", ())
        ]
        text += table(["Operation", "Field", *(f"Largest on {arch}" for arch in ARCHS), "Source"], rows)
        rows = [
            [row["name"], *(fact_cell(row[arch]) for arch in ARCHS), row["source"]]
            for row in contents.get("behaviour", ())
        ]
        text += table(["Behaviour", *ARCHS, "Source"], rows)
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
