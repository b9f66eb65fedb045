"""Groups the steps of a call so that one numpy call serves many loop passes.

Steps of one kind (the same operation on the same source line) form a batch when none of them depends on
another, through registers or through UB. Kinds that do depend on each other in a circle are taken level by
level, which at worst is program order. Every batch follows all that it depends on, so values never change.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._isa.machine import DT
from .routine import Instruction
from .unroll import UNSET, Step

# `acc = acc + x` over a loop is one reduction along the passes, which numpy also does in order.
FOLDS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "vmax": np.maximum, "vmin": np.minimum}


class Batch(NamedTuple):
    """Steps that run together, and the inputs of each. A fold has all the inputs of its chain."""

    steps: list[int]
    inputs: list[list[int]]


def batches(steps: Sequence[Step]) -> list[Batch]:
    """The batches in an order that respects every dependence."""
    kinds = _kinds(steps)
    inputs = _fold_chains(steps, kinds)
    earlier = {number: {*sources, *steps[number].after} - {UNSET} for number, sources in inputs.items()}
    circle = _circles(max(kinds, default=0) + 1, {(kinds[a], kinds[b]) for b in earlier for a in earlier[b]})
    levels: dict[int, int] = {}
    groups: dict[tuple[int, ...], Batch] = defaultdict(lambda: Batch([], []))
    for number, sources in inputs.items():
        own, level = circle[kinds[number]], 0
        for other in earlier[number]:
            if circle[kinds[other]] == own and levels[other] >= level:
                level = levels[other] + 1
        levels[number] = level
        batch = groups[own, level, kinds[number], len(sources)]
        batch.steps.append(number)
        batch.inputs.append(sources)
    return [groups[key] for key in sorted(groups)]


def _kinds(steps: Sequence[Step]) -> list[int]:
    """A number for each step. Going by the line also joins the copies that `unroll` and RegList make."""
    numbers: dict[object, int] = {}
    of_instruction: dict[tuple[Instruction, object], int] = {}
    kinds = []
    for step in steps:
        i, arena = key = step.instruction, step.transfer and step.transfer.window.arena
        if key not in of_instruction:
            types = [
                register and (register.dtype, register.is_mask, register.spacing, register.first)
                for register in (i.dst, i.mask, *i.sources)
            ]
            signature = (
                i.location,
                i.name,
                i.option,
                i.widens,
                i.part,
                i.by_lane,
                i.indexing,
                arena,
                step.scalar is None,
                *types,
            )
            of_instruction[key] = numbers.setdefault(signature, len(numbers))
        kinds.append(of_instruction[key])
    return kinds


def _fold_chains(steps: Sequence[Step], kinds: Sequence[int]) -> dict[int, list[int]]:
    """The inputs of each step that is left when a chain's last link takes over those that only it reads."""
    uses = Counter(source for step in steps for source in step.inputs)
    inputs: dict[int, list[int]] = {}
    for number, step in enumerate(steps):
        instruction = step.instruction
        if instruction.name == "barrier":
            continue
        inputs[number] = list(step.inputs)
        # Narrow floats round after every link, which a reduction would not.
        if (
            instruction.name in FOLDS
            and not instruction.mask
            and (instruction.dtype is DT.float or not instruction.dtype.is_float)
        ):
            for link, other in (step.inputs, step.inputs[::-1]):
                if link != UNSET and kinds[link] == kinds[number] and uses[link] == 1:
                    inputs[number] = inputs.pop(link)
                    inputs[number].append(other)
                    break
    return inputs


def _circles(count: int, edges: set[tuple[int, int]]) -> list[int]:
    """For each kind, the set of it and all that it depends on, as bits.

    Kinds in one circle get the same number, and a kind that depends on a circle gets a larger one.
    """
    reach = [1 << kind for kind in range(count)]
    ordered = sorted(edges)
    changed = True
    while changed:
        changed = False
        for first, second in ordered:
            if reach[first] & ~reach[second]:
                reach[second] |= reach[first]
                changed = True
    return reach
