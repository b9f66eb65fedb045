"""What it takes to make a model: a kernel with its host code, keys, inputs and reference. See docs/modelling.md.

The models of `ascendsim.models` use nothing else that a user cannot, so any of them can be copied and changed.
"""

from .._device import DeviceLike
from .._isa.machine import DType
from .._isa.placeholder import as_dtype
from .._record.record import OutputError
from .._result.tensors import empty_like
from ._host import (
    as_float64,
    epsilon,
    reshaped,
    split_options,
    streaming_cores,
    takes_device_keys,
    tensor_spec,
    usable_cores,
)
from ._model import Evaluation, Model, run_of
from ._params import DTypeName, Params, Positive
from ._tiling import Pool, Size, ceil_div, ladder, round_up, spans
from ._vendor import Implementation

__all__ = [
    "DType",
    "DTypeName",
    "DeviceLike",
    "Evaluation",
    "Implementation",
    "Model",
    "OutputError",
    "Params",
    "Pool",
    "Positive",
    "Size",
    "as_dtype",
    "as_float64",
    "ceil_div",
    "empty_like",
    "epsilon",
    "ladder",
    "reshaped",
    "round_up",
    "run_of",
    "spans",
    "split_options",
    "streaming_cores",
    "takes_device_keys",
    "tensor_spec",
    "usable_cores",
]
