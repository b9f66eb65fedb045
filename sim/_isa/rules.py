"""What each architecture allows: the types of an operation, and the largest value of each field.

The tables are in configs/rules, with a column for each architecture:

    casts = "register cast"   # optional: the rule whose casts this file's advice may use

    [[types]]
    of = "add sub"            # the rules that this row is about; commas part names that have a space
    a2 = "half float"         # a form with several types is written "source>result"
    351x = "half float int"
    only = "count"            # optional: the use needs one of these tags...
    when = "with a count"     # ...which a message puts like this
    runs = "int16"            # optional: illegal, yet run with a warning; "*" for any types that numpy has
    instead = "..."           # optional: the way round, if a cast is not it
    source = "..."

    [[field]]
    of = "mmad"
    name = "K"
    a2 = 4095                 # left out where no limit is known
    refuses = true            # optional: a larger value is an error, not a warning
    instead = "Split K"
    source = "..."

    [[behaviour]]             # any other fact that an operation asks for by name
    name = "select scratch bytes"
    a2 = 8192
    351x = 0
    source = "..."
"""

import functools
import heapq
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from importlib import resources
from typing import Any, NamedTuple

import ml_dtypes

from .._device import Device
from .._diagnostics import Location, Severity
from .machine import DTYPES, DType

ARCHS = "a2", "351x"
Types = tuple[DType, ...]


class Form(NamedTuple):
    """What a table needs to know of a use. A rule whose name ends in "cast" has (source, result) as its types."""

    rule: str
    types: Types
    tags: tuple[str, ...] = ()
    location: Location | None = None  # if not the use's own, as for an instruction inside a register function


class Objection(NamedTuple):
    severity: Severity
    text: str


@functools.cache
def tables() -> dict[str, dict[str, Any]]:
    """Each file's contents, by its stem."""
    files = sorted(resources.files("ascendsim.configs").joinpath("rules").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".toml"): tomllib.loads(file.read_text("utf-8")) for file in files}


def rule_names(row: dict[str, Any]) -> list[str]:
    names: str = row["of"]
    return [name.strip() for name in names.split("," if "," in names else None) if name.strip()]


def _rows(kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((rule, row) for table in tables().values() for row in table.get(kind, ()) for rule in rule_names(row))


def _parsed(words: str) -> list[Types]:
    return [tuple(DTYPES[name] for name in word.split(">")) for word in words.split() if word != "*"]


def spelled(types: Types) -> str:
    return " to ".join(dtype.name for dtype in types)


def holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if wide.numpy is None or (narrow.is_float and (narrow.numpy is None or not wide.is_float)):
        return wide is narrow
    if narrow.is_float:
        a, b = (ml_dtypes.finfo(dtype.storage) for dtype in (wide, narrow))  # type: ignore[no-untyped-call]
        return bool(a.nmant >= b.nmant and a.nexp >= b.nexp)
    signed = not narrow.name.startswith("u")
    if wide.is_float:
        return bool(narrow.bits - signed <= ml_dtypes.finfo(wide.storage).nmant + 1)  # type: ignore[no-untyped-call]
    wide_signed = not wide.name.startswith("u")
    return wide_signed >= signed and wide.bits - wide_signed >= narrow.bits - signed


def _signs(dtype: DType) -> list[DType]:
    """The type, and the integer of its width with the other sign."""
    names = {"int": "uint32", "uint32": "int"}
    other = names.get(dtype.name) or (dtype.name[1:] if dtype.name.startswith("u") else f"u{dtype.name}")
    return [dtype, DTYPES[other]] if other in DTYPES else [dtype]


def _shared_bits(*types: DType) -> int:
    """The bits of the largest number that all the integers among them hold."""
    return min(dtype.bits - (not dtype.name.startswith("u")) for dtype in types if not dtype.is_float)


def _bottleneck(chain: list[DType]) -> DType | None:
    """A type on the way that spoils values which both ends have."""
    return next((step for step in chain[1:-1] if not (holds(step, chain[0]) or holds(step, chain[-1]))), None)


class Rules:
    """One architecture's column of the tables."""

    def __init__(self, arch: str) -> None:
        self.arch = arch
        self._legal: defaultdict[str, dict[Types, list[dict[str, Any]]]] = defaultdict(dict)
        self._runs: defaultdict[str, set[Types | None]] = defaultdict(set)  # None stands for any
        self._instead: dict[str, str] = {}
        self._casts = {
            rule: table.get("casts", "cast")
            for table in tables().values()
            for row in table.get("types", ())
            for rule in rule_names(row)
        }
        self._fields = {(rule, row["name"]): row for rule, row in _rows("field")}
        self._behaviours = {row["name"]: row[arch] for table in tables().values() for row in table.get("behaviour", ())}
        for rule, row in _rows("types"):
            legal = self._legal[rule]
            for types in _parsed(row.get(arch, "")):
                legal.setdefault(types, []).append(row)
            self._runs[rule].update([None] * ("*" in row.get("runs", "")), _parsed(row.get("runs", "")))
            if "instead" in row:
                self._instead[rule] = row["instead"]

    def behaviour(self, name: str) -> Any:
        return self._behaviours[name]

    def allows(self, form: Form) -> bool:
        assert form.rule in self._legal, f"no table has the rule {form.rule!r}"
        rows = self._legal[form.rule].get(form.types, ())
        return any("only" not in row or not set(form.tags).isdisjoint(row["only"].split()) for row in rows)

    def cast_chain(self, source: DType, target: DType, rule: str = "cast") -> list[DType] | None:
        """The types that legal casts go through, both ends included. It loses as little as it can on the way."""
        pending: list[tuple[int, list[str]]] = [(0, [source.name])]
        while pending:
            cost, names = heapq.heappop(pending)
            if len(names) > 1 and names[-1] == target.name:
                return [DTYPES[name] for name in names]
            for start, step in self._legal[rule]:
                if start.name == names[-1] and step.name not in names and (step is target or step.numpy is not None):
                    loss = 0 if step is target or holds(step, source) else 1 if holds(step, target) else 3
                    heapq.heappush(pending, (cost + 1 + 2 * loss, [*names, step.name]))
        return None

    def stand_in(self, form: Form) -> DType | None:
        """The narrowest legal type that holds the form's one type, or else the widest."""
        (own,) = form.types
        legal = [t[0] for t in self._legal[form.rule] if len(t) == 1 and self.allows(form._replace(types=t))]
        exact = [dtype for dtype in legal if holds(dtype, own)]
        if exact:
            return min(exact, key=lambda dtype: (dtype.is_float != own.is_float, dtype.bits))
        return max(legal, key=lambda dtype: (dtype.is_float == own.is_float, dtype.bits), default=None)

    def against(self, form: Form) -> Objection | None:
        if self.allows(form):
            return None
        runs, computable = self._runs[form.rule], all(dtype.numpy is not None for dtype in form.types)
        severity: Severity = "warning" if form.types in runs or (None in runs and computable) else "error"
        if rows := self._legal[form.rule].get(form.types):
            ways = " or ".join(row.get("when") or f"with {row['only'].replace(' ', ', ')}" for row in rows)
            return Objection(severity, f"{self.arch} takes {spelled(form.types)} here only {ways}")
        return Objection(severity, ". ".join(filter(None, (self._lack(form), self._way_round(form)))))

    def largest(self, rule: str, name: str) -> int:
        """`sys.maxsize` where no limit is known."""
        return int(self._fields[rule, name].get(self.arch, sys.maxsize))

    def against_field(self, rule: str, name: str, value: int) -> Objection | None:
        row = self._fields[rule, name]
        if value <= row.get(self.arch, value):
            return None
        text = f"{name} is {value}, but on {self.arch} the field holds at most {row[self.arch]}. {row['instead']}"
        return Objection("error" if row.get("refuses") else "warning", text)

    def _lack(self, form: Form) -> str:
        if form.rule.endswith("cast"):
            return f"{self.arch} has no {form.rule} from {spelled(form.types)}"
        legal = [spelled(types) for types in self._legal[form.rule] if self.allows(form._replace(types=types))]
        if not legal:
            return f"{self.arch} has no {form.rule}"
        return f"{form.rule} on {self.arch} takes {', '.join(legal)}, but not {spelled(form.types)}"

    def _way_round(self, form: Form) -> str:
        if form.rule in self._instead:
            return self._instead[form.rule]
        if form.rule.endswith("cast"):
            source, target = form.types
            if source is target:
                return "Copy it instead"
            return self._route("Cast in steps", source, target, form.rule) or "No chain of casts leads there either"
        other = self.stand_in(form) if len(form.types) == 1 else None
        if other is None:
            return "Use one of those"
        route = self._route("Cast it first", form.types[0], other, self._casts[form.rule])
        loses = route and not holds(other, form.types[0])
        return f"{route}. Not every {form.types[0]} fits in {other}" if loses else route or f"Keep the data as {other}"

    def _route(self, lead: str, source: DType, target: DType, rule: str) -> str | None:
        """Casts that keep the values; or else those between integers of the other sign; or else any, with a caution."""
        chain = self.cast_chain(source, target, rule)
        if chain and not _bottleneck(chain):
            return f"{lead}: {spelled(tuple(chain))}"
        ends = [(start, end) for start in _signs(source) for end in _signs(target)][1:]
        for start, end in sorted(ends, key=lambda pair: -_shared_bits(source, target, *pair)):
            casts = [start] if start is end else self.cast_chain(start, end, rule)
            if casts and not _bottleneck(casts):
                steps = [f"reinterpret {source} as {start}"] * (start is not source)
                steps += [f"cast {spelled(tuple(casts))}"] * (start is not end)
                steps += [f"reinterpret {end} as {target}"] * (end is not target)
                bits = _shared_bits(source, target, start, end)
                return f"For values from 0 to 2^{bits} - 1, {', then '.join(steps)}"
        return f"{lead}: {spelled(tuple(chain))}. Only values that {_bottleneck(chain)} has survive" if chain else None


_rules = functools.cache(Rules)


def rules_for(device: Device) -> Rules:
    """A chip with a register unit follows the architecture that has one, whatever its `arch` says."""
    return _rules(ARCHS[device.registers is not None or device.arch == ARCHS[1]])
