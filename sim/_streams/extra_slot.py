"""A program with one more slot in a buffer or mutex. It is only timed, so its values need not be right."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from .._device import Device, load_device
from .._diagnostics import Diagnostic, Location, unknown_name
from .._isa.flags import Flag, Role
from .._isa.machine import Space, align
from .._isa.memory import Buffer, capacity_bytes, usable_bytes
from .._isa.operands import leaves, map_leaves
from .._ops import sync
from .._program.nodes import Assign, Call, Loop, Program, Ref, Statement, Variable, calls, rewritten, walk

_BANK_PERIOD_BYTES = 512


def slot_owners(program: Program) -> list[str]:
    """The names that `with_extra_slot` takes: on-chip buffers and mutexes."""
    flags = [call.args["flag"] for call in calls(program.body) if "flag" in call.args]
    buffers = [buffer.name for buffer in program.buffers if buffer.space is not Space.GM]
    return list(dict.fromkeys([*buffers, *(flag.mutex.name for flag in flags if flag.mutex)]))


def with_extra_slot(
    program: Program, device: Device, name: str, guards: Collection[Location]
) -> tuple[Program, Device]:
    """`guards` are the lines of the waits that protect the buffer's reuse; each gets one more token."""
    if name not in slot_owners(program):
        raise unknown_name("buffer or mutex", name, slot_owners(program))
    program = _with_extra_tokens(program, name, guards)
    for buffer in [buffer for buffer in program.buffers if buffer.name == name and buffer.space is not Space.GM]:
        program, device = _grown(program, device, buffer)
    return program, device


def _with_extra_tokens(program: Program, name: str, guards: Collection[Location]) -> Program:
    def key(call: Call) -> Any:
        return call.args["flag"], call.args.get("number")

    waits = [call for call in calls(program.body) if call.op is sync.wait]
    keys = {key(c) for c in waits if c.location in guards or ((mutex := c.args["flag"].mutex) and mutex.name == name)}
    signals = {key(c): c for c in calls(program.body) if c.op is sync.signal and key(c) in keys}
    presets = [
        call
        for (flag, number), call in signals.items()
        if not isinstance(number, Variable) and flag.role is not Role.FILLED
    ]

    def change(call: Call) -> list[Statement]:
        flag: Flag | None = call.args.get("flag")
        if flag is None or not flag.capacity:
            return [call]
        return [replace(call, args=call.args | {"flag": replace(flag, capacity=flag.capacity + 1)})]

    return replace(program, body=rewritten([*presets, *program.body], change))


def _grown(program: Program, device: Device, old: Buffer) -> tuple[Program, Device]:
    """Moves the buffer to the top of its memory, in the same banks, and lets the memory grow if it must."""
    top_bytes = max(b.address + b.total_bytes for b in program.buffers if b.space is old.space)
    address = align(top_bytes, _BANK_PERIOD_BYTES) + old.address % _BANK_PERIOD_BYTES
    new = replace(old, slots=old.slots + 1, address=address)
    # A plain tensor has no slot index, so it moves on wherever a loop starts to fill it afresh.
    turn = Variable(f"turn{program.buffers.index(old)}")
    looped = (call for node in walk(program.body) if isinstance(node, Loop) for call in calls(node.body))
    refill = next((call for call in looped if _overwrites(call, old)), None) if old.slots == 1 else None

    def moved(leaf: Any) -> Any:
        if not isinstance(leaf, Ref) or leaf.buffer is not old:
            return leaf
        return replace(leaf, buffer=new, slot=turn if old.slots == 1 else leaf.slot)

    def change(call: Call) -> list[Statement]:
        step = [Assign(turn, "add", (turn, call.args.get("init", 1)), call.location)] if call is refill else []
        return [*step, replace(call, args={name: map_leaves(arg, moved) for name, arg in call.args.items()})]

    notes = list(program.diagnostics)
    limit_bytes = usable_bytes(device, old.space)
    if (over_bytes := top_bytes + old.slot_bytes - limit_bytes) > 0:
        message = f"another slot of `{old.name}` needs {over_bytes:,} more bytes of {old.space.value} than there are"
        notes.append(Diagnostic("capacity", "note", message, (old.location,)))
    more_bytes = max(new.address + new.total_bytes - limit_bytes, 0)
    size = {f"{old.space.value.lower()}_bytes": capacity_bytes(device, old.space) + more_bytes}
    buffers = [new if buffer is old else buffer for buffer in program.buffers]
    body = rewritten(program.body, change)
    return replace(program, body=body, buffers=buffers, diagnostics=notes), load_device(
        device, **size if more_bytes else {}
    )


def _overwrites(call: Call, buffer: Buffer) -> bool:
    mentions = [ref for ref in call.refs if ref.buffer is buffer]
    written = [leaf for leaf in leaves(call.args.get("dst")) if isinstance(leaf, Ref) and leaf.buffer is buffer]
    return len(mentions) == len(written) == 1
