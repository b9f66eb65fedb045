"""The kernel: a pass, the tiles, and another pass, with barriers over all cores between them.

    vec    clear, row_dots   the float sums of dQ, dK and dV start at zero, and delta = sum(O dO)

    cube   scores            S = Q Kᵀ and dP = dO Vᵀ
    vec    weights           P = exp(scale S - lse) and dS = P (dP - delta)
    cube   gradients         dV += Pᵀ dO, dQ += dS K and dK += dSᵀ Q

    vec    round_off         scales and casts the sums

A tile's gradients follow the scores of a later tile, so the cube has work while it waits for the weights. That holds
from one task to the next too.
"""

from itertools import pairwise

from ascendsim.a2 import (
    DT,
    GMTensor,
    Pipe,
    allvec_ready,
    allvec_wait,
    auto_sync,
    cube_ready,
    cube_scope,
    kernel,
    split_workspace,
    vec_ready,
    vec_scope,
    wait_cube,
    wait_vec,
)

from ._bridges import Direct, ThroughGm
from ._cube import CubeStages, Sums
from ._passes import clear, hand_over_ub, round_off, row_dots
from ._plan import Plan
from ._tiles import Tables, Tile, own_tiles
from ._vec import InRegisters, OnUb

_UB_FREE, _PREPARED, _CORE_ADDED, _ALL_ADDED = 2, 3, 4, 5  # cross-core flags; the bridges have 0 and 1


@kernel
def attention_backward(
    plan: Plan,
    q: GMTensor,
    k: GMTensor,
    v: GMTensor,
    o: GMTensor,
    do: GMTensor,
    lse: GMTensor,
    dq: GMTensor,
    dk: GMTensor,
    dv: GMTensor,
    cuts: GMTensor,
    q_sequences: GMTensor | None,
    kv_sequences: GMTensor | None,
    ceilings: GMTensor | None,
) -> tuple[GMTensor, GMTensor, GMTensor]:
    sums = Sums(*(split_workspace(DT.float, x.shape, f"ws_{x.name}") for x in (dq, dk, dv)))
    delta = split_workspace(DT.float, lse.shape, "ws_delta")
    with auto_sync():
        with vec_scope():
            clear(plan, sums)
            row_dots(plan, delta, o, do, q_sequences)
            hand_over_ub()
        # The cube adds to the sums only once it has weights, so it need not wait for the other cores itself.
        allvec_ready(_PREPARED)
        if plan.route == "direct":
            vec_ready(_UB_FREE)
            wait_vec(_UB_FREE, Pipe.FIX)
        allvec_wait(_PREPARED)

        bridges = Direct(plan) if plan.route == "direct" else ThroughGm(plan)
        cube = CubeStages(plan, bridges, sums, q, k, v, do)
        vec = (InRegisters if plan.vector == "registers" else OnUb)(plan, bridges, lse, delta, ceilings)
        waiting = [Tile.none() for _ in [None] * plan.preload]  # for their gradients, the oldest first
        for tile in own_tiles(plan, Tables(cuts, q_sequences, kv_sequences, ceilings)):
            with vec_scope():
                vec.weights(tile)
            with cube_scope():
                cube.scores(tile)
                oldest = (*waiting, tile)[0]
                if oldest.queries > 0:
                    cube.gradients(oldest)
                for older, newer in pairwise((*waiting, tile)):
                    older.become(newer)
        with cube_scope():
            for left in waiting:
                if left.queries > 0:
                    cube.gradients(left)

        cube_ready(_CORE_ADDED, Pipe.FIX)
        wait_cube(_CORE_ADDED)
        with vec_scope():
            hand_over_ub()
            allvec_ready(_ALL_ADDED)
            allvec_wait(_ALL_ADDED)
            round_off(plan, sums, (dq, dk, dv))
    return dq, dk, dv
