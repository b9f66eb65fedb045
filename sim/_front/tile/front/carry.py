"""Names that a run-time loop or branch rebinds.

The tiles and scalars under such a name get a home that outlasts the loop or branch. Each arm, or the code
before the loop and the end of its body, moves its own into that home.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NoReturn

from ...._isa.machine import Space
from ...._program.nodes import Loop, reads, walk
from ..errors import type_error
from ..graph import Block, Value, graph, nodes
from ..kinds import TensorLocation
from ..passes.gm_order import gm_uses
from .memory import GlobalAddress, GlobalTensor
from .scalars import Scalar, as_scalar, common_dtype, is_scalar
from .tiles import LocalTensor, at, nearest, transfer, view

Names = Mapping[str, Any]
_CUBE_INPUTS = (TensorLocation.L1, TensorLocation.L0A, TensorLocation.L0B)


class Conflict:
    """What a name means after paths that disagree about it. Any use is an error."""

    def __init__(self, name: str, first: Any, second: Any) -> None:
        self._message = (
            f"`{name}` is {first!r} on one path and {second!r} on another. A run-time loop or branch must keep "
            "a name's kind, shape and dtype, so start a sum of floats at 0.0, and one of tiles at zeros(shape, dtype)"
        )

    def fail(self, *_: Any) -> NoReturn:
        raise type_error(self._message)

    __getattr__ = __bool__ = __iter__ = __getitem__ = __index__ = __call__ = __eq__ = __neg__ = fail
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __matmul__ = fail

    def __repr__(self) -> str:
        return f"<{self._message}>"


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    if isinstance(value, GlobalTensor):
        return _leaves((value._base, value.shape))
    if isinstance(value, GlobalAddress):
        return [value._offset]
    return [value] if isinstance(value, LocalTensor) or is_scalar(value) else []


def _refill(value: Any, leaves: Iterator[Any]) -> Any:
    """`value` with its `_leaves` replaced."""
    if isinstance(value, list | tuple):
        items = [_refill(item, leaves) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, GlobalTensor):
        return GlobalTensor(_refill(value._base, leaves), _refill(value.shape, leaves), value._l2_cache)
    if isinstance(value, GlobalAddress):
        return GlobalAddress(value._buffer, next(leaves))
    return next(leaves) if _leaves(value) else value


def _alike(a: Any, b: Any) -> bool:
    """Whether the two differ in nothing but their leaves' run-time contents."""
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_alike, a, b))
    if isinstance(a, GlobalTensor) and isinstance(b, GlobalTensor):
        return _alike((a._base, a.shape), (b._base, b.shape))
    if isinstance(a, GlobalAddress) and isinstance(b, GlobalAddress):
        return a._buffer is b._buffer
    if isinstance(a, LocalTensor) and isinstance(b, LocalTensor):
        return (a.shape, a.dtype) == (b.shape, b.dtype)
    return (is_scalar(a) and is_scalar(b)) or _same(a, b)


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and a == b)


def _usable(value: Any, *closed: Block) -> bool:
    blocks = (leaf._forms[0].block for leaf in _leaves(value) if isinstance(leaf, LocalTensor))
    return not isinstance(value, Conflict) and all(
        graph().is_open(block) or any(block is other for other in closed) for block in blocks
    )


def _homes(*sources: LocalTensor) -> list[Value]:
    """Auto tiles stay Auto: they get a home on each side, of which only those that get used are made."""
    locations = {source.location for source in sources}
    spaces = [Space.UB, Space.L1] if locations == {TensorLocation.Auto} else [Space.UB]
    if not locations.isdisjoint(_CUBE_INPUTS):
        spaces = [Space.L1]
    return [Value(sources[0].shape, sources[0].dtype, space, graph().blocks[-1]) for space in spaces]


def _repeatable(value: Value) -> bool:
    """Whether the copy that made an L1 value would bring the same data here."""
    node = value.node
    if node is None or node.kind != "load":
        return node is not None and node.kind == "transfer"
    since = value.block[value.block.index(node) :] + graph().blocks[-1] * (value.block is not graph().blocks[-1])
    return not any(use.writes and use.window.buffer is node.attrs["window"].buffer for use in gm_uses(since))


def _declare(home: Value) -> None:
    home.node = graph().add("empty", optional=True)
    home.node.result = home


def _move(home: Value, source: LocalTensor, role: str) -> None:
    """`role` is "entry" or "next" for a loop, and "arm" for a branch."""
    if home.space is Space.UB and source.location in (*_CUBE_INPUTS, TensorLocation.BT):
        fault = f"a tile is in {source.location.name} on one path and in UB on another. Load both to one location"
        graph().add("move", role=role, fault=fault, optional=True).result = home
        return
    if home.space is Space.UB:
        graph().add("move", at(source, Space.UB), role=role, optional=True).result = home
        return
    # Nothing copies within L1, so whatever filled the source fills the home instead.
    value = nearest(source, Space.L1)
    if value.space in (Space.L0A, Space.L0B) and value.node:
        value.node.optional, value = True, value.node.inputs[0]
    if source.location is TensorLocation.Auto and not (value.block is graph().blocks[-1] and _repeatable(value)):
        value = nearest(source)
    if value.space is not Space.L1:
        value = transfer(value, Space.L1, optional=True)
    if (node := value.node) is None or not _repeatable(value):
        fault = (
            "a tile in L1 that a loop or branch carries must come straight from a copy on each path, "
            "with no store to its tensor in between"
        )
        graph().add("move", value, role=role, fault=fault, optional=True).result = home
        return
    node.optional = True
    attrs = node.attrs | {"first_loaded_in": value.block} if node.kind == "load" else node.attrs
    graph().append(replace(node, inputs=list(node.inputs), attrs=attrs, result=home))  # type: ignore[arg-type]


def merge_arms(arms: tuple[Block, Block], first: Names, second: Names) -> dict[str, Any]:
    """What each name means after a branch, given what it meant at the end of each arm."""
    merged = {**first, **second}
    for name in (name for name in first if name in second):
        a, b = first[name], second[name]
        if not (_usable(a, arms[0]) and _usable(b, arms[1]) and _alike(a, b)):
            merged[name] = a if a is b else Conflict(name, a, b)
        elif a is not b:
            pairs = zip(_leaves(a), _leaves(b), strict=True)
            merged[name] = _refill(a, iter([_merge(arms, pair) for pair in pairs]))
    return merged


def _merge(arms: tuple[Block, Block], pair: tuple[Any, Any]) -> Any:
    if _same(*pair):
        return pair[0]
    if not isinstance(pair[0], LocalTensor):
        variable = graph().variable()
        for arm, leaf in zip(arms, pair, strict=True):
            with graph().inside(arm):
                graph().assign(variable, "copy", as_scalar(leaf).raw)
        return Scalar(variable, common_dtype(*map(as_scalar, pair)))
    for home in (homes := _homes(*pair)):
        # Declared ahead of the branch, so that both arms see it.
        with graph().inside(declaration := []):  # type: ignore[var-annotated]
            _declare(home)
        graph().blocks[-1][-1:-1] = declaration
        for arm, leaf in zip(arms, pair, strict=True):
            with graph().inside(arm):
                _move(home, leaf, "arm")
    return LocalTensor(*homes)


class _Carried:
    """One tile or scalar of a loop. Made before the loop, whose body then sees `inside`."""

    def __init__(self, initial: Any, loop: Loop) -> None:
        self.initial = initial
        self.homes: list[Value] = []
        traced = graph()
        if isinstance(initial, LocalTensor):
            self.homes = _homes(initial)
            with traced.inside(loop.body):
                self.inside: Any = LocalTensor(*(view("alias", home, initial=nearest(initial)) for home in self.homes))
        else:
            self.variable = traced.variable()
            traced.assign(self.variable, "copy", as_scalar(initial).raw)
            with traced.inside(loop.body):
                self.inside = Scalar(traced.compute("copy", self.variable), as_scalar(initial).dtype)

    def is_read(self, body: Block) -> bool:
        if isinstance(self.inside, LocalTensor):
            return any(value in self.inside._forms for node in nodes(body) for value in node.values)
        used = [*(v for node in nodes(body) for v in node.variables), *(v for s in walk(body) for v in reads(s))]
        return self.inside.raw in used

    def accepts(self, final: Any) -> bool:
        if isinstance(final, LocalTensor):  # an accumulator cannot be both updated in place and replaced
            return final is self.inside or self.inside.location is not TensorLocation.L0C
        # A sum of floats that starts at 0 would lose every fraction.
        loses = as_scalar(final).truncated and not isinstance(self.initial, Scalar)
        return bool(self.inside.dtype.is_float) or not (as_scalar(final).dtype.is_float or loses)


class LoopState:
    """The names that a loop's body assigns, and that had a value before it."""

    def __init__(self, loop: Loop, before: Names) -> None:
        self._loop = loop
        self._before = {name: value for name, value in before.items() if _usable(value)}
        self._carried = {name: [_Carried(leaf, loop) for leaf in _leaves(v)] for name, v in self._before.items()}
        self._finals: list[tuple[_Carried, Any]] = []

    def at_start(self) -> dict[str, Any]:
        return {name: _refill(v, (c.inside for c in self._carried[name])) for name, v in self._before.items()}

    def at_end(self, names: Names) -> dict[str, Any]:
        """Called at the end of the body. Returns what the names mean after the loop."""
        after = {}
        for name, before in self._before.items():
            carried, final = self._carried[name], names.get(name)
            pairs = list(zip(carried, _leaves(final), strict=False))
            if _usable(final) and _alike(before, final) and all(c.accepts(leaf) for c, leaf in pairs):
                after[name] = _refill(before, iter([self._carry(c, leaf) for c, leaf in pairs]))
                continue
            after[name] = conflict = Conflict(name, before, final)
            if any(c.is_read(self._loop.body) for c in carried):
                conflict.fail()
        self._move_finals()
        return after

    def _carry(self, carried: _Carried, final: Any) -> Any:
        if final is carried.inside or _same(final, carried.initial):
            return carried.initial
        self._finals.append((carried, final))
        return LocalTensor(*carried.homes) if carried.homes else Scalar(carried.variable, carried.inside.dtype)

    def _move_finals(self) -> None:
        tiles = [(home, final) for carried, final in self._finals for home in carried.homes]
        tiles.sort(key=lambda pair: pair[0].space is Space.UB)  # L1's are filled from UB's old contents
        homes = [home for home, _ in tiles]
        for i, (home, final) in enumerate(tiles):
            if (source := nearest(final, home.space)).views[-1] in homes[:i] and source.space is Space.UB:
                # As in `a, b = b, a`: an earlier move will have overwritten it.
                clone = graph().make("clone", home.shape, home.dtype, Space.UB, source, optional=True)
                tiles[i] = home, LocalTensor(clone)
        for home, final in tiles:
            _move(home, final, "next")
        for carried, final in self._finals:
            if not isinstance(final, LocalTensor):
                graph().assign(carried.variable, "copy", as_scalar(final).raw)

    def enter(self) -> None:
        """Called once the body is traced, just before the loop joins its block: fills the tiles' homes."""
        moving = [carried for carried, _ in self._finals]
        for carried in (c for group in self._carried.values() for c in group if isinstance(c.initial, LocalTensor)):
            for home, inside in zip(carried.homes, carried.inside._forms, strict=True):
                if carried in moving:
                    _declare(home)
                    _move(home, carried.initial, "entry")
                elif carried.is_read(self._loop.body):
                    inside.node.inputs, inside.node.attrs = [at(carried.initial, inside.space)], {}
