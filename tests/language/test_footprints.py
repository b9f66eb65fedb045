"""Every operation's declared footprint against the bytes that its effect really touches.

Each effect runs twice, on memories that agree only inside its read footprint. It must change nothing outside
its write footprint, and both runs must agree on all of that footprint.
"""

import random

import numpy as np
import pytest

import ascendsim
import ascendsim.a2 as a2
from ascendsim._isa.machine import Space
from ascendsim._isa.memory import Memory, Place
from ascendsim._isa.operands import map_leaves
from ascendsim._ops.base import Site
from ascendsim._program.arithmetic import fold
from ascendsim._program.nodes import Assign, Ref, Variable
from ascendsim.a2 import DT, CompareMode, DualMode, GMTensor, Position, SelectMode, Tensor, Var, kernel

MEMORY_BYTES = 1 << 17
NOISE = np.random.default_rng(0).integers(0, 256, (3, MEMORY_BYTES), np.uint8) & 0xBB  # no NaN in any float type
UB, L1, L0A, L0B, L0C = Position.UB, Position.L1, Position.L0A, Position.L0B, Position.L0C


def ub(rng, dtype):
    tensor = Tensor(dtype, [32, 16 * dtype.C0], UB)
    if tensor._buffer.address > MEMORY_BYTES // 2:
        a2.reset_cache()
    return tensor[rng.randrange(8) * dtype.C0]


def strides(rng, operands):
    blocks = [rng.randrange(4) for _ in range(operands)]
    return [rng.randrange(1, 5), *blocks, *(rng.choice([0, 3, 8, 20]) for _ in range(operands))]


def window(rng, tensor, rows, cols, step=1):
    row, col = rng.randrange(4), rng.randrange(2) * step
    return tensor[row : row + rows, col : col + cols]


def vector_operations(rng):
    dtype = rng.choice([DT.half, DT.float])
    a2.set_mask(rng.getrandbits(64), rng.choice([-1, rng.getrandbits(64)]))
    for name in ("add", "sub", "mul", "vmax", "vmin", "div", "muladddst"):
        getattr(a2, name)(ub(rng, dtype), ub(rng, dtype), ub(rng, dtype), *strides(rng, 3))
    for name in ("vand", "vor"):
        getattr(a2, name)(*(ub(rng, DT.uint16) for _ in range(3)), *strides(rng, 3))
    for name in ("exp", "ln", "rec", "sqrt", "rsqrt", "abs", "relu"):
        getattr(a2, name)(ub(rng, dtype), ub(rng, dtype), *strides(rng, 2))
    for name in ("adds", "muls", "vmaxs", "vmins", "lrelu", "axpy"):
        getattr(a2, name)(ub(rng, dtype), ub(rng, dtype), 2, *strides(rng, 2))
    for name in ("shiftls", "shiftrs"):
        getattr(a2, name)(ub(rng, DT.int), ub(rng, DT.int), 2, *strides(rng, 2))
    for name in ("cadd", "cmax", "cmin", "cgadd", "cgmax", "cgmin", "cpadd"):
        getattr(a2, name)(ub(rng, dtype), ub(rng, dtype), *strides(rng, 1)[:2], rng.randrange(3), rng.randrange(12))
    a2.vnot(ub(rng, DT.int16), ub(rng, DT.int16), *strides(rng, 2))
    a2.dup(ub(rng, dtype), 2, *strides(rng, 1))
    a2.cast(ub(rng, rng.choice([DT.int8, DT.bfloat16, DT.int64])), ub(rng, dtype), *strides(rng, 2))
    a2.cast(ub(rng, DT.half), ub(rng, DT.int4), count=2 * rng.randrange(1, 200))
    a2.cast(ub(rng, DT.int4), ub(rng, DT.half), count=2 * rng.randrange(1, 200))
    a2.exp(ub(rng, dtype), ub(rng, dtype), count=rng.randrange(1, 300))
    a2.brcb(ub(rng, dtype), ub(rng, dtype), *strides(rng, 1)[::-1])
    a2.ub_to_ub(ub(rng, dtype), ub(rng, dtype), *(rng.randrange(1, 5) for _ in range(4)))
    a2.compare(ub(rng, DT.uint8), ub(rng, dtype), ub(rng, dtype), CompareMode.LT, *strides(rng, 3))
    a2.compare_scalar(ub(rng, DT.uint8), ub(rng, dtype), 0, CompareMode.GE, *strides(rng, 2))
    for mode in SelectMode:
        a2.select(ub(rng, dtype), ub(rng, DT.uint8), ub(rng, dtype), ub(rng, dtype), mode, *strides(rng, 3))
    a2.sort32(ub(rng, DT.float), ub(rng, DT.float), ub(rng, DT.uint32), rng.randrange(1, 4))
    a2.mergesort4(ub(rng, DT.float), ub(rng, DT.float), rng.randrange(1, 30), 2)
    a2.mergesort_2seq(*(ub(rng, DT.float) for _ in range(3)), rng.randrange(1, 30), rng.randrange(30))
    a2.gather(ub(rng, dtype), ub(rng, dtype), ub(rng, DT.uint32), repeat=2, dst_rep_stride=rng.randrange(8, 12))
    a2.scatter(ub(rng, dtype), ub(rng, dtype), ub(rng, DT.uint32), repeat=2, src_rep_stride=rng.randrange(12))
    Var(3).SetValueTo(ub(rng, dtype)[rng.randrange(9)])


def moves(rng):
    dtype = rng.choice([DT.half, DT.float, DT.int8])
    total = DT.float if dtype.is_float else DT.int
    m, n, k = (rng.randrange(1, 40) for _ in range(3))
    gm, wide_gm = GMTensor(dtype, [50, 90]), GMTensor(total, [50, 90])
    tile, l1, l0c = Tensor(dtype, [48, 96], UB), Tensor(dtype, [48, 96], L1), Tensor(total, [48, 96], L0C)
    a, b = Tensor(dtype, [48, 64], L0A), Tensor(dtype, [48, 64], L0B)
    a2.gm_to_ub_pad(tile, window(rng, gm, m, n))
    a2.ub_to_gm_pad(window(rng, gm, m, n), tile)
    with a2.atomic_max():
        a2.ub_to_gm_pad(window(rng, gm, m, n), tile)
    a2.gm_to_l1_nd2nz(window(rng, l1, m, n, 32), window(rng, gm, m, n))
    a2.gm_to_l1_dn2nz(l1, window(rng, gm, m, n))
    a2.gm_to_l1_nz(l1, gm[:2, :64])
    a2.l1_to_gm(window(rng, gm, m, n), window(rng, l1, m, n, 32))
    a2.l1_to_ub(tile, window(rng, l1, m, n, 32))
    a2.ub_to_l1_nd2nz(l1, window(rng, tile, m, n, 32))
    a2.ub_to_l1_nz(l1, tile[:m, :n])
    a2.ub_to_l1(l1, tile, *(rng.randrange(1, 5) for _ in range(4)))
    a2.l1_to_l0(a, window(rng, l1, m, k, 32))
    a2.l1_to_l0(b, window(rng, l1, k, n, 32).T)
    a2.mmad(l0c[:, 16:], a, b, is_init=rng.random() < 0.5)
    a2.l0c_to_gm_nz2nd(window(rng, wide_gm, m, n), window(rng, l0c, m, n, 16))
    a2.l0c_to_l1(Tensor(DT.half, [48, 96], L1)[:m, :n], l0c)
    a2.l0c_to_ub(Tensor(total, [48, 96], UB)[: m // 2 + 1, :32], l0c, dual_mode=rng.choice(list(DualMode)))
    a2.load_2d(a, l1, 2, rng.randrange(3), rng.randrange(3), rng.randrange(3), dtype is DT.half)
    a2.load_2d(b, gm, 2, rng.randrange(3), rng.randrange(3), rng.randrange(3))
    a2.init_const(a, 2)
    a2.matmul(l0c, l1[:m, :k], l1[:n, :k], bias=Tensor(total, [1, 48], L1))
    a2.set_constant_to_l1(l1, 2, rng.randrange(1, 50))


def instructions(body, device):
    """Each instruction of a kernel that has no loop or branch, with what its effect is given."""
    values = {}

    def concrete(leaf):
        if not isinstance(leaf, Ref):
            return values[leaf] if isinstance(leaf, Variable) else leaf
        on_chip = leaf.buffer.space is not Space.GM
        return Place(leaf.buffer, leaf.dtype, on_chip * (leaf.buffer.address + concrete(leaf.offset_bytes)))

    for node in kernel(body)._record(device, 1, (), {}).program.body:
        if isinstance(node, Assign):
            values[node.target] = fold(node.op, map_leaves(node.operands, concrete))
            continue
        instr = node.op.resolve(Site(device, node.source), **{k: map_leaves(v, concrete) for k, v in node.args.items()})
        if instr.effect:
            in_gm = any(ref.buffer.space is Space.GM for ref in node.refs)
            yield node.op.name, instr, 0 if in_gm else map_leaves(node.data, concrete)


def memory_of(place):
    return place.space, place.lane


@pytest.mark.parametrize("family", [vector_operations, moves])
@pytest.mark.parametrize("seed", range(6))
def test_effects_stay_inside_their_footprints_and_fill_them(family, seed):
    extra_paths = {f"paths.{name}.bytes_per_cycle": 64 for name in ("l0c_to_ub", "ub_to_l1", "l1_to_ub")}
    layout = {"cube.l0a_layout": ("ZZ", "NZ")[seed % 2]}
    device = ascendsim.load_device("a2", **extra_paths, **layout)

    checked = 0
    for name, instr, payload in instructions(lambda: family(random.Random(seed)), device):
        read, written = ({memory_of(a.place): np.zeros(MEMORY_BYTES, bool) for a in instr.accesses} for _ in range(2))
        for access in instr.accesses:
            (written if access.writes else read)[memory_of(access.place)][access.region.addresses()] = True
            read[memory_of(access.place)][access.region.addresses()] |= access.atomic
        runs = []
        for background in NOISE[1:]:
            before = {key: np.where(flags, NOISE[0], background) for key, flags in read.items()}
            if name in ("gather", "scatter"):
                offsets = instr.accesses[0]
                before[memory_of(offsets.place)][offsets.region.addresses()] &= np.tile(
                    np.array([0xFC, 3, 0, 0], np.uint8), offsets.region.size_bytes // 4
                )
            after = {key: data.copy() for key, data in before.items()}
            with np.errstate(all="ignore"):
                instr.effect(Memory(lambda place, after=after: after[memory_of(place)], "test"))(payload)
            assert not any(((after[key] != before[key]) & ~written[key]).any() for key in after), name
            runs.append(after)
        if name != "scatter":  # its footprint is all that its offsets could reach
            assert not any(((runs[0][key] != runs[1][key]) & written[key]).any() for key in written), name
        checked += 1
    assert checked >= 21
