"""The mends that depend on the kernel's language. They are worded for the hardware, and a front end rewords them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, unique


@unique
class Advice(Enum):
    """Calling one gives its text in the language of the launch. The comments name any fields that it leaves unused."""

    # Races. `first` and `second` are line numbers, and `source`, `target` and `pipe` are pipes.
    FLAG = "Add a flag from {source} to {target}, set after line {first} and waited for before line {second}"
    FLAG_FOR_SCALARS = ". S is a pipe of its own, so a barrier on {pipe} cannot order it"  # follows FLAG
    FLAG_IN_GM = ". Automatic waits do not cover GM"  # likewise
    BARRIER = "{why}Put a barrier on {pipe} between them"  # `lower` is the pipe in small letters
    BARRIER_BEFORE_MMAD = "Put a barrier on M before this one"
    CLEAN_CACHE = "Clean the cache after line {first}, and then set a flag that line {second} waits for"
    LANES_WRITE = "Give each sub-block its own part, let only one of them write, or make the writes atomic"
    LANES_MEET = "Give each sub-block its own part, or put a barrier of the two between the write and the read"
    CORES_WRITE = "Give each core its own part, let only one of them write, or make the writes atomic"
    CORES_MEET = "Give each core its own part, or put a barrier of all {side} units between the write and the read"
    CUBE_HANDS_OFF = "A hand-off from the cube needs a flag each way, one for full and one for free"  # as FLAG
    VEC_HANDS_OFF = "A hand-off to the cube needs a flag each way, one for full and one for free"

    # Flags.
    NEVER_SET = "Check that each wait has a signal on every path, and that a flag waited for first is preset"
    WAITS_IN_A_CYCLE = "Move a signal ahead of the wait that blocks it, or preset the flag"
    SET_TWICE = "Wait for it first"
    LEFT_RAISED = "Wait for every signal"
    RUNS_AHEAD = "Make the producer wait for the consumer"
    SIGNAL_FROM_A_PIPE = "a cross-core signal cannot come from S or from all pipes. Name one, such as {pipe}"

    # Operands.
    SPREAD_SCALARS = "Spread each over a block first"
    SPREAD_STRIDES = "Give it a block stride of 1 and a repeat stride of 8"
    RESET_MASK = "Reset the mask after its last use"
    SCRATCH = "Leave the top {bytes:,} bytes free"
    RESULT_TYPE = "Declare it as {dtype}"
    RESULT_PITCH = "Give the store the mmad's M, {rows}, as its source's pitch"
    TRANSPOSE_TO_L0 = "Use the transposing load from L1"
    CLIPPED_TILE = "Pad the load, or store only what was loaded"

    # Register functions. `first` and `second` are LOAD or STORE.
    REGISTER_BARRIER = "Put vf_barrier(VfPipe.{first}, VfPipe.{second}) between them"
    ALIGN_REGISTER = "Start at a multiple of {count} elements"
    MASK_REGISTER = "Check the offset, or mask the tail"
    NO_REGISTERS = (
        "which a @vf function needs. Write the same steps as operations on UB tensors (add, exp, cmax, brcb and so "
        "on), which run on both a2 and 351x"
    )

    # The ways round a path that a chip lacks.
    NO_GM_TO_L0 = "Go through L1"
    NO_TRANSPOSE_TO_L1 = "Load it as stored, and transpose it on the way to L0"
    NO_L0_FILL = "Fill L1, then load that"
    NO_L1_TO_GM = "Multiply by an identity matrix and store from L0C, or go through UB"
    NO_L1_TO_UB = "Store L1 to a GM workspace, and load that on the vec side"
    NO_L0C_TO_L1 = "Store to a GM workspace and load from there"
    NO_L0C_TO_UB = "Store L0C to a GM workspace, and load that on the vec side"
    NO_UB_TO_L1 = "Store UB to a GM workspace, and load that on the cube"

    def __call__(self, **fields: object) -> str:
        return (_wording.get() or {}).get(self, self.value).format(**fields)


Wording = Mapping[Advice, str]
_wording: ContextVar[Wording | None] = ContextVar("wording", default=None)


@contextmanager
def worded(wording: Wording) -> Iterator[None]:
    token = _wording.set(wording)
    try:
        yield
    finally:
        _wording.reset(token)
