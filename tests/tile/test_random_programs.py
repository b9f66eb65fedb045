"""Random nests of loops, branches and hand-offs: run once on numpy arrays, and once as a strictly checked kernel."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest
from support.tiles import DEVICES, normal

from ascendsim import tile as at

SIZE, BLOCKS = 16, 3
STATEMENTS = [
    "{a} = ({b} + {c}) * 0.5",
    "{a}, {b} = {b}, {c}",
    "{a} = ({b} * 1).T - xp.row_max({c}) * 0.1",
    "{a} = xp.tanh(xp.half({b}) @ xp.half({c}) * 0.1)",
    "{a} = xp.tanh(xp.load(x, {i} % 4) @ xp.load(x, 1).T) + {b} * 0.5",
    "xp.matmul_acc(acc, xp.half({a}), xp.load(x, 2))",
    "{a} = xp.tanh(acc * 0.05)",
    "xp.store({a}, scratch, block * 2 + {i} % 2)",
    "xp.store(xp.half({a} * 0.1) @ xp.load(x, 3), scratch, block * 2)",
    "{a} = xp.load(scratch, block * 2 + {i} % 2)",
    "u = xp.load(x, {i} % 4)",
    "u, v = v.T, u",
    "v = xp.half({a} * 0.5)",
    "{a} = xp.tanh(u @ v * 0.1) + xp.single(u)",
]
ON_ARRAYS = SimpleNamespace(
    range=lambda stop, **_: range(stop),
    tanh=np.tanh,
    half=lambda x: x.astype(np.float16).astype(np.float64),
    single=lambda x: x,
    row_max=lambda x: x.max(1, keepdims=True),
    load=lambda tensor, i: tensor[i].astype(np.float64),
    store=lambda x, tensor, i: np.copyto(tensor[i], x, "unsafe"),
    zeros_acc=np.zeros,
    matmul_acc=lambda acc, a, b: np.add(acc, a @ b, out=acc),
)
ON_TILES = SimpleNamespace(
    range=at.range,
    tanh=at.tanh,
    half=lambda x: x.to(at.float16),
    single=lambda x: x.to(at.float32),
    row_max=lambda x: x.max(1, keep_dims=True),
    load=lambda tensor, i: at.copy_in(tensor, [i, 0, 0], [SIZE, SIZE]),
    store=lambda x, tensor, i: at.copy_out(x, tensor, [i, 0, 0]),
    zeros_acc=at.zeros_acc,
    matmul_acc=at.matmul_acc,
)


def random_source(rng):
    names = (f"i{n}" for n in itertools.count())

    def lines(depth, indices):
        for _ in range(rng.randint(1, 4)):
            kind, i, indent = rng.random() if depth < 4 else 1, rng.choice(indices), "    " * depth
            if kind < 0.18:
                index, stop = next(names), rng.choice([0, 2, 3, f"{i} % 3"])
                yield f"{indent}for {index} in xp.range({stop}, unroll_factor={rng.randint(1, 3)}, gm_barrier=True):"
                yield from lines(depth + 1, [*indices, index])
            elif kind < 0.3:
                for head in (f"if {i} % 2:", "else:")[: rng.randint(1, 2)]:
                    yield indent + head
                    yield from lines(depth + 1, indices)
            else:
                a, b, c = rng.sample("pqrs", 3)
                yield indent + rng.choice(STATEMENTS).format(a=a, b=b, c=c, i=i)

    return "\n".join(
        [
            "def body(xp, x, scratch, out, block):",
            "    p, q, r, s = (xp.single(xp.load(x, i)) for i in (0, 1, 2, 3))",
            "    u, v = xp.load(x, 2), xp.load(x, 3)",
            f"    acc = xp.zeros_acc([{SIZE}, {SIZE}])",
            *lines(1, ["block"]),
            *lines(1, ["block"]),
            "    xp.store(p + 2 * q + 3 * r + 4 * s + u @ v * 0.1, out, block)\n",
        ]
    )


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(s, marks=pytest.mark.slow) for s in range(6, 100))])
def test_a_random_program_matches_numpy_and_has_no_race(seed, tmp_path):
    rng, path, scope = random.Random(seed), tmp_path / "program.py", {}
    path.write_text(random_source(rng))
    exec(compile(path.read_text(), str(path), "exec"), scope)
    x, scratch = normal(4, SIZE, SIZE, dtype=np.float16) / 2, normal(2 * BLOCKS, SIZE, SIZE)
    out, expected = np.zeros((2, BLOCKS, SIZE, SIZE), np.float32)
    for block in range(BLOCKS):
        scope["body"](ON_ARRAYS, x, scratch.copy(), expected, block)

    @at.jit(cv_ratio=rng.choice([1, 2]), reuse_alloc=rng.choice([0, 1]))
    def kernel(*addresses):
        tensors = (at.global_tensor(address, a.shape) for address, a in zip(addresses, (x, scratch, out), strict=True))
        at.jit(scope["body"])(ON_TILES, *tensors, at.block_idx() / at.sub_block_num())

    kernel[BLOCKS](x, scratch, out, device=rng.choice(DEVICES), cores=rng.randint(1, BLOCKS), strict=True)
    np.testing.assert_allclose(out, expected, atol=0.02)
