"""The small tensors that the host makes for the kernel. One that a problem does not need is None."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ascendsim.modelling.sequences import first_tokens

from ._plan import FLOATS_PER_REPEAT, WIDENED_COLUMNS, Plan
from ._shape import Array
from ._work import Work


class Sequence(IntEnum):
    """The columns of `Tables.sequences`."""

    Q_LEN = 0
    KV_LEN = 1
    Q_TOKEN = 2  # the first, under TND
    KV_TOKEN = 3


class Tables(NamedTuple):
    """Arrays on the host, and GM tensors in the kernel."""

    block_table: Any
    sequences: Any  # [B, Sequence]
    pieces: Any
    merges: Any
    blanks: Any  # the sequences that have rows of output which no task writes
    ramps: Any  # for masks: 0, 1, 2, ..., and below that the query of each row of a tile
    mask: Any  # bytes, a row for each of a tile: 1 past the column `tile_kv` plus the row's query
    kv_identity: Any  # for changing a type on the cube
    q_identity: Any


def _mask(plan: Plan) -> Array:
    last_seen = plan.tile_kv + plan.stack.row_queries(plan.tile_q)
    return np.asarray(np.arange(2 * plan.tile_kv + plan.tile_q) > last_seen[:, None], np.uint8)


def make_tables(plan: Plan, work: Work) -> Tables:
    shape = plan.shape
    lengths = shape.q_lens, shape.kv_lens
    stored = shape.q_lens if shape.variant.layout == "TND" else shape.Sq
    blanks = np.flatnonzero(shape.q_lens * (shape.kv_lens > 0) < stored).astype(np.int32)
    rows = plan.tile_q + FLOATS_PER_REPEAT
    ragged = shape.ragged_q or shape.ragged_kv
    return Tables(
        block_table=shape.block_table,
        sequences=np.stack([*lengths, *map(first_tokens, lengths)], 1).astype(np.int32) if ragged else None,
        pieces=work.pieces,
        merges=work.merges,
        blanks=blanks if len(blanks) else None,
        ramps=np.array([np.arange(rows), plan.stack.row_queries(rows)], np.float32) if shape.masks else None,
        mask=_mask(plan) if plan.loads_mask else None,
        kv_identity=np.eye(WIDENED_COLUMNS, dtype=np.int8) if plan.widens else None,
        q_identity=np.eye(WIDENED_COLUMNS, dtype=shape.dtype.storage)
        if shape.dtype is not plan.operand_dtype
        else None,
    )
