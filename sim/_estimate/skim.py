"""Runs stretches of loop passes on their scalars alone, adding up something about their calls.

Each loop becomes a Python function that remembers its outcome under the inputs that it depends on. A long
range is halved first, so a loop that repeats with any period costs about the logarithm of its length.
One that depends on all of its index may still be mostly steady, and is then taken in strides.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from .._diagnostics import Location
from .._program.emitter import Emitter
from .._program.nodes import Assign, Branch, Call, Jump, Loop, Statement, Variable, reads, walk
from .._streams.codegen import can_break
from .._streams.host import OPEN_LOOP_SHARE
from .slices import CARRIED, WHOLE, Outline, Slice, Summary, target
from .steady import decision, in_strides, moving_variables

_LEAF_PASSES, _STEADY_LEAF_PASSES = 64, 20
_MOST_KNOWN = 20_000  # outcomes that a loop remembers
# Below this a remainder does not stand for the value, since `(count - 1) % 2` is negative at first.
_SMALL = 8
Scalars = Mapping[str, Any]  # by variable name


class Unsafe(Exception):
    """Why the run cannot be extrapolated: a clause for the user, and the lines that it is about."""

    def __init__(self, reason: str, *locations: Location) -> None:
        super().__init__(reason)
        self.reason = reason
        self.locations = locations


class TooLong(Unsafe):
    """More passes than may be run, even on scalars alone."""


class Collector(Protocol):
    """What a skim adds up. The generated code keeps it in `total`, and joins two results with `+`."""

    def roots(self, call: Call) -> list[Variable] | None: ...

    def start(self, code: Emitter, loop: Loop) -> str:
        """Source for `total` before the first of the passes `indices`."""

    def result(self, code: Emitter) -> str:
        """Source that turns `total` into the result."""

    def collect(self, code: Emitter, loop: Loop, run: list[Statement]) -> None:
        """Writes the lines that count `run`: statements of `loop` that always run together."""

    def include(self, code: Emitter, loop: Loop) -> None:
        """Writes the line that adds `part`, the result of the inner `loop`."""


class Allowance:
    """How many loop passes a skim may really run."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0

    def spend(self, loop: Loop, passes: int) -> None:
        self.used += passes
        self.check(loop, self.used)

    def check(self, loop: Loop, passes: float) -> None:
        if passes > self.limit:
            how = "ends only with `break`" if can_break(loop) else "has passes that depend on its index or a counter"
            raise TooLong(f"this loop {how}, so each pass must be counted", loop.location)


class Skim(Emitter):
    def __init__(self, outline: Outline, collector: Collector, allowance: Allowance, *, whole_state: bool) -> None:
        super().__init__({"spend": allowance.spend, "halve": self._halve, "note": self._note})
        self.slice = Slice(outline, collector.roots, whole_state=whole_state)
        self.longest: dict[Loop, tuple[range, Scalars]] = {}  # the longest range that each loop was run on
        self._outline = outline
        self._collector = collector
        self._allowance = allowance
        self._numbers = {loop: number for number, loop in enumerate(self.slice.summaries)}
        self._inputs = {loop: [v.name for v in s.inputs] for loop, s in self.slice.summaries.items()}
        self._outputs = {
            loop: [v.name for v in (*s.state.counters, *s.state.others)] for loop, s in self.slice.summaries.items()
        }
        self._whole_passes = 0  # of the outermost range that is being halved
        self._moving: set[Variable] = set()  # while a pass is written that leaves a signature
        whole = (loop for loop, summary in self.slice.summaries.items() if summary.index_demand == WHOLE)
        self._steady = {loop for loop in whole if whole_state and not can_break(loop)}  # only counts can be multiplied
        for loop, summary in self.slice.summaries.items():
            self._loop = loop  # whose function is being written
            self._function(loop, summary)
        self.define()
        self._runs: dict[Loop, Callable[..., Any]] = {
            loop: self.namespace[f"skim{number}"] for loop, number in self._numbers.items()
        }

    def run(self, loop: Loop, indices: range, scalars: Scalars) -> tuple[Any, dict[str, Any]]:
        """What the passes add up to, and the scalars that they change. `indices` is not empty."""
        total, *outputs = self._runs[loop](indices, *[scalars.get(name, 0) for name in self._inputs[loop]])
        return total, dict(zip(self._outputs[loop], outputs, strict=True))

    def _note(self, loop: Loop, indices: range, inputs: tuple[Any, ...]) -> None:
        if loop not in self.longest or len(indices) > len(self.longest[loop][0]):
            self.longest[loop] = indices, dict(zip(self._inputs[loop], inputs, strict=True))

    def _halve(self, loop: Loop, indices: range, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        allowance, outermost = self._allowance, not self._whole_passes
        if loop in self._steady:
            if found := self._in_strides(loop, indices, inputs):
                return found
            self._steady.remove(loop)
            self.namespace[f"leaf{self._numbers[loop]}"] = _LEAF_PASSES
        if self.slice.summaries[loop].index_demand == WHOLE:
            allowance.check(loop, len(indices))
        scalars = dict(zip(self._inputs[loop], inputs, strict=True))
        half, before = len(indices) // 2, allowance.used
        self._whole_passes = self._whole_passes or len(indices)
        try:
            first, changed = self.run(loop, indices[:half], scalars)
            if (spent := allowance.used - before) > max(allowance.limit / 40, half):
                allowance.check(loop, spent * self._whole_passes / half / 4)
            second, changed = self.run(loop, indices[half:], scalars | changed)
        finally:
            if outermost:
                self._whole_passes = 0
        return first + second, *changed.values()

    def _in_strides(self, loop: Loop, indices: range, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        summary, name = self.slice.summaries[loop], f"steady{self._numbers[loop]}"
        if name not in self.namespace:  # few loops get here, so it is compiled only now
            state = ", ".join(self._outputs[loop])
            self._lines, self._locations = [], []
            self._loop, self._moving = loop, moving_variables(loop, (*summary.state.counters, *summary.state.others))
            with self.under(f"def {name}(inputs, index, state)"):
                self.line(f"[{', '.join(self._inputs[loop])}] = inputs")
                self.line(f"[{state}] = state; indices = (index,); signature = []; sign = signature.append")
                self._passes(loop, summary)
                self.line(f"return signature, total, [{state}]")
            self.define()
        scalars = dict(zip(self._inputs[loop], inputs, strict=True))
        return in_strides(
            partial(self.namespace[name], inputs), indices, [scalars.get(v, 0) for v in self._outputs[loop]]
        )

    def _function(self, loop: Loop, summary: Summary) -> None:
        number, name = self._numbers[loop], self.name(loop)
        inputs = "".join(f"{variable}, " for variable in summary.inputs)
        outputs = "".join(f"{variable}, " for variable in self._outputs[loop])
        counters, others = summary.state.counters, summary.state.others
        key = ["len(indices)", *(_remainder(v.name, m) for v, m in summary.inputs.items() if m != CARRIED)]
        if summary.index_demand != CARRIED:
            key += _remainder("indices.start", summary.index_demand), "indices.step"
        self.line(
            f"known{number} = {{}}; leaf{number} = {_STEADY_LEAF_PASSES if loop in self._steady else _LEAF_PASSES}"
        )
        with self.under(f"def skim{number}(indices, {inputs})"):
            self.line(f"key = {', '.join(key)},")
            with self.under(f"if found := known{number}.get(key)"):
                values = [f"found[{i}]" + f" + {v}" * (v in counters) for i, v in enumerate((*counters, *others), 1)]
                self.line(f"return found[0], {', '.join(values)}")
            self.line(f"before = ({''.join(f'{v}, ' for v in counters)})")
            self.line(f"note({name}, indices, ({inputs}))")
            with self.under(f"if {not can_break(loop)} and len(indices) > leaf{number}"):
                self.line(f"total, {outputs} = halve({name}, indices, ({inputs}))")
            with self.under("else"):
                self._passes(loop, summary)
            self.line(f"if len(known{number}) > {_MOST_KNOWN}: known{number}.clear()")
            steps = [f"{v} - before[{i}]" for i, v in enumerate(counters)]
            self.line(f"known{number}[key] = total, {', '.join([*steps, *map(str, others)])}")
            self.line(f"return total, {outputs}")

    def _passes(self, loop: Loop, summary: Summary) -> None:
        name = self.name(loop)
        # An inner loop with no passes leaves its outputs as they were, so they must exist.
        inner = (self.slice.summaries[n] for n in walk(loop.body) if isinstance(n, Loop) and n in self.slice.kept)
        for variable in {v for s in inner for v in s.state.others} - summary.inputs.keys():
            self.line(f"{variable} = 0")
        self.line(f"total = {self._collector.start(self, loop)}")
        if not can_break(loop):
            self.line(f"spend({name}, len(indices))")
        with self.under(f"for {loop.index} in indices"):
            if can_break(loop):
                self.line(f"spend({name}, 1)")
                with self.under(f"if {loop.index} == indices.start + indices.step * {self._open_limit}"):
                    self.line(f"spend({name}, inf)")
            self.block(loop.body)
        self.line(f"total = {self._collector.result(self)}")

    @property
    def _open_limit(self) -> int:
        return self._allowance.limit // OPEN_LOOP_SHARE

    def block(self, block: list[Statement]) -> None:
        run: list[Statement] = []
        read: set[Variable | None] = set()  # by the calls of `run`
        for node in block:
            jumps = isinstance(node, Jump | Branch) and any(isinstance(n, Jump) for n in walk([node]))
            if jumps or (read and any(target(n) in read for n in walk([node]))):
                self._collector.collect(self, self._loop, run)
                run, read = [], set()
            run.append(node)
            if node in self.slice.kept:
                if self._moving:
                    self._sign(node)
                self.statement(node)
                if isinstance(node, Call):
                    read.update(self._collector.roots(node) or ())
        self._collector.collect(self, self._loop, run)

    def _sign(self, node: Statement) -> None:
        node = self._outline.simplest(node) if isinstance(node, Assign) else node
        read = self._collector.roots(node) or [] if isinstance(node, Call) else reads(node)
        if isinstance(node, Loop):
            read += (variable for variable, demand in self.slice.summaries[node].inputs.items() if demand != CARRIED)
        if form := decision(node, read, self._moving):
            self.line(f"sign(({form.format(*map(self.name, getattr(node, 'operands', ())))}))")

    def assign(self, node: Assign) -> None:
        super().assign(self._outline.simplest(node))

    def call(self, node: Call) -> None:
        """The collector counts calls, a run at a time."""

    def loop(self, node: Loop) -> None:
        with self.under(f"if inner := range({self.names(node.start, node.stop, node.step)})"):
            outputs = "".join(f"{name}, " for name in self._outputs[node])
            self.line(f"part, {outputs} = skim{self._numbers[node]}(inner, {', '.join(self._inputs[node])})")
            self._collector.include(self, node)


def _remainder(value: str, modulus: int) -> str:
    return value if modulus == WHOLE else f"({value} % {modulus} if {value} >= {_SMALL} else ({value},))"
