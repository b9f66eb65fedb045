"""A mistake is a KernelError at the user's line, and also the built-in error that asctile raises."""

import numpy as np
import pytest
from support.tiles import store

import ascendsim
from ascendsim import tile as at

BY_M, BY_N = at.SplitMode.SplitByM, at.SplitMode.SplitByN


def product(g, m=32, n=32):
    return at.copy_in(g, [0, 0], [m, 16]) @ at.copy_in(g, [0, 0], [16, n])


def assert_refused(kernel, kind, text, function, **launch):
    with pytest.raises(kind, match=text) as caught:
        kernel[1](np.zeros((64, 64), np.float32), **launch)
    assert isinstance(caught.value, ascendsim.KernelError)
    lines = {(__file__, line) for *_, line in function.__code__.co_lines()}
    assert lines & set(caught.value.diagnostics[0].locations)


MISTAKES = [
    (TypeError, "takes SplitMode.SplitByM", lambda g, t: at.cv_strategy("SplitByM")),
    (ValueError, "splits along an axis", lambda g, t: at.cv_strategy(at.SplitMode.FullVec0)),
    (RuntimeError, r"Use @jit\(cv_ratio=2\)", lambda g, t: at.cv_strategy(BY_M)),
    (ValueError, "takes 2 offsets", lambda g, t: at.copy_in(g, [0], [8])),
    (TypeError, "must be an integer", lambda g, t: at.copy_in(g, [0, 0.5], [8, 8])),
    (TypeError, "compile-time integers", lambda g, t: at.zeros([at.block_num()])),
    (RuntimeError, "all positive", lambda g, t: at.copy_in(g, [0, 0], [0, 8])),
    (RuntimeError, "exceeds the tile's shape", lambda g, t: at.copy_in(g, [0, 0], [8, 8], real_shape=[9, 8])),
    (RuntimeError, "whole 32-byte blocks", lambda g, t: at.copy_in(g, [0, 0], [4, 5]) + 1),
    (RuntimeError, "whole 32-byte blocks", lambda g, t: at.copy_out(t.sum(1, keep_dims=True), g, [0, 0])),
    (ascendsim.KernelError, "dimension 0 of `x`", lambda g, t: at.copy_out(t, g, [at.block_idx() - 1, 0])),
    (RuntimeError, "cannot go from L1 to UB", lambda g, t: t.to("L1") + 1),
    (RuntimeError, "do not broadcast", lambda g, t: t + t.sum(1)),
    (RuntimeError, "not float16", lambda g, t: t.to(at.float16).sum(1)),
    (RuntimeError, "must be distinct, from 0 to 1", lambda g, t: t.max(-1)),
    (RuntimeError, "cannot become", lambda g, t: t.reshape(3, 5)),
    (RuntimeError, "multiples of 16", lambda g, t: (t + 1).T),
    (RuntimeError, r"takes \[M, K\] and \[K, N\]", lambda g, t: t @ t),
    (TypeError, "at least one tile", lambda g, t: at.add(1, 2)),
    (ValueError, "at least 1", lambda g, t: at.range(4, unroll_factor=0)),
    (RuntimeError, "UB needs 4,194,304 bytes", lambda g, t: at.copy_out(at.full([1024, 1024], 1.0), g, [0, 0])),
    (NotImplementedError, "cannot be simulated", lambda g, t: at.inline("return;")),
    (NotImplementedError, "only the vec side", lambda g, t: at.copy_out(product(g), g, [t.max().to(at.int32), 0])),
]


@pytest.mark.parametrize(("kind", "text", "mistake"), MISTAKES)
def test_mistakes(kind, text, mistake):
    @at.jit
    def kernel(x):
        g = at.global_tensor(x, [64, 64])
        mistake(g, at.copy_in(g, [0, 0], [8, 16]))

    assert_refused(kernel, kind, text, mistake)


@at.jit
def in_a_branch(g, c):
    if at.block_idx() == 0:
        c = c + 1
    at.copy_out(c, g, [0, 0])


@at.jit
def in_a_loop(g, c):
    for _ in range(2):
        c = c + 1
    at.copy_out(c, g, [0, 0])


def in_the_other_mode(g, c):
    with at.cv_strategy(BY_N):
        return c + 1


SPLIT_MISTAKES = [
    (BY_M, "needs an even M", lambda g, c: product(g, m=15).to("UB")),
    (BY_N, "multiple of 32", lambda g, c: product(g, n=48) * 2),
    (BY_M, "must take the whole tile", lambda g, c: at.copy(product(g), [0, 0], [16, 32], "UB")),
    (BY_M, "cannot pass distrib", lambda g, c: at.copy(product(g), location="UB", distrib=BY_M)),
    (BY_M, "only run across the other axis", lambda g, c: c.sum(0)),
    (BY_N, "only run across the other axis", lambda g, c: c.max()),
    (BY_M, "must keep the split axis", lambda g, c: c.reshape(16, 64)),
    (BY_N, "must keep the split axis", lambda g, c: c.sum(0).expand_dims(1)),
    (BY_M, "would move the split axis", lambda g, c: c + c.sum(1)),
    (BY_M, "rank 1 or 2", lambda g, c: c.broadcast_to(2, 32, 32)),
    (BY_M, "softmax cannot take", lambda g, c: at.softmax(c)),
    (BY_N, "transpose cannot take", lambda g, c: c.T),
    (BY_M, "an atomic cannot", lambda g, c: at.atomic_add(c, g, [0, 0])),
    (BY_M, "with real_shape", lambda g, c: at.copy_out(c, g, [0, 0], real_shape=[8, 8])),
    (BY_M, "a copy of a window cannot", lambda g, c: at.copy(c, [0, 0], [16, 32], "L1")),
    (BY_M, "result of a run-time branch", in_a_branch),
    (BY_M, "cannot carry a split value", in_a_loop),
    (BY_M, "block of the other mode", in_the_other_mode),
]


@pytest.mark.parametrize(("mode", "text", "mistake"), SPLIT_MISTAKES)
def test_mistakes_under_a_split(mode, text, mistake):
    @at.jit(cv_ratio=2)
    def kernel(x):
        g = at.global_tensor(x, [64, 64])
        with at.cv_strategy(mode):
            mistake(g, product(g).to("UB"))

    assert_refused(kernel, RuntimeError, text, getattr(mistake, "__wrapped__", mistake))


def test_an_explicit_split_takes_the_whole_tile():
    def kernel(x):
        at.copy(product(at.global_tensor(x, [64, 64])), [0, 0], [16, 32], "UB", distrib=BY_M)

    assert_refused(at.jit(cv_ratio=2)(kernel), RuntimeError, "copies the whole tile", kernel)


def escapes(x):
    for _ in range(2):
        last = at.zeros([8])
    store(last + 1, x)


def changes_shape(x):
    value = at.zeros([8])
    for _ in range(2):
        value = at.concat(value, value, dim=0)


@pytest.mark.parametrize(
    ("kind", "text", "function"), [(RuntimeError, "has ended", escapes), (TypeError, "on one path", changes_shape)]
)
def test_mistakes_in_control_flow(kind, text, function):
    assert_refused(at.jit(function), kind, text, function)


def test_bad_options_and_arguments():
    kernel = at.jit(lambda x: None)
    with pytest.raises(RuntimeError, match="cv_ratio must be 1 or 2"):
        at.jit(cv_ratio=3)
    with pytest.raises(RuntimeError, match="vf_fusion"):
        kernel[1](1, vf_fusion=True, device="a2")
    with pytest.raises(TypeError, match="Annotate the parameter with ConstExpr"):
        kernel[1]([1, 2])
    with pytest.raises(RuntimeError, match="a run-time integer is an int32"):
        kernel[1](2**31)
    with pytest.raises(ascendsim.UsageError, match="at least 1"):
        kernel[0]
    with pytest.raises(ascendsim.UsageError, match="Did you mean 'strict'"):
        kernel[1](1, strikt=True)


def test_a_carried_l1_tile_is_not_reloaded_from_a_tensor_that_has_changed():
    @at.jit
    def powers(pointer):
        g = at.global_tensor(pointer, [32, 32])
        first = at.copy_in(g, [0, 0], [32, 32], "L1")
        for _ in at.range(2, gm_barrier=True):
            x = first
            for _ in range(2):
                x = at.copy((x @ first).to(at.float16), location="L1")
            at.copy_out((x @ first).to(at.float16), g, [0, 0])

    with pytest.raises(ascendsim.KernelError, match="the loop around them stores to its tensor"):
        powers[1](np.ones((32, 32), np.float16))


def test_a_race_through_gm_gets_the_tile_languages_own_mend():
    @at.jit
    def shift(pointer):
        g = at.global_tensor(pointer, [320])
        for i in range(4):
            at.copy_out(at.copy_in(g, [i * 64], [64]) + 1, g, [i * 64 + 64])

    races = [found for found in shift[1](np.ones(320, np.float32)).diagnostics if found.code == "race"]
    assert races and all("gm_barrier=True" in race.message for race in races)
