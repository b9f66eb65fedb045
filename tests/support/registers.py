"""Runs one register function over arrays in UB."""

import warnings

import numpy as np

import ascendsim
from ascendsim.a5 import GetVecIdx, Position, Tensor, auto_sync, kernel


def launch(function, *arrays, scalars=(), **options):
    """Each array is loaded into a UB tensor of its shape, passed to `function`, and stored again."""
    arrays = [np.atleast_2d(array) for array in arrays]

    @kernel
    def host(*tensors):
        views = [Tensor(t.dtype, t.shape, Position.UB, name=f"u{i}") for i, t in enumerate(tensors)]
        if GetVecIdx() == 0:
            with auto_sync():
                for view, tensor in zip(views, tensors, strict=True):
                    view <<= tensor[:, :]
                function(*views, *scalars)
                for view, tensor in zip(views, tensors, strict=True):
                    tensor[:, :] <<= view
        return tensors

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ascendsim.simulate(host, *arrays, cores=1, **options)


def values(function, *arrays, **options):
    """The arrays after a call, which must be free of warnings."""
    outputs = launch(function, *arrays, **{"strict": True, **options}).outputs
    return [output.reshape(np.shape(array)) for output, array in zip(outputs, arrays, strict=True)]


def source_lines(diagnostic):
    return [location.text for location in diagnostic.locations]
