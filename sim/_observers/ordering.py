"""What is sure to be complete before each instruction starts, whatever the schedule.

S issues in program order, so what S has read or waited for precedes every later instruction; its stores do
not. A signal carries all earlier work of its pipe to the wait that takes it. A barrier orders a pipe
against itself, or all pipes against S. `auto_sync` and the unit flag add waits of their own, and so does
a loop that polls GM. Data dependences never count.
"""

from .._diagnostics import Findings
from .._isa.flags import Scope
from .._isa.instr import SIGNAL, WAIT, WORK, Sync, Trait
from .._isa.machine import BLOCK_BYTES, PIPES, Pipe, Space, Unit, ceil_div
from .._isa.memory import Buffer, offset_of
from .._workload.protocol import Workload
from .clocks import FIELD, SCALAR_STORES, Clocks, advance, is_scalar_store, shift_in_core
from .flag_modes import FlagModes
from .flags import Handoffs
from .gm_races import UnitGmRaces
from .races import Races
from .replay import Step, UnitObserver
from .small_products import SmallProducts
from .twins import Twins

_LARGEST_FLAG_BYTES = 512
_LOOSE_PIPES = Pipe.S, Pipe.FIX  # see `_note_extra_order`
# By index, the clock and shift of a unit's steps that meet other units, in GM or through a flag.
_Outward = dict[int, tuple[int, int]]


class Ordering:
    """The checks that go by order. `observer` follows one unit of a replay."""

    def __init__(self, workload: Workload, v_barriers: bool, twins: Twins) -> None:
        self.findings = workload.findings
        self.clocks = Clocks(workload)
        self.handoffs = Handoffs(workload)
        # What precedes the latest small writes to each block of GM, any of which may be a flag that a unit polls.
        self.published: dict[tuple[Buffer, int], int] | None = {} if workload.facts.polls else None
        self.races = Races(workload, self.clocks, v_barriers and not workload.device.vector.orders_itself)
        self._twins = twins
        self._outward: dict[Unit, _Outward] = {}

    def observer(self, unit: Unit) -> UnitObserver:
        if (leader := self._twins.leader_of(unit.core)) is not None:
            return _TwinOrder(self, unit, self._outward[Unit(leader, unit.slot)])
        return _UnitOrder(self, unit, self._outward.setdefault(unit, {}) if unit.core in self._twins.leaders else None)

    def report(self) -> None:
        self.races.log.report(self.findings, self.handoffs)
        self.handoffs.report_overflows()


class _PipeOrder:
    __slots__ = ("clock", "index", "issue_clock", "shift")

    def __init__(self, shift: int) -> None:
        self.shift = shift
        self.clock = 0  # what is complete before its next instruction
        self.issue_clock = 0  # the latest clock of S that `clock` includes
        self.index = 0  # of its latest instruction


class _TwinOrder:
    """Its steps have the clocks of its leader's, which is all that the checks of GM need."""

    issue_clock = 0

    def __init__(self, ordering: Ordering, unit: Unit, outward: _Outward) -> None:
        self._unit = unit
        self._outward = outward
        self._handoffs = ordering.handoffs
        self._gm = UnitGmRaces(ordering.races.gm, unit)

    def executed(self, step: Step) -> None:
        if known := self._outward.get(step.index):
            step.clock, step.shift = known
            if step.instr.kind == WORK:
                self._gm.check(step)
            else:
                self._handoffs.add(self._unit, step)


class _UnitOrder:
    def __init__(self, ordering: Ordering, unit: Unit, outward: _Outward | None) -> None:
        self.issue_clock = 0
        self._outward = outward
        self._gm = UnitGmRaces(ordering.races.gm, unit)
        self._unit = unit
        self._findings = ordering.findings
        self._handoffs = ordering.handoffs
        self._modes = FlagModes(ordering.findings, unit)
        self._products = SmallProducts(ordering.findings)
        self._published = ordering.published
        self._join = ordering.clocks.join
        self._check = ordering.races.checker(unit)
        base = ordering.clocks.base(unit.core)
        self._pipes = {pipe: _PipeOrder(base + shift_in_core(unit.slot, pipe)) for pipe in PIPES[unit.side]}
        self._scalar = self._pipes[Pipe.ALL] = self._pipes[Pipe.S]
        self._stores_shift = base + shift_in_core(unit.slot, SCALAR_STORES)

    def executed(self, step: Step) -> None:
        instr = step.instr
        pipe = self._pipes[instr.pipe]
        if step.clock is not pipe.issue_clock:
            pipe.issue_clock = step.clock
            pipe.clock = self._join(pipe.clock, step.clock)
        clock, pipe.index = pipe.clock, step.index
        step.shift = pipe.shift
        if instr.kind != WORK:
            clock = self._synchronise(step, pipe)
        else:
            for other in step.after if instr.is_work else ():
                if other.index > clock >> other.shift & FIELD:
                    clock = self._join(clock, advance(other.clock, other.shift, other.index))
                    if pipe is self._scalar or other.instr.pipe in _LOOSE_PIPES or Trait.FILLS in other.instr.traits:
                        _note_extra_order(self._findings, other, step)
            if self._published is not None:
                clock = self._through_memory(step, clock, self._published)
            step.clock = clock
            self._check(step)
            if self._gm.check(step):
                self._keep(step)
            if instr.pipe is Pipe.M:
                self._products.add(step)
        if pipe is self._scalar:
            if is_scalar_store(instr):
                step.shift = self._stores_shift
            clock = self.issue_clock = pipe.issue_clock = advance(clock, pipe.shift, step.index)
        pipe.clock = clock

    def _through_memory(self, step: Step, clock: int, published: dict[tuple[Buffer, int], int]) -> int:
        for access in step.instr.accesses:
            if access.place.space is Space.GM and access.region.high <= _LARGEST_FLAG_BYTES:
                start = offset_of(access, step.payload)
                for block in range(start // BLOCK_BYTES, ceil_div(start + access.region.high, BLOCK_BYTES)):
                    key = access.place.buffer, block
                    if Trait.ACQUIRES in step.instr.traits:
                        clock = self._join(clock, published.get(key, 0))
                    if access.writes:
                        published[key] = self._join(published.get(key, 0), advance(clock, step.shift, step.index))
        return clock

    def _synchronise(self, step: Step, pipe: _PipeOrder) -> int:
        """The pipe's clock after a signal, a wait or a barrier."""
        instr, clock = step.instr, pipe.clock
        if instr.kind == SIGNAL:
            step.clock = advance(clock, pipe.shift, step.index)
            if pipe is self._scalar:
                step.clock = advance(step.clock, self._stores_shift, step.index)
        elif instr.kind == WAIT:
            for signal in step.after:
                clock = self._join(clock, signal.clock)
        elif instr.pipe is Pipe.ALL:
            for drained in self._pipes.values():
                clock = self._join(clock, advance(drained.clock, drained.shift, drained.index))
            clock = advance(clock, self._stores_shift, step.index)
        else:
            clock = advance(clock, pipe.shift, step.index)
        if instr.flag is not None and instr.flag.scope is not Scope.UNIT:
            self._handoffs.add(self._unit, step)
            self._modes.add(step)
            self._keep(step)
        return clock

    def _keep(self, step: Step) -> None:
        if self._outward is not None:
            self._outward[step.index] = step.clock, step.shift


def _note_extra_order(findings: Findings, earlier: Step, later: Step) -> None:
    """Notes a wait that `auto_sync` makes here, and that easyasc's own pass is known to leave out."""
    first, second = earlier.instr, later.instr
    if second.source.sync in (Sync.COMPILER, Sync.SCALAR):
        return
    if any(other.shift == earlier.shift and other.index > earlier.index for other in later.after):
        return
    if (Trait.FILLS in first.traits and second.pipe is not Pipe.MTE2) or (
        first.pipe is Pipe.FIX and second.pipe is not Pipe.MTE1
    ):
        return
    if not any(access.place.space is Space.GM for access in first.accesses):
        findings.report(
            "auto-sync-gap",
            "note",
            f"auto_sync makes {second.name} wait for {first.name} here, but easyasc's own pass does not. "
            f"For the chip, add an event from {first.pipe.value} to {second.pipe.value}",
            second.location,
            first.location,
        )
