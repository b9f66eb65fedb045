"""The kernel: four stages per tile, and the orders that they can run in.

    cube   scores            S = Q Kᵀ
    vec    softmax           P = exp(S - m)
    cube   weighted_values   O = P V
    vec    update            total = total * decay + O

Each side skips the other's stages and runs its own in program order. Were a tile's four written one after
another, each side would idle while the other works. So the first two run some tiles ahead of the last two.
"""

from ascendsim.a2 import (
    GetCubeIdx,
    GetCubeNum,
    GMTensor,
    Min,
    Pipe,
    auto_sync,
    bar_all,
    func,
    kernel,
    range,
    vec_ready,
    wait_vec,
)

from ._bridges import Bridges
from ._cube import CubeStages
from ._plan import Plan
from ._tasks import Dealer, Task, Tile
from ._vec import VecStages
from ._vec_registers import RegisterStages
from ._vec_ub import UbStages

_VEC_DONE = 3  # a cross-core flag; the bridges have 0 to 2


@func
def rolling(plan: Plan, task: Task, cube: CubeStages, vec: VecStages) -> None:
    """Each step starts one tile, and completes the one that started `preload` steps before."""
    for step in range(task.tiles + plan.preload):
        if step < task.tiles:
            tile = Tile(task, step)
            cube.scores(tile)
            vec.softmax(tile)
        if step >= plan.preload:
            tile = Tile(task, step - plan.preload)
            cube.weighted_values(tile)
            vec.update(tile)


def batched(plan: Plan, task: Task, cube: CubeStages, vec: VecStages) -> None:
    """Starts `kv_batch` tiles, then completes them all."""
    for first in range(0, task.tiles, plan.kv_batch):
        count = Min(plan.kv_batch, task.tiles - first)
        for index in range(count):
            tile = Tile(task, first + index)
            cube.scores(tile)
            vec.softmax(tile)
        for index in range(count):
            tile = Tile(task, first + index)
            cube.weighted_values(tile)
            vec.update(tile)


def serial(plan: Plan, task: Task, cube: CubeStages, vec: VecStages) -> None:
    """One tile at a time, with no overlap at all: the baseline."""
    for index in range(task.tiles):
        tile = Tile(task, index)
        cube.scores(tile)
        vec.softmax(tile)
        cube.weighted_values(tile)
        vec.update(tile)
        vec_ready(_VEC_DONE, Pipe.V)
        wait_vec(_VEC_DONE)


@kernel
def flash_attention(q: GMTensor, k: GMTensor, v: GMTensor, out: GMTensor, plan: Plan) -> GMTensor:
    order = batched if plan.kv_batch > 1 else serial if plan.cv_slots == 1 and not plan.preload else rolling
    with auto_sync():
        bridges = Bridges(plan, q.dtype)
        cube = CubeStages(plan, bridges, q, k, v)
        vec = (RegisterStages if plan.vector == "registers" else UbStages)(plan, bridges, out)
        dealer = Dealer(plan)
        for block in range(GetCubeIdx(), plan.blocks, GetCubeNum()):
            if block >= GetCubeNum():  # a core takes another block only when it has finished the last
                bar_all()
                vec_ready(_VEC_DONE)
                wait_vec(_VEC_DONE)
            for task in dealer.tasks(block):
                cube.start(task)
                vec.start(task)
                order(plan, task, cube, vec)
                vec.finish(task)
    return out
