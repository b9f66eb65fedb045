"""Runs a function of tiles as a one-block kernel."""

import numpy as np

from ascendsim import tile as at

DEVICES = ("351x", "a2")


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def load(address, shape, **how):
    return at.copy_in(at.global_tensor(address, shape), [0] * len(shape), shape, **how)


def store(value, address, shape=None):
    shape = shape or value.shape
    at.copy_out(value, at.global_tensor(address, shape), [0] * len(shape))


def compute(function, *arrays, like, **launch):
    """`function` of the arrays as whole tiles, strictly checked. The result has the shape and dtype of `like`."""

    @at.jit
    def kernel(out, *addresses):
        tiles = [load(address, array.shape) for address, array in zip(addresses, arrays, strict=True)]
        result = function(*tiles)
        if isinstance(result, at.LocalTensor):
            assert result.shape == out_shape
            result = result.ravel()
        store(result, out, [int(np.prod(out_shape))])

    out_shape = np.shape(like)
    out = np.zeros(out_shape or 1, like.dtype)
    kernel[1](out, *arrays, strict=True, **launch)
    return out.reshape(out_shape)


def check(function, expected, *arrays, rtol=1e-5, atol=1e-5, **launch):
    expected = np.asarray(expected)
    like = expected.astype(np.float32) if expected.dtype == np.float64 else expected
    got = compute(function, *arrays, like=like, **launch)
    np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=atol)
