"""`@jit`, and the launch of a tile kernel."""

import functools
import inspect
import operator
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, overload

import numpy as np

from ..._device import Device
from ..._diagnostics import Location, UsageError, unknown_name
from ..._isa.machine import Space
from ..._isa.placeholder import Placeholder, as_dtype
from ..._launch.options import OPTION_NAMES, Options
from ..._launch.simulate import launch
from ..._program.builder import explaining_numpy
from ..._result.result import Result
from ..._result.tensors import TorchScalar, is_tensor
from ..._streams.workload import ProgramRecording
from ..._workload.protocol import Launchable
from .dtypes import INT32
from .errors import refused, type_error
from .front.memory import GlobalAddress, TensorScalar
from .front.rewrite import rewrite
from .front.scalars import argument, is_scalar
from .graph import Graph, JitOptions, is_tracing, tracing
from .host import profiling
from .host.platform import chosen_device
from .kinds import ConstExpr, plain
from .lower.program import lower
from .wording import WORDING

JIT_OPTIONS = tuple(field.name for field in fields(JitOptions))


def block_count(kernel: str, launch: Any) -> int | None:
    blocks = launch[0] if isinstance(launch, tuple) and launch else launch
    if blocks is not None and (not hasattr(blocks, "__index__") or operator.index(blocks) < 1):
        raise UsageError(f"{kernel}[...] takes a number of blocks of at least 1, not {blocks!r}")
    return None if blocks is None else operator.index(blocks)


def is_constant(parameter: inspect.Parameter) -> bool:
    return "ConstExpr" in str(parameter.annotation)


class JitFunction(Launchable):
    """A kernel, launched as `kernel[blocks](...)` or through `simulate`. Called from a kernel, it is inlined."""

    _wording = WORDING

    def __init__(self, function: types.FunctionType, options: JitOptions) -> None:
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        self.__wrapped__ = function
        self._signature: inspect.Signature = inspect.signature(function)
        self._location = Location(function.__code__.co_filename, function.__code__.co_firstlineno)
        self._options = options

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        return rewrite(self.__wrapped__)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_function"}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            raise UsageError(f"launch a tile kernel with {self.__name__}[blocks](...), not by calling it")
        return self._function(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})

    def __getitem__(self, launch: Any) -> Callable[..., Result]:
        """`launch` is the number of blocks, or None for one on each core. A stream after it is ignored."""
        return functools.partial(self._launch, block_count(self.__name__, launch))

    def _bind(self, blocks: int | None, keywords: dict[str, Any]) -> tuple["_Launch", dict[str, Any], Any, Options]:
        """Sorts a launch's keywords into the kernel with its options, its arguments, the device and the rest."""
        if is_tracing():
            raise refused(f"a kernel cannot launch another. Call {self.__name__}(...) to inline it")
        parameters = self._signature.parameters
        kwargs = {name: keywords.pop(name) for name in list(keywords) if name in parameters}
        options = replace(self._options, **{name: keywords.pop(name) for name in JIT_OPTIONS if name in keywords})
        device = keywords.pop("device", None)
        for name in keywords:
            if name not in OPTION_NAMES:
                raise unknown_name("keyword", name, (*parameters, "device", *OPTION_NAMES, *JIT_OPTIONS))
        return _Launch(self, options, blocks), kwargs, device, Options(**keywords)

    def _launch(self, blocks: int | None, /, *args: Any, **keywords: Any) -> Result:
        bound, kwargs, device, options = self._bind(blocks, keywords)
        result = launch(bound, args, kwargs, device, options)
        profiling.record(self.__name__, result)
        tensors = [value for value in (*args, *kwargs.values()) if is_tensor(value)]
        for position, output in zip(bound.written, result.outputs, strict=True):
            if not isinstance(output, Placeholder) and not isinstance(tensors[position], Placeholder):
                _overwrite(tensors[position], output)
        return result

    def _defaults(self) -> tuple[str, int | None]:
        return chosen_device(), None

    def _record(self, device: Device, cores: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ProgramRecording:
        return self._compile(Graph(self.__name__, device, cores, cores, self._options), args, kwargs)

    def _compile(self, graph: Graph, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ProgramRecording:
        for name in ("vf_fusion", "vf_vec_len"):
            if getattr(graph.options, name) and not (graph.device.registers and graph.device.registers.enabled):
                message = f"{name} needs a register vector unit, which {graph.device.name} lacks. Leave it out"
                raise refused(message, self._location, code="unsupported")
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(self._signature.parameters)
            raise type_error(f"{self.__name__} takes ({names}): {error}", self._location) from None
        parameters = list(self._signature.parameters.values())
        with tracing(graph), explaining_numpy():
            values = [self._argument(graph, parameters[min(i, len(parameters) - 1)], v) for i, v in enumerate(args)]
            named = {
                name: self._argument(graph, self._signature.parameters.get(name, parameters[-1]), value)
                for name, value in kwargs.items()
            }
            for parameter in parameters[len(args) :]:
                if parameter.name not in named and is_scalar(plain(parameter.default)):
                    named[parameter.name] = self._argument(graph, parameter, parameter.default)
            self._function(*values, **named)
        return ProgramRecording(lower(graph, self._location), graph.block_count)

    def _argument(self, graph: Graph, parameter: inspect.Parameter, value: Any) -> Any:
        if isinstance(value, Placeholder):
            dtype = as_dtype(value.dtype)
            buffer = graph.allocate(parameter.name, Space.GM, dtype, value.shape, dtype.bytes_of(value.size))
            buffer.argument, buffer.location = len(graph.program.buffers) - 1, self._location
            if isinstance(value, TorchScalar) and "GlobalAddress" not in str(parameter.annotation):
                return TensorScalar(argument(value.value), GlobalAddress(buffer))
            return GlobalAddress(buffer)
        if isinstance(value, ConstExpr) or is_constant(parameter):
            return plain(value)
        if not is_scalar(value):
            raise type_error(
                f"`{parameter.name}` of {self.__name__} is a {type(value).__name__}, but an argument is a tensor or a "
                "number. Annotate the parameter with ConstExpr to pass a compile-time value",
                self._location,
            )
        scalar = argument(value)
        if isinstance(scalar.raw, int) and scalar.dtype is INT32 and not -(2**31) <= scalar.raw < 2**31:
            message = f"`{parameter.name}` of {self.__name__} is {value}, but a run-time integer is an int32"
            raise refused(f"{message}. Pass a numpy.int64, or annotate it with ConstExpr", self._location, code="limit")
        return scalar


class _Launch(Launchable):
    """A kernel with its number of blocks, which may exceed the cores."""

    _wording = WORDING

    def __init__(self, kernel: JitFunction, options: JitOptions, blocks: int | None) -> None:
        self.__name__ = kernel.__name__
        self._kernel, self._options, self._blocks = kernel, options, blocks
        self.written: list[int] = []  # positions among the tensor arguments

    def _defaults(self) -> tuple[str, int | None]:
        return self._kernel._defaults()

    def _record(self, device: Device, cores: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ProgramRecording:
        blocks = self._blocks or cores
        recording = self._kernel._compile(
            Graph(self.__name__, device, min(cores, blocks), blocks, self._options), args, kwargs
        )
        self.written = [buffer.argument for buffer in recording.program.outputs if buffer.argument is not None]
        return recording


def _overwrite(tensor: Any, values: Any) -> None:
    if not isinstance(tensor, np.ndarray):
        tensor.detach().copy_(values)
    elif tensor.flags.writeable:
        tensor[...] = values
    else:
        raise UsageError("the kernel writes to an array that is read-only. Pass a copy, or use ascendsim.simulate")


@overload
def jit(function: Callable[..., Any], /) -> JitFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """Marks a kernel, or a function to inline into one. Use it bare or with options.

    cv_ratio: 2 gives each block both vec sub-blocks.
    reuse_alloc: above 0, pack dead buffers' memory tightly even where there is room to spare.
    insert_sync: False leaves out the waits between the pipes of a unit.
    debug: turns on `device_print` and `device_assert`.

    The options that only steer the vendor's compiler, such as `opt_level`, are accepted and change nothing here.
    """
    for name in options:
        if name not in JIT_OPTIONS:
            raise type_error(str(unknown_name("option of jit", name, JIT_OPTIONS)))
    checked = JitOptions(**options)
    if function is None:
        return lambda inner: jit(inner, **options)
    if not isinstance(function, types.FunctionType):
        raise type_error(f"jit decorates a function, not {function!r}")
    return JitFunction(function, checked)
