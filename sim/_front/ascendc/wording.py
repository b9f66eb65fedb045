"""Advice in Ascend C's words."""

from ..._isa.advice import Advice

_WRITERS = (
    "Give each block and sub-block its own part, by GetBlockIdx(), let only one of them write, or combine the writes "
    "after SetAtomicAdd"
)
_HAND_OFF = (
    "Put CrossCoreSetFlag<2, PIPE_{source}>(id) after line {first}, and CrossCoreWaitFlag(id) on the other side before "
    "line {second}. A buffer that is used again needs a flag each way, one for full and one for free"
)
_WORKSPACE = (
    "Go through a GM workspace: %s, then CrossCoreSetFlag<2, PIPE_%s>. %s calls CrossCoreWaitFlag, then DataCopy"
)

WORDING = {
    Advice.FLAG: (
        "Put SetFlag<HardEvent::{source}_{target}>(id) after line {first}, and WaitFlag<HardEvent::{source}_{target}>"
        "(id) before line {second}. A queue does that only for the pipes of its position, between EnQue and DeQue, and "
        "between FreeTensor and AllocTensor"
    ),
    Advice.FLAG_IN_GM: "",
    Advice.BARRIER: "{why}Put PipeBarrier<PIPE_{pipe}>() between them",
    Advice.BARRIER_BEFORE_MMAD: "Call PipeBarrier<PIPE_M>() before this one",
    Advice.CLEAN_CACHE: (
        "Call DataCacheCleanAndInvalid after line {first}, and then set a flag or reach a SyncAll that line {second} "
        "waits for"
    ),
    Advice.LANES_WRITE: _WRITERS,
    Advice.CORES_WRITE: _WRITERS,
    Advice.LANES_MEET: "Give each its own part, by GetBlockIdx(), or put SyncAll() between the write and the read",
    Advice.CORES_MEET: (
        "Give each block its own part, or put SyncAll() between the write and the read: SyncAll<false>() if a cube "
        "takes part"
    ),
    Advice.CUBE_HANDS_OFF: _HAND_OFF,
    Advice.VEC_HANDS_OFF: _HAND_OFF,
    Advice.NEVER_SET: (
        "Check that each wait has a set of the same event and id on every path, and that a flag which a loop waits for "
        "first is set before the loop. A cube's wait in mode 2 needs a set from both vec units"
    ),
    Advice.WAITS_IN_A_CYCLE: "Move a set ahead of the wait that blocks it, or set the flag once before the loop",
    Advice.SET_TWICE: (
        "Call WaitFlag first, or use another id. Beside a TPipe, whose queues hold ids too, get one from FetchEventID"
    ),
    Advice.LEFT_RAISED: "Give every set a wait, after the loop if need be, and every EnQue a DeQue",
    Advice.RUNS_AHEAD: "Make the producer wait for the consumer, with a flag the other way",
    Advice.SIGNAL_FROM_A_PIPE: (
        "a cross-core flag cannot be set from PIPE_S or PIPE_ALL. Name the pipe whose work it announces, such as "
        "PIPE_{pipe}. To announce the work of every pipe, call PipeBarrier<PIPE_ALL>() before that"
    ),
    Advice.SPREAD_SCALARS: "Spread them first with Brcb(blocks, scalars, repeats, {{1, 8}}), and use `blocks` here",
    Advice.SPREAD_STRIDES: "Pass BrcbRepeatParams{{1, 8}}",
    Advice.REGISTER_BARRIER: "Put LocalMemBar<MemType::VEC_{first}, MemType::VEC_{second}>() between them",
    Advice.ALIGN_REGISTER: "Start at a multiple of {count} elements, or use LoadUnAlign and StoreUnAlign",
    Advice.MASK_REGISTER: "Check the offset, and store the tail under a mask from UpdateMask",
    Advice.NO_REGISTERS: (
        "which Reg and MicroAPI need. Write the same steps as calls on LocalTensors (Add, Exp, ReduceMax, Brcb and so "
        "on), which run on both chips, and keep this function under #if __NPU_ARCH__ == 3510"
    ),
    Advice.RESET_MASK: "Call ResetMask() after its last use",
    Advice.RESULT_PITCH: "Give Fixpipe the Mmad's m, {rows}, rounded up to 16, as srcStride",
    Advice.TRANSPOSE_TO_L0: "Use LoadDataWithTranspose",
    Advice.NO_GM_TO_L0: "Go through L1: DataCopy to A1 or B1, then LoadData from there",
    Advice.NO_TRANSPOSE_TO_L1: "Load it as stored, with Nd2NzParams, and use LoadDataWithTranspose",
    Advice.NO_L0_FILL: "Fill a tensor in A1 or B1, then LoadData from there",
    Advice.NO_L1_TO_GM: (
        "Multiply by an identity matrix with Mmad and store with Fixpipe, or DataCopy to UB and from there to GM on "
        "the vec side"
    ),
    Advice.NO_L1_TO_UB: _WORKSPACE % ("DataCopy on the cube", "MTE3", "Each vec unit"),
    Advice.NO_L0C_TO_UB: _WORKSPACE % ("Fixpipe on the cube", "FIX", "Each vec unit"),
    Advice.NO_UB_TO_L1: _WORKSPACE % ("DataCopy on each vec unit", "MTE3", "The cube"),
}
