"""Joins the pieces of split tasks, once every core has stored its own.

Each piece left a normalised O and the log-sum-exp of its keys. Its weight is exp(lse - the largest lse).
"""

from ascendsim.a2 import (
    DT,
    GetVecIdx,
    GetVecNum,
    Position,
    RoundMode,
    SlotBuffer,
    Tensor,
    add,
    allvec_ready,
    allvec_wait,
    cast,
    div,
    dup,
    exp,
    ln,
    muladddst,
    range,
    reset_cache,
    sub,
    vec_scope,
    vmax,
)

from ._outputs import Logs, Outputs
from ._plan import FLOATS_PER_BLOCK as BLOCK
from ._plan import FLOATS_PER_REPEAT as BAND
from ._plan import Plan
from ._tasks import Dealer, read
from ._vec import MASKED, bands
from ._work import Merge, Work

_ALL_STORED = 4  # a cross-core flag
_ROWS = BAND // BLOCK  # at a time, so that their log-sum-exps are one repeat
_LOADS_AHEAD = 6


def merge(plan: Plan, work: Work, dealer: Dealer, outputs: Outputs) -> None:
    reset_cache()  # the stages are over, and their buffers free
    shape, dtype = (_ROWS, plan.o_cols), outputs.out.dtype
    weights = Tensor(DT.float, [work.kv_splits, BAND], Position.UB, "ub_merge_weights")
    peak, whole = (Tensor(DT.float, [1, BAND], Position.UB, name) for name in ("ub_merge_max", "ub_merge_sum"))
    partials = SlotBuffer(min(_LOADS_AHEAD, work.kv_splits), DT.float, shape, Position.UB, "ub_merge_o")
    total, logs = Tensor(DT.float, shape, Position.UB, "ub_merge_total"), Logs(_ROWS)
    result = total if dtype is DT.float else Tensor(dtype, shape, Position.UB, "ub_merge_result")
    table, slices = dealer.tables.merges, outputs.rows // _ROWS

    allvec_ready(_ALL_STORED)
    allvec_wait(_ALL_STORED)
    with vec_scope():
        for index in range(GetVecIdx(), table.shape[0] * slices, GetVecNum()):
            entry, row = index // slices, index % slices * _ROWS
            first, count = read(table, entry, Merge.FIRST_PARTIAL), read(table, entry, Merge.PARTIALS)
            weights <<= outputs.partial_lse[first : first + count, row * BLOCK : row * BLOCK + BAND]
            dup(peak, MASKED)
            dup(whole, 0.0)
            dup(total, 0.0)
            each = {"repeat": count, "dst_rep_stride": BLOCK}
            vmax(peak, weights, peak, repeat=count)
            sub(weights, weights, peak, **each)
            exp(weights, weights, **each)
            add(whole, weights, whole, repeat=count)
            div(weights, weights, whole, **each)
            for part in range(count):
                partials[part] <<= outputs.partial_o[first + part, row : row + _ROWS, :]
                weight = weights[part * BAND]
                weight.set_shape([_ROWS, BLOCK])
                for own, band in zip(bands(total, plan.o_cols), bands(partials[part], plan.o_cols), strict=True):
                    muladddst(own, band, weight)
            if result is not total:
                cast(result, total, round_mode=RoundMode.TO_EVEN)
            if outputs.lse is not None:
                ln(whole, whole)
                add(logs.dense, peak, whole)
            outputs.store(dealer.numbered(read(table, entry, Merge.TASK)), row, _ROWS, result, logs)
