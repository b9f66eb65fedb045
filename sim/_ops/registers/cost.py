"""How long a call takes on the out-of-order register unit.

Instructions enter a window in program order: each cycle up to `issue_width` that compute and `ub_ports` that
load or store, and a loop pass starts a new cycle. One leaves the window when its sources are ready and a unit
is free, the oldest choosing first. Exp, ln, sqrt and div have units of their own. Registers are renamed,
so only true dependences count.
"""

import heapq
import math
import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..._device import Device
from ..._device.schema import Registers
from ..._diagnostics import kernel_error
from .lanes import RULES
from .patterns import BLOCKS, INDEXED, Indexing, Spacing
from .routine import Instruction
from .unroll import UNSET, Step

# Results pass between these classes in `forward_cycles`. That is published for add; for max it is a guess.
_FORWARDING = ("add", "max")


class _Demand(NamedTuple):
    units: Sequence[bytearray]  # any one will do; each has a byte per cycle, set while it is busy
    idle: bytes  # the gap that it needs
    busy: bytes
    latency_cycles: int
    timing: str
    is_access: bool


class _Machine:
    def __init__(self, device: Device, registers: Registers) -> None:
        self.device, self.registers = device, registers
        self.pipes = [bytearray() for _ in range(registers.issue_width)]
        self.slow_units = [bytearray() for _ in range(registers.issue_width)]
        self.ports = [bytearray() for _ in range(registers.ub_ports)]

    def demand(self, instruction: Instruction, blk_stride: int) -> _Demand:
        registers, vector, name = self.registers, self.device.vector, instruction.name
        is_access = name in ("load", "store")
        cycles: float = 1
        if is_access:
            timing, units = name, self.ports[-registers.store_ports :] if name == "store" else self.ports
            if instruction.option is INDEXED and instruction.indexing is Indexing.ELEMENTS:
                cycles = vector.repeat_cycles["gather"][instruction.ub_dtype.bits < 32]
            elif instruction.option is Spacing.PAIR:
                cycles = 2
            else:  # a bank group serves a port one block a cycle
                cycles = max(Counter(b % vector.bank_groups for b in {j * blk_stride for j in range(BLOCKS)}).values())
        else:
            rule = RULES[name]
            timing, units = rule.timing, self.pipes[-1:] if rule.single_issue else self.pipes
            if rule.slow and instruction.dst:
                units, cycles = self.slow_units, instruction.dst.lanes / registers.slow_elements_per_cycle
        if timing not in registers.latency_cycles:
            message = f"{self.device.name} gives no cost for registers.latency_cycles.{timing}"
            raise kernel_error("unsupported", message, instruction.location)
        latency_cycles = registers.latency_cycles[timing]
        if not is_access and rule.slow and vector.flushes_subnormals and instruction.option.keeps_subnormals:
            cycles, latency_cycles = (x * vector.keep_subnormals_factor for x in (cycles, latency_cycles))
        held = math.ceil(cycles)
        latency_cycles = math.ceil(latency_cycles + held - 1 if is_access else max(latency_cycles, held))
        return _Demand(units, bytes(held), b"\1" * held, latency_cycles, timing, is_access)


def _reserve(demand: _Demand, ready: int) -> int:
    """Takes the earliest gap from `ready` on, and returns its start."""
    best, start, held = demand.units[0], sys.maxsize, len(demand.idle)
    for unit in demand.units:
        while (found := unit.find(demand.idle, ready)) < 0:
            unit.extend(bytes(ready + held + 256))
        if found < start:
            best, start = unit, found
    best[start : start + held] = demand.busy
    return start


def issue_cycles(steps: Sequence[Step], device: Device, registers: Registers) -> int:
    """From the first instruction's entry until the last has left its unit."""
    machine = _Machine(device, registers)
    demands: dict[tuple[Instruction, int], _Demand] = {}
    room = (registers.issue_width, registers.ub_ports)
    forward_cycles = math.ceil(registers.forward_cycles)
    result_at, forwarded_at = [0] * (len(steps) + 1), [0] * (len(steps) + 1)  # one more, for UNSET
    completed, held_until = {"load": 0, "store": 0}, {"load": 0, "store": 0}
    window: list[int] = []  # when each waiting instruction will issue
    now, entered, end = 0, [0, 0], 0
    for number, step in enumerate(steps):
        instruction = step.instruction
        if instruction.name == "barrier":
            source, target = instruction.option
            held_until[target] = max(held_until[target], completed[source])
            continue
        if instruction.rides:
            result_at[number] = forwarded_at[number] = result_at[number - 1]
            continue
        key = instruction, step.transfer.blk_stride if step.transfer else 0
        demand = demands.get(key) or demands.setdefault(key, machine.demand(*key))
        if entered[demand.is_access] == room[demand.is_access] or (step.starts_pass and any(entered)):
            now, entered = now + 1, [0, 0]
        if len(window) == registers.window and (freed := heapq.heappop(window)) > now:
            now, entered = freed, [0, 0]
        entered[demand.is_access] += 1
        forwards = demand.timing in _FORWARDING
        available = forwarded_at if forwards else result_at
        ready = max(now, held_until[demand.timing]) if demand.is_access else now
        for source in step.inputs:
            if available[source] > ready:
                ready = available[source]
        for store in step.behind if instruction.dst else ():  # a load that its register holds back
            ready = max(ready, result_at[store])
        start = _reserve(demand, ready)
        heapq.heappush(window, start)
        done = result_at[number] = start + demand.latency_cycles
        forwarded_at[number] = min(done, start + forward_cycles) if forwards else done
        if demand.is_access:
            completed[demand.timing] = max(completed[demand.timing], done)
        end = max(end, start + len(demand.busy))
    return end


def most_live(steps: Sequence[Step]) -> int:
    """The largest number of vector registers whose values are needed at one time."""
    live: set[int] = set()
    most = 0
    for number in range(len(steps) - 1, -1, -1):
        live.discard(number)
        step = steps[number]
        for source, register in zip(step.inputs, step.instruction.sources, strict=False):
            if source != UNSET and not register.is_mask:
                live.add(source)
        most = max(most, len(live))
    return most
