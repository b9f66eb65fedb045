"""Flash attention, softmax(Q K^T / sqrt(D)) V, with every flag written out. Run it: python flash_attention.py

Each core takes 128 queries, and walks the keys 64 at a time. For key tile j:

    cube   S = Q K^T                  -> scores[j % 2]
    vec    P = exp(S - running max)   -> probs[j % 2]      each of the two vec units takes 64 of the rows
    cube   P V                        -> partial[j % 2]
    vec    acc = acc * fade + P V                          fade makes up for a running max that has grown

On a2 the cube and vec share no memory but GM, so the three arrows go through GM workspaces. Steps 3 and 4 run one
tile behind steps 1 and 2, which gives each side something to do while it waits for the other.

That lag is why a workspace has two slots, and why no flag has to say that a slot is free again. The cube overwrites
scores[0] with tile 2 only after it has waited for P of tile 0, and by then vec has read it. The other two are alike.

docs/tutorial.md introduces flags and slots. ascendsim.models.flash_attention is the fast one, for any shape.
"""

import numpy as np

import ascendsim
from ascendsim.a2 import *

QUERIES, ROWS = 128, 64  # of a core, and of one vec unit
KEYS = D = 64  # so a row of floats is one 256-byte repeat, and both products have one shape
SCORES, PROBS, PARTIAL = 0, 1, 2  # ids of the flags between cube and vec


@func
def cube_side(q, k, v, scores, probs, partial, tiles):
    a_l1, b_l1 = DBuff(DT.half, [QUERIES, D], Position.L1), DBuff(DT.half, [KEYS, D], Position.L1)
    a_l0, b_l0 = DBuff(DT.half, [QUERIES, D], Position.L0A), DBuff(DT.half, [KEYS, D], Position.L0B)
    c_l0 = DBuff(DT.float, [QUERIES, D], Position.L0C)
    # Each memory has two flags: "full" goes from its writer to its reader, and "free" back, with a token for each slot.
    l1_full, l1_free = DEvent(Pipe.MTE2, Pipe.MTE1), DEvent(Pipe.MTE1, Pipe.MTE2, preset=True)
    l0_full, l0_free = DEvent(Pipe.MTE1, Pipe.M), DEvent(Pipe.M, Pipe.MTE1, preset=True)
    l0c_full, l0c_free = DEvent(Pipe.M, Pipe.FIX), DEvent(Pipe.FIX, Pipe.M, preset=True)
    core, slot = GetCubeIdx(), Var(0)

    def product(c, a, b, transpose_b):
        """c = a @ b.T or a @ b, from GM to GM, down four pipes."""
        l1_free.wait()
        a_l1[slot] <<= a  # MTE2
        b_l1[slot] <<= b
        l1_full.set()

        l1_full.wait()
        l0_free.wait()
        a_l0[slot] <<= a_l1[slot]  # MTE1
        b_l0[slot] <<= b_l1[slot] if transpose_b else b_l1[slot].T  # mmad itself transposes B
        l1_free.set()
        l0_full.set()

        l0_full.wait()
        l0c_free.wait()
        mmad(c_l0[slot], a_l0[slot], b_l0[slot])  # M
        l0_free.set()
        l0c_full.set()

        l0c_full.wait()
        c <<= c_l0[slot]  # FIX
        l0c_free.set()

    for j in range(tiles + 1):
        if j < tiles:
            mine = q[core * QUERIES : (core + 1) * QUERIES, :]
            product(scores[core, j % 2, :, :], mine, k[j * KEYS : (j + 1) * KEYS, :], transpose_b=True)
            cube_ready(SCORES, Pipe.FIX)
            slot += 1
        if j > 0:
            i = j - 1
            wait_vec(PROBS, Pipe.MTE2)  # for both vec units
            product(partial[core, i % 2, :, :], probs[core, i % 2, :, :], v[i * KEYS : j * KEYS, :], transpose_b=False)
            cube_ready(PARTIAL, Pipe.FIX)
            slot += 1


@func
def vec_side(out, scores, probs, partial, tiles):
    s, pv, acc = (Tensor(DT.float, [ROWS, D], Position.UB, name) for name in ("s", "pv", "acc"))
    p = Tensor(DT.half, [ROWS, KEYS], Position.UB)
    old_max, new_max, total, part = (Tensor(DT.float, [1, ROWS], Position.UB) for _ in range(4))  # a value for each row
    fade = DBuff(DT.float, [1, ROWS], Position.UB)
    spread = Tensor(DT.float, [ROWS, 8], Position.UB)
    s_full, s_free = SEvent(Pipe.MTE2, Pipe.V), SEvent(Pipe.V, Pipe.MTE2, preset=True)
    p_full, p_free = SEvent(Pipe.V, Pipe.MTE3), SEvent(Pipe.MTE3, Pipe.V, preset=True)
    pv_full, pv_free = SEvent(Pipe.MTE2, Pipe.V), SEvent(Pipe.V, Pipe.MTE2, preset=True)
    acc_full = SEvent(Pipe.V, Pipe.MTE3)
    core, top = GetCubeIdx(), GetSubBlockIdx() * ROWS

    def by_row(operation, tile, values):
        """tile[r, :] = operation(tile[r, :], values[r]). An operand one block wide is reused along its row."""
        bar_v()  # on a2 even V needs a barrier before it uses its own results
        brcb(spread, values, 1, 8)
        bar_v()
        operation(tile, tile, spread)
        bar_v()

    dup(old_max, -1e30)
    dup(total, 0.0)
    dup(acc, 0.0)
    for j in range(tiles + 1):
        if j < tiles:
            wait_cube(SCORES, Pipe.MTE2)
            s_free.wait()
            s <<= scores[core, j % 2, top : top + ROWS, :]  # MTE2
            s_full.set()

            s_full.wait()
            muls(s, s, D**-0.5)
            bar_v()
            cmax(part, s)
            bar_v()
            vmax(new_max, old_max, part)
            by_row(sub, s, new_max)
            sub(fade[j], old_max, new_max)
            bar_v()
            exp(s, s)
            exp(fade[j], fade[j])
            old_max <<= new_max
            bar_v()
            cadd(part, s)
            mul(total, total, fade[j])
            bar_v()
            add(total, total, part)
            p_free.wait()
            cast(p, s)
            s_free.set()
            p_full.set()

            p_full.wait()
            probs[core, j % 2, top : top + ROWS, :] <<= p  # MTE3
            p_free.set()
            vec_ready(PROBS, Pipe.MTE3)
        if j > 0:
            wait_cube(PARTIAL, Pipe.MTE2)
            pv_free.wait()
            pv <<= partial[core, (j - 1) % 2, top : top + ROWS, :]  # MTE2
            pv_full.set()

            pv_full.wait()
            by_row(mul, acc, fade[j - 1])
            add(acc, acc, pv)
            pv_free.set()
    by_row(div, acc, total)
    acc_full.set()
    acc_full.wait()
    out[core * QUERIES + top : core * QUERIES + top + ROWS, :] <<= acc


@kernel
def attention(q: GMTensor, k: GMTensor, v: GMTensor, out: GMTensor, keys: Var):
    assert q.shape[0] == GetCubeNum() * QUERIES, "launch one core for each 128 queries"
    assert keys % KEYS == 0, "the keys must fill whole tiles"
    shape = [GetCubeNum(), 2, QUERIES, D]  # two slots for each core
    scores = split_workspace(DT.float, shape)
    probs = split_workspace(DT.half, shape)
    partial = split_workspace(DT.float, shape)
    # Every unit runs both calls, and skips the instructions of the other side.
    cube_side(q, k, v, scores, probs, partial, keys // KEYS)
    vec_side(out, scores, probs, partial, keys // KEYS)
    return out


def check(device, queries=256, keys=512):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((rows, D)).astype(np.float16) for rows in (queries, keys, keys))
    out = np.zeros((queries, D), np.float32)
    options = {"device": device, "cores": queries // QUERIES, "strict": True, "check_v_barriers": True}
    result = ascendsim.simulate(attention, q, k, v, out, keys, **options)
    weights = np.exp(q.astype(np.float64) @ k.astype(np.float64).T * D**-0.5)
    np.testing.assert_allclose(result.outputs[0], weights / weights.sum(1, keepdims=True) @ v, atol=1e-3)
    return result


if __name__ == "__main__":
    for device in ("a2", "351x"):
        result = check(device)
        print(f"{device}: matches numpy, in {result.cycles:,} cycles. {result.verdict()}\n")
