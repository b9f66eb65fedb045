"""Advice in the tile language's words. It has no flags, and its compiler orders all but GM."""

from ..._isa.advice import Advice

_IN_A_CORE = "Pass gm_barrier=True to the range whose passes meet here, or give each block and pass its own part"
_WRITERS = "Give each block and sub-block its own part, let only one of them write, or use atomic_add"
_MEET = "Give each block and sub-block its own part, or put sync_all() between the write and the read"

WORDING = {
    **dict.fromkeys((Advice.FLAG, Advice.BARRIER, Advice.CUBE_HANDS_OFF, Advice.VEC_HANDS_OFF), _IN_A_CORE),
    **dict.fromkeys((Advice.FLAG_FOR_SCALARS, Advice.FLAG_IN_GM), ""),
    **dict.fromkeys((Advice.LANES_WRITE, Advice.CORES_WRITE), _WRITERS),
    **dict.fromkeys((Advice.LANES_MEET, Advice.CORES_MEET), _MEET),
    Advice.CLIPPED_TILE: "Pass pad_value= to copy_in, or store with real_shape",
}
