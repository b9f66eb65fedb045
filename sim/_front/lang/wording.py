"""Advice in the words of the a2 and a5 languages."""

from ..._isa.advice import Advice

_HAND_OFF = (
    "A hand-off needs a flag each way, one for full and one for free. Use a %s, with lock() and ready() around the "
    "write, and wait() and free() around the read"
)
_LANES, _CORES = "Give each sub-block its own part, by GetSubBlockIdx()", "Give each core its own part"
_WRITERS = "let only one of them write, or combine the writes under atomic_add()"

WORDING = {
    Advice.FLAG: (
        "Add a flag from {source} to {target}: SEvent(Pipe.{source}, Pipe.{target}), with set() after line {first} "
        "and wait() before line {second}"
    ),
    Advice.FLAG_IN_GM: ". auto_sync does not order accesses to GM",
    Advice.BARRIER: "{why}Put bar_{lower}() between them",
    Advice.BARRIER_BEFORE_MMAD: "Call bar_m() before this one, or put it inside auto_sync",
    Advice.CLEAN_CACHE: (
        "Call clean_dcache() after line {first}, and then a flag or barrier that line {second} waits for"
    ),
    Advice.LANES_WRITE: f"{_LANES}, {_WRITERS}",
    Advice.LANES_MEET: (
        f"{_LANES}, or put intracore_allvec_ready() and intracore_allvec_wait() between the write and the read"
    ),
    Advice.CORES_WRITE: f"{_CORES}, {_WRITERS}",
    Advice.CORES_MEET: _CORES + ", or put all{side}_ready() and all{side}_wait() between the write and the read",
    Advice.CUBE_HANDS_OFF: _HAND_OFF % "CvMutex",
    Advice.VEC_HANDS_OFF: _HAND_OFF % "VcMutex",
    Advice.WAITS_IN_A_CYCLE: (
        "Move a signal ahead of the wait that blocks it, preset the flag, or add a slot to the mutex"
    ),
    Advice.SET_TWICE: "Wait for it first, or use an event with more tokens",
    Advice.RUNS_AHEAD: "Make the producer wait for the consumer, as a mutex does",
    Advice.SIGNAL_FROM_A_PIPE: (
        "a cross-core signal cannot come from Pipe.S or Pipe.ALL. Name the pipe whose work it announces, such as "
        "Pipe.{pipe}. To announce the work of every pipe, call bar_all() before that"
    ),
    Advice.SPREAD_SCALARS: (
        "Spread them first with brcb(blocks, scalars, dst_blk_stride=1, dst_rep_stride=8), and use `blocks` here"
    ),
    Advice.SPREAD_STRIDES: "Pass dst_blk_stride=1, dst_rep_stride=8",
    Advice.RESET_MASK: "Call reset_mask() after its last use",
    Advice.SCRATCH: "Leave the top {bytes:,} bytes free, or pass a small tensor as tmp_addr_buf=",
    Advice.RESULT_TYPE: "Declare it DT.{dtype}",
    Advice.RESULT_PITCH: (
        "Give the store the mmad's M as its source's pitch, as in l0c_to_gm_nz2nd(dst, src, M_src={rows})"
    ),
    Advice.TRANSPOSE_TO_L0: "Write `l0 <<= l1.T`",
    Advice.NO_GM_TO_L0: "Go through L1: `l1 <<= gm[...]`, then load L0 from there",
    Advice.NO_TRANSPOSE_TO_L1: "Load it as stored, and pass the L1 tensor with .T",
    Advice.NO_L0_FILL: "Fill an L1 tensor with init_const, then load it",
    Advice.NO_L1_TO_GM: (
        "Multiply by an identity matrix and store from L0C, or go through UB: `ub <<= l1`, then `gm <<= ub` on the "
        "vec side"
    ),
    Advice.NO_L1_TO_UB: "Go through a GM workspace: `ws[...] <<= l1` on the cube, a CvMutex, then `ub <<= ws[...]`",
    Advice.NO_L0C_TO_UB: (
        "Go through a GM workspace: the cube stores with `ws[core, slot, ...] <<= l0c` between a CvMutex's lock() "
        "and ready(), and each vec sub-block loads its rows with `ub <<= ws[...]` between wait() and free()"
    ),
    Advice.NO_UB_TO_L1: (
        "Go through a GM workspace: each vec sub-block stores with `ws[core, slot, ...] <<= ub` between a "
        "VcMutex's lock() and ready(), and the cube loads with `l1 <<= ws[...]` between wait() and free()"
    ),
}
