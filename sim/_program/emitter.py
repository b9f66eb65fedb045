"""Writes statements out as Python source, which runs far quicker than a walk of the tree."""

import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .._diagnostics import Location, kernel_error
from .arithmetic import FORMS, NAMESPACE, truncated_div
from .nodes import Assign, Branch, Call, Loop, Statement, Variable

T = TypeVar("T")


class Emitter:
    """Scalars and branches mean the same everywhere. A subclass says what a loop and a call are."""

    def __init__(self, constants: dict[str, Any]) -> None:
        self.namespace: dict[str, Any] = NAMESPACE | constants
        self._lines: list[str] = []
        self._locations: list[Location | None] = []  # of each line
        self._location: Location | None = None
        self._depth = 0

    def line(self, text: str) -> None:
        self._lines.append(" " * self._depth + text)
        self._locations.append(self._location)

    @contextmanager
    def under(self, head: str) -> Iterator[None]:
        """The lines written inside are the body of `head`."""
        self.line(f"{head}:")
        self._depth += 1
        before = len(self._lines)
        yield
        if len(self._lines) == before:
            self.line("pass")
        self._depth -= 1

    def name(self, value: Any) -> str:
        """Source text for a variable, a number or any other object."""
        if isinstance(value, Variable):
            return value.name
        if type(value) in (int, bool) or (type(value) is float and math.isfinite(value)):
            return f"({value!r})" if value < 0 else repr(value)
        name = f"k{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def names(self, *values: Any) -> str:
        return ", ".join(map(self.name, values))

    def block(self, block: list[Statement]) -> None:
        for node in block:
            self.statement(node)

    def statement(self, node: Statement) -> None:
        self._location = node.location
        if isinstance(node, Assign):
            self.assign(node)
        elif isinstance(node, Call):
            self.call(node)
        elif isinstance(node, Loop):
            self.loop(node)
        elif isinstance(node, Branch):
            self.branch(node)
        else:
            self.line(node.kind)

    def assign(self, node: Assign) -> None:
        self.line(f"{node.target} = {FORMS[node.op].format(*map(self.name, node.operands))}")

    def branch(self, node: Branch) -> None:
        with self.under(f"if {self.name(node.condition)}"):
            self.block(node.then)
        if node.otherwise:
            with self.under("else"):
                self.block(node.otherwise)

    def loop(self, node: Loop) -> None:
        raise NotImplementedError

    def call(self, node: Call) -> None:
        raise NotImplementedError

    def define(self) -> None:
        """Runs what has been written, which puts its functions in `namespace`."""
        try:
            code = compile("\n".join(self._lines), "<ascendsim>", "exec")
        except SyntaxError:
            where = next(filter(None, self._locations))
            raise kernel_error("limit", "loops or branches are nested too deeply. Flatten some", where) from None
        exec(code, self.namespace)

    def explained(self, generator: Iterator[T]) -> Iterator[T]:
        """One of its generators, in which a division by zero is the kernel's error, with the kernel's line."""
        try:
            yield from generator
        except ZeroDivisionError as error:
            frames = list(traceback.walk_tb(error.__traceback__))
            frame, line = frames[-2] if frames[-1][0].f_code is truncated_div.__code__ else frames[-1]
            if frame.f_globals is self.namespace and (where := self._locations[line - 1]):
                raise kernel_error("operand", "a scalar is divided by zero. Guard the divisor", where) from None
            raise
