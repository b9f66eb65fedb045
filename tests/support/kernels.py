"""Wraps a few lines of kernel language in a kernel, so that a test shows only those lines."""

import numpy as np
import pytest

import ascendsim
from ascendsim.a2 import Position, Tensor, auto_sync, func, kernel


def run(body, *args, **options):
    """Runs `body` on one core under `auto_sync`. Every tensor is an output, in order."""
    body = func(body)

    @kernel
    def wrapper(*params):
        with auto_sync():
            body(*params)
        return [param for param, arg in zip(params, args, strict=True) if hasattr(arg, "shape")]

    return ascendsim.simulate(wrapper, *args, **{"cores": 1} | options)


def on_ub(body, *arrays, **options):
    """Runs `body` on one vec sub-block, on UB copies of 2-D `arrays`. Returns them afterwards, and the result."""
    body = func(body)

    @kernel(mode="vec", block_dim=1)
    def wrapper(*flat):
        with auto_sync():
            tiles = [Tensor(g.dtype, a.shape, Position.UB) for g, a in zip(flat, arrays, strict=True)]
            for tile, g in zip(tiles, flat, strict=True):
                tile <<= g
            body(*tiles)
            for tile, g in zip(tiles, flat, strict=True):
                g <<= tile
        return flat

    result = ascendsim.simulate(wrapper, *(array.ravel() for array in arrays), **options)
    shaped = np.reshape if options.get("mode", "full") == "full" else lambda placeholder, _: placeholder
    return *(shaped(out, array.shape) for out, array in zip(result.outputs, arrays, strict=True)), result


def staged(source, position=Position.L1):
    tile = Tensor(source.dtype, source.shape, position)
    tile <<= source
    return tile


def refusal(launch, *args, **options):
    """The first diagnostic of a launch that must fail."""
    with pytest.raises(ascendsim.KernelError) as caught:
        launch(*args, **options)
    return caught.value.diagnostics[0]


def codes(result):
    return {diagnostic.code for diagnostic in result.diagnostics}


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def whole_numbers(*shape, dtype=np.float32, low=-4, high=5, seed=0):
    """Small integers, whose sums and products are exact in every type."""
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64).T
