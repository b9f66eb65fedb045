"""Variants of a launch for timing only: a faster pipe, more bandwidth, or one more slot."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .._device import Device, load_device
from .._diagnostics import Diagnostic, Location, unknown_name
from .._ops import sync
from .._ops.base import Flag, Instr, capacity_bytes
from .._program.machine import Pipe, Space, align
from .._program.nodes import (
    Assign,
    Branch,
    Buffer,
    Call,
    Loop,
    Program,
    Ref,
    Statement,
    Variable,
    calls,
    leaves,
    map_leaves,
    walk,
)

_HBM_KEYS = ("hbm_read_tbps", "hbm_write_tbps", "hbm_mixed_tbps")
_L2_KEYS = ("l2_tbps", "l2_write_tbps")
_BANDWIDTHS = {"HBM": _HBM_KEYS, "L2": _L2_KEYS, "GM": (*_HBM_KEYS, *_L2_KEYS)}
SPEEDS = (*(pipe.value for pipe in Pipe if pipe is not Pipe.ALL), *_BANDWIDTHS)
_BANK_PERIOD_BYTES = 512


def _rewritten(block: list[Statement], change: Callable[[Call], list[Statement]]) -> list[Statement]:
    result: list[Statement] = []
    for node in block:
        if isinstance(node, Loop):
            result.append(replace(node, body=_rewritten(node.body, change)))
        elif isinstance(node, Branch):
            result.append(
                replace(node, then=_rewritten(node.then, change), otherwise=_rewritten(node.otherwise, change))
            )
        else:
            result += change(node) if isinstance(node, Call) else [node]
    return result


def sped_up(program: Program, device: Device, name: str, factor: float) -> tuple[Program, Device]:
    """`name` is a pipe, whose rate goes up while its latencies stay, or a shared bandwidth."""
    if str(name).upper() not in SPEEDS:
        raise unknown_name("pipe or bandwidth", name, SPEEDS)
    name = name.upper()
    if name in _BANDWIDTHS:
        return program, load_device(device, gm={key: getattr(device.gm, key) * factor for key in _BANDWIDTHS[name]})
    if name == "S":
        scalar = device.scalar
        costs = {"issue_cycles": scalar.issue_cycles / factor, "op_cycles": scalar.op_cycles / factor}
        return program, load_device(device, scalar=costs)

    def change(call: Call) -> list[Statement]:
        def resolve(*args: Any, **kwargs: Any) -> Instr:
            instr: Instr = call.op.resolve(*args, **kwargs)
            if instr.pipe.value == name:
                instr.hold_cycles /= factor
            return instr

        return [call if "flag" in call.args else replace(call, op=replace(call.op, resolve=resolve))]

    return replace(program, body=_rewritten(program.body, change)), device


def slot_owners(program: Program) -> list[str]:
    """The names that `with_extra_slot` takes: on-chip buffers and mutexes."""
    flags = [call.args["flag"] for call in calls(program.body) if "flag" in call.args]
    buffers = [buffer.name for buffer in program.buffers if buffer.space is not Space.GM]
    return list(dict.fromkeys([*buffers, *(flag.label.split("`")[1] for flag in flags if flag.depth)]))


def with_extra_slot(program: Program, device: Device, name: str, guards: set[Location]) -> tuple[Program, Device]:
    """`guards` are the lines of the waits that protect the buffer's reuse; each gets one more token."""
    if name not in slot_owners(program):
        raise unknown_name("buffer or mutex", name, slot_owners(program))
    program = _with_extra_tokens(program, name, guards)
    for buffer in [buffer for buffer in program.buffers if buffer.name == name and buffer.space is not Space.GM]:
        program, device = _grown(program, device, buffer)
    return program, device


def _with_extra_tokens(program: Program, name: str, guards: set[Location]) -> Program:
    def key(call: Call) -> Any:
        return call.args["flag"], call.args.get("number")

    waits = [call for call in calls(program.body) if call.op is sync.wait]
    keys = {key(c) for c in waits if c.location in guards or c.args["flag"].label.endswith(f"Mutex `{name}`")}
    signals = {key(c): c for c in calls(program.body) if c.op is sync.signal and key(c) in keys}
    presets = [
        call
        for (flag, number), call in signals.items()
        if not isinstance(number, Variable) and not flag.label.startswith("ready()")
    ]

    def change(call: Call) -> list[Statement]:
        flag: Flag | None = call.args.get("flag")
        if flag is None or not flag.capacity:
            return [call]
        return [replace(call, args=call.args | {"flag": replace(flag, capacity=flag.capacity + 1)})]

    return replace(program, body=_rewritten([*presets, *program.body], change))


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
    limit_bytes = capacity_bytes(device, old.space)
    if (over_bytes := top_bytes + old.slot_bytes - limit_bytes) > 0:
        message = f"another slot of `{old.name}` needs {over_bytes:,} more bytes of {old.space.value} than there are"
        notes.append(Diagnostic("capacity", "note", message, (old.location,)))
    size = {f"{old.space.value.lower()}_bytes": max(limit_bytes, new.address + new.total_bytes)}
    buffers = [new if buffer is old else buffer for buffer in program.buffers]
    body = _rewritten(program.body, change)
    return replace(program, body=body, buffers=buffers, diagnostics=notes), load_device(device, **size)


def _overwrites(call: Call, buffer: Buffer) -> bool:
    mentions = [ref for ref in call.refs if ref.buffer is buffer]
    written = [leaf for leaf in leaves(call.args.get("dst")) if isinstance(leaf, Ref) and leaf.buffer is buffer]
    return len(mentions) == len(written) == 1
