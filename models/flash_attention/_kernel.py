"""The kernel: four stages per tile, and the orders that they can run in.

    cube   scores            S = Q Kᵀ
    vec    softmax           P = exp(S - m)
    cube   weighted_values   O = P V
    vec    update            total = total * decay + O

Each side skips the other's stages and runs its own in program order. Were a tile's four written one after
another, each side would idle while the other works. So the first two run some tiles ahead of the last two.
"""

from typing import NamedTuple

from ascendsim.a2 import (
    GetCubeIdx,
    GetCubeNum,
    GMTensor,
    Max,
    Min,
    Pipe,
    Var,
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
from ._merge import merge
from ._outputs import Outputs
from ._plan import Plan
from ._tables import Tables
from ._tasks import Dealer, Task, Tile
from ._vec import VecStages
from ._vec_registers import RegisterStages
from ._vec_ub import UbStages
from ._work import Work

_VEC_DONE = 3  # a cross-core flag; the bridges have 0 to 2, and the merge 4


class Stages(NamedTuple):
    plan: Plan
    cube: CubeStages
    vec: VecStages

    def begin(self, task: Task, index: Var) -> None:
        tile = Tile(self.plan, task, index)
        self.cube.scores(tile)
        self.vec.softmax(tile)

    def complete(self, task: Task, index: Var) -> None:
        tile = Tile(self.plan, task, index)
        self.cube.weighted_values(tile)
        self.vec.update(tile)

    def drain(self, task: Task) -> None:
        """Completes the tiles that the look-ahead has left."""
        if self.plan.preload:
            for index in range(Max(task.tiles - self.plan.preload, 0), task.tiles):
                self.complete(task, index)
        self.vec.finish(task)


@func
def rolling(stages: Stages, task: Task, before: Task) -> None:
    """Each step begins one tile, and completes the one that began `preload` steps earlier.

    In the first steps that is one of the last tiles of the task `before`, so the pipeline stays full.
    """
    preload = stages.plan.preload
    for step in range(Max(task.tiles, preload)):
        if step < task.tiles:
            stages.begin(task, step)
        is_old = step < preload
        index = step - preload + (before.tiles if is_old else 0)
        if index >= 0:
            stages.complete(task.unless(is_old, before), index)
            if not stages.plan.drain and step == preload - 1:
                stages.vec.finish(before)


def batched(stages: Stages, task: Task, _: Task) -> None:
    """Begins `kv_batch` tiles, then completes them all."""
    for first in range(0, task.tiles, stages.plan.kv_batch):
        end = Min(first + stages.plan.kv_batch, task.tiles)
        for index in range(first, end):
            stages.begin(task, index)
        for index in range(first, end):
            stages.complete(task, index)


def serial(stages: Stages, task: Task, _: Task) -> None:
    """One tile at a time, with no overlap at all: the baseline."""
    for index in range(task.tiles):
        stages.begin(task, index)
        stages.complete(task, index)
        vec_ready(_VEC_DONE, Pipe.V)
        wait_vec(_VEC_DONE)


@kernel
def flash_attention(
    plan: Plan,
    work: Work,
    q: GMTensor,
    k: GMTensor,
    v: GMTensor | None,
    out: GMTensor,
    lse: GMTensor | None,
    block_table: GMTensor | None,
    sequences: GMTensor | None,
    pieces: GMTensor | None,
    merges: GMTensor | None,
    blanks: GMTensor | None,
    ramps: GMTensor | None,
    mask: GMTensor | None,
    kv_identity: GMTensor | None,
    q_identity: GMTensor | None,
) -> GMTensor | tuple[GMTensor, GMTensor]:
    tables = Tables(block_table, sequences, pieces, merges, blanks, ramps, mask, kv_identity, q_identity)
    order = batched if plan.kv_batch > 1 else serial if plan.cv_slots == 1 and not plan.preload else rolling
    with auto_sync():
        bridges, outputs, dealer = Bridges(plan), Outputs(plan, work, out, lse), Dealer(plan, work, tables)
        cube = CubeStages(plan, bridges, tables, q, k, v)
        vec = (RegisterStages if plan.vector == "registers" else UbStages)(plan, bridges, tables, outputs)
        stages = Stages(plan, cube, vec)
        vec.prepare(dealer)
        for block in range(GetCubeIdx(), work.blocks, GetCubeNum()):
            if block >= GetCubeNum():  # a core takes another block only when it has finished the last
                bar_all()
                vec_ready(_VEC_DONE)
                wait_vec(_VEC_DONE)
            before = Task.none()
            for task in dealer.tasks(block):
                cube.start(task)
                vec.start()
                order(stages, task, before)
                vec.seal(task)
                if plan.drain:
                    stages.drain(task)
                else:
                    before.become(task)
            if not plan.drain and before.tiles > 0:
                stages.drain(before)
        if merges is not None:
            merge(plan, work, dealer, outputs)
    return out if lse is None else (out, lse)
