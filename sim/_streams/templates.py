"""Calls that differ only in their scalars share a template, and so their instructions."""

from typing import Any, NamedTuple

from .._isa.instr import Instr, Use
from .._isa.machine import Space
from .._isa.memory import Place
from .._isa.operands import map_leaves
from .._program.nodes import Call, Ref, Variable
from .._workload.resolver import Resolver

# What selects a call's instruction: each variable, and the slot count that it is taken modulo (or 0).
Key = list[tuple[Variable, int]]


class Template(dict[Any, Instr]):
    """The instructions of one line and set of constants, by the values of the key. A key of one is no tuple."""

    def __init__(self, resolver: Resolver, call: Call, key: Key) -> None:
        self.use = Use(call.source, call.args)
        self._resolver = resolver
        self._key = key

    def __missing__(self, key: Any) -> Instr:
        values = dict(zip(self._key, [key] if len(self._key) == 1 else key, strict=True))

        def concrete(leaf: Any, slots: int = 0) -> Any:
            if isinstance(leaf, Variable):
                return values[leaf, slots]
            if not isinstance(leaf, Ref):
                return leaf
            buffer = leaf.buffer
            if buffer.space is Space.GM:
                return Place(buffer, leaf.dtype, 0)
            slot = concrete(leaf.slot, buffer.slots) % buffer.slots if buffer.slots > 1 else 0
            address = buffer.address + slot * buffer.slot_bytes + concrete(leaf.offset_bytes)
            return Place(buffer, leaf.dtype, address, slot)

        source, args = self.use
        instr = self[key] = self._resolver.instr(source, {name: map_leaves(a, concrete) for name, a in args.items()})
        return instr


class Constant(NamedTuple):
    """A call that is the same every time, on every unit."""

    template: Template
    payload: Any
    gm_offset: int | None


class Binding(NamedTuple):
    """A call as its template, and what is its own."""

    template: Template
    key: Key
    refs: list[Ref]
    gm: Ref | None
    constant: Constant | None


class Templates(dict[Call, Binding]):
    """For specialised calls, whose bounds that surely hold are gone."""

    def __init__(self, resolver: Resolver) -> None:
        self._distinct: dict[tuple[Any, ...], Template] = {}
        self._resolver = resolver

    def __missing__(self, call: Call) -> Binding:
        shape: list[Any] = [call.op, call.side, call.location, call.sync, *call.args]
        key: Key = []
        refs: list[Ref] = []
        _describe(call.args.values(), shape, key, refs)
        template = self._distinct.get(known := tuple(shape))
        if template is None:
            template = self._distinct[known] = Template(self._resolver, call, key)
        gm, constant = None, not key and call.result is None and Variable not in map(type, call.data)
        for ref in refs:
            gm = ref if ref.buffer.space is Space.GM else gm
            constant = constant and not ref.bounds
        offset = gm and gm.offset_bytes
        fixed = None
        if constant and (offset is None or isinstance(offset, int)):
            payload = call.data if offset is None else (offset, *call.data) if call.data else offset
            fixed = Constant(template, payload, offset)
        binding = self[call] = Binding(template, key, refs, gm, fixed)
        return binding


def _describe(values: Any, shape: list[Any], key: Key, refs: list[Ref], slots: int = 0) -> None:
    """Adds the values to `shape`, with each variable as its place in `key`."""
    for value in values:
        kind = type(value)
        if kind is int:
            shape.append(value % slots if slots else value)
        elif kind is Variable:
            if (value, slots) not in key:
                key.append((value, slots))
            shape.append((Variable, key.index((value, slots))))
        elif kind is Ref:
            refs.append(value)
            shape += value.buffer, value.dtype
            if value.buffer.space is not Space.GM:
                _describe((value.offset_bytes,), shape, key, refs)
                if value.buffer.slots > 1:
                    _describe((value.slot,), shape, key, refs, value.buffer.slots)
        elif isinstance(value, tuple):
            shape.append((kind, len(value)))
            _describe(value, shape, key, refs)
        else:
            shape.append(value)
