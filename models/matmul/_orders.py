"""Which tiles of C a core computes, and in what order.

C is cut into passes along M, a pass into regions, and a region into base tiles. The regions of a pass are numbered
by one of the orders below, and core i takes numbers i, i + cores, and so on. The numbers run on through the parts of
K, and then through the batch.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ascendsim.a2 import GetCubeIdx, GetCubeNum, Min, Var, range
from ascendsim.modelling import Size

from ._schedule import Plan


class Tile(NamedTuple):
    row: Var
    rows: Var
    col: Var
    cols: Var
    batch: Size  # which product
    part: Size  # which stretch of K

    @property
    def area(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.rows), slice(self.col, self.col + self.cols)


def _m_first(number: Var, plan: Plan) -> tuple[Var, Var]:
    down, _ = plan.grid
    return number % down, number // down


def _serpentine(number: Var, plan: Plan) -> tuple[Var, Var]:
    """Bands `swizzle_width` regions wide, every second one walked backwards, so that a wave shares its operands."""
    across, along = plan.grid[::-1] if plan.swizzle_dir else plan.grid
    band, inside = number // (plan.swizzle_width * along), number % (plan.swizzle_width * along)
    first = band * plan.swizzle_width
    width = Min(plan.swizzle_width, across - first)
    lane, ahead = first + inside % width, inside // width
    ahead += band % 2 * (along - 1 - 2 * ahead)
    return (ahead, lane) if plan.swizzle_dir else (lane, ahead)


_ORDERS = {"round_robin": _m_first, "swizzle": _serpentine}


def _task(task: Var, plan: Plan) -> tuple[Var, Size, Size]:
    """Its region's number, its product and its part of K."""
    if plan.batch * plan.split_k == 1:
        return task, 0, 0
    regions = math.prod(plan.grid)
    layer = task // regions
    return task % regions, layer // plan.split_k, layer % plan.split_k


def tiles(plan: Plan) -> Iterator[Tile]:
    """This core's tiles, as run-time loops around the caller's body."""
    for pass_top in range(0, plan.m, plan.pass_m):
        pass_bottom = Min(pass_top + plan.pass_m, plan.m)
        for task in range(GetCubeIdx(), plan.tasks, GetCubeNum()):
            number, batch, part = _task(task, plan)
            i, j = _ORDERS[plan.order](number, plan)
            top, left = pass_top + i * plan.core_m, j * plan.core_n
            bottom, right = Min(top + plan.core_m, pass_bottom), Min(left + plan.core_n, plan.n)
            for col in range(left, right, plan.base_n):
                cols = Min(plan.base_n, right - col)
                for row in range(top, bottom, plan.base_m):
                    yield Tile(row, Min(plan.base_m, bottom - row), col, cols, batch, part)
