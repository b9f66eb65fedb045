"""The caller's numpy and torch tensors, into GM bytes and back. torch is never imported here."""

import sys
from typing import Any

import numpy as np

from .._diagnostics import UsageError
from .._isa.machine import DT
from .._isa.memory import Buffer, Bytes
from .._isa.placeholder import Placeholder, as_dtype
from .._ops.casts import pack_int4, unpack_int4


def _is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray | Placeholder) or _is_torch(value)


class TorchScalar(Placeholder):
    """Describes a torch tensor of rank 0, which a front end may take as a number."""

    def __init__(self, tensor: Any) -> None:
        super().__init__((), tensor.dtype)
        self.value = to_bytes(tensor).view(self.dtype)[0]


def describe(tensor: Any, what: str) -> Placeholder:
    """The tensor's shape and dtype. `what` names it in a complaint."""
    if not is_tensor(tensor):
        raise UsageError(f"{what} must be a numpy array, a torch tensor or a Placeholder, not {type(tensor).__name__}")
    try:
        return (
            TorchScalar(tensor) if _is_torch(tensor) and not tensor.shape else Placeholder(tensor.shape, tensor.dtype)
        )
    except UsageError as error:
        raise UsageError(f"{what}: {error}") from None


def to_bytes(tensor: Any) -> Bytes:
    """A private copy of the tensor, row-major."""
    if _is_torch(tensor):
        flat = tensor.detach().cpu().contiguous().reshape(-1)
        return flat.view(sys.modules["torch"].uint8).numpy().copy()  # type: ignore[no-any-return]
    if as_dtype(tensor.dtype) is DT.int4:
        return pack_int4(np.append(tensor.astype(np.int8), np.zeros(tensor.size % 2, np.int8)))
    return np.array(tensor, tensor.dtype.newbyteorder("="), order="C").reshape(-1).view(np.uint8)


def to_numpy(tensor: Any) -> np.ndarray:
    if not _is_torch(tensor):
        return np.asarray(tensor)
    spec = describe(tensor, "an output")
    return to_bytes(tensor).view(spec.dtype).reshape(spec.shape)


def from_bytes(data: Bytes, buffer: Buffer, like: Any) -> Any:
    """The buffer's contents as a tensor of the same kind as `like`."""
    spec, data = Placeholder(buffer.shape, buffer.dtype), data[: buffer.data_bytes]
    if _is_torch(like):
        torch = sys.modules["torch"]
        dtype = getattr(torch, spec.dtype.name)
        return (
            torch.from_numpy(data).view(dtype).reshape(spec.shape)
            if data.size
            else torch.empty(spec.shape, dtype=dtype)
        )
    if buffer.dtype is DT.int4:
        return unpack_int4(data)[: spec.size].astype(spec.dtype).reshape(spec.shape)
    return data.view(spec.dtype).reshape(spec.shape)


def empty_like(like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """An output for a host function to pass: zeros of the same kind as `like`."""
    spec = Placeholder(shape, dtype)
    if isinstance(like, Placeholder):
        return spec
    if _is_torch(like):
        torch = sys.modules["torch"]
        return torch.zeros(shape, dtype=getattr(torch, spec.dtype.name))
    return np.zeros(shape, spec.dtype)
