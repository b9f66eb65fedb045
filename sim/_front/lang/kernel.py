"""`@kernel` and `@func`."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, overload

from ..._device import Device
from ..._diagnostics import Diagnostic, Location, UsageError, kernel_error
from ..._isa.machine import Side, ceil_div
from ..._isa.operands import operands
from ..._isa.placeholder import Placeholder, as_dtype
from ..._program.builder import explaining_numpy
from ..._program.nodes import CORE, IS_CUBE, LANE, Assign, Branch, Program, Variable, calls
from ..._streams.workload import ProgramRecording
from ..._workload.protocol import Launchable
from . import globvars
from .assign import assign
from .gm_tensors import GMTensor
from .recorder import Recorder, is_recording, misuse, recording
from .rewrite import F, rewrite
from .scalars import Var
from .wording import WORDING


class Kernel(Launchable):
    """An entry point. Each launch runs the body once, with symbolic scalars, to record its program."""

    _wording = WORDING

    def __init__(
        self, function: Callable[..., Any], language: str, mode: str = "mix", block_dim: int | None = None
    ) -> None:
        if not inspect.isfunction(inspect.unwrap(function)):
            raise UsageError(f"@kernel goes on a function, not on {function!r}")
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        self._signature: inspect.Signature = inspect.signature(function)
        code = inspect.unwrap(function).__code__
        self._location = Location(code.co_filename, code.co_firstlineno)
        self._function = rewrite(function)
        self._language = language
        self._mode = mode
        self._block_dim = block_dim
        self._simulator_config: Any = None
        self._returned: type = tuple  # what the last launch returned its outputs in

    def _decorated(self, decorator: Callable[[Any], Any]) -> "Kernel":
        """A copy with `decorator` around the body, as if it had been written below `@kernel`."""
        other = copy.copy(self)
        other._function = decorator(self._function)
        return other

    def _arrange(self, outputs: Sequence[Any]) -> Any:
        """`outputs` as the body returned them: a tuple, a list, one tensor or None."""
        return self._returned(outputs) if self._returned in (tuple, list) else next(iter(outputs), None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Inside another kernel it is inlined, like a `@func`."""
        if not is_recording():
            raise UsageError(f"launch a kernel with ascendsim.simulate({self.__name__}, ...), not by calling it")
        return self._function(*args, **kwargs)

    def _defaults(self) -> tuple[str, int | None]:
        return globvars.device_type or self._language, globvars.core_num

    def _record(self, device: Device, cores: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ProgramRecording:
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            takes = ", ".join(self._signature.parameters)
            raise UsageError(f"{self.__name__} takes ({takes}), and was given {len(args)} arguments: {error}") from None
        names = [*self._signature.parameters, *(f"argument {i + 1}" for i in range(len(args)))]
        vec_count = min(2 * cores, (self._block_dim or 2 * cores) * (1 if self._mode == "vec" else 2))
        with recording(Recorder(self.__name__, device, ceil_div(vec_count, 2), self._language, assign)) as rec:
            rec.vec_count = vec_count
            values = [self._argument(rec, name, arg) for name, arg in zip(names, args, strict=False)]
            with explaining_numpy():
                returned = self._function(*values, **{k: self._argument(rec, k, v) for k, v in kwargs.items()})
            if rec.abandoned:
                raise kernel_error(
                    "unsupported",
                    "Python left this run-time loop early, with `break` or `return` in an undecorated function. "
                    "Decorate it with @func, or call break_()",
                    rec.abandoned,
                )
        outputs = returned if isinstance(returned, tuple | list) else [] if returned is None else [returned]
        if not all(isinstance(output, GMTensor) for output in outputs):
            raise kernel_error("operand", f"a kernel returns its GM outputs, not {returned!r}", self._location)
        if any(output._is_part() for output in outputs):
            raise kernel_error("operand", "a kernel returns whole GM tensors. Slice them on the host", self._location)
        rec.program.outputs = [output._buffer for output in outputs]
        self._returned = tuple if isinstance(returned, tuple) else type(returned)
        program = rec.finish()
        if returned is None:
            self._note_lost_results(program)
        if self._mode != "mix":
            self._keep_one_side(program, vec_count)
        return ProgramRecording(program)

    def _note_lost_results(self, program: Program) -> None:
        for call in calls(program.body):
            for target in operands(*map(call.args.get, call.op.targets)):
                if target.buffer.argument is not None:
                    name = target.buffer.name
                    message = f"the kernel writes `{name}`, but has no outputs. Add `return {name}`"
                    program.diagnostics.append(Diagnostic("no-output", "note", message, (call.location,)))
                    return

    def _keep_one_side(self, program: Program, vec_count: int) -> None:
        own, where = Side(self._mode), self._location
        for call in calls(program.body):
            if call.side not in (own, Side.BOTH):
                message = (
                    f'{call.op.name} runs on the {call.side.value} side, which a kernel with mode="{self._mode}" '
                    'does not have. Use mode="mix"'
                )
                raise kernel_error("unsupported", message, call.location, where)
        body = program.body
        if vec_count % 2:  # the last core's second sub-block stays idle
            runs = Variable("runs")
            steps: list[tuple[str, Variable, Variable | int]] = [
                ("mul", CORE, 2),
                ("add", runs, LANE),
                ("lt", runs, vec_count),
            ]
            body = [*(Assign(runs, op, (a, b), where) for op, a, b in steps), Branch(runs, where, body)]
        program.body = [Branch(IS_CUBE, where, *((body, []) if own is Side.CUBE else ([], body)))]

    def _argument(self, rec: Recorder, name: str, value: Any) -> Any:
        """Tensors become GMTensors and numbers become Vars. Anything else is a compile-time value."""
        annotation = getattr(self._signature.parameters.get(name), "annotation", None)
        expected = getattr(annotation, "__name__", annotation)
        if isinstance(value, Placeholder):
            if expected == "Var":
                raise UsageError(f"`{name}` of {self.__name__} is a scalar, but was given a tensor")
            tensor = GMTensor(as_dtype(value.dtype), value.shape, name)
            tensor._buffer.argument = sum(buffer.argument is not None for buffer in rec.program.buffers)
            tensor._buffer.location = self._location
            return tensor
        if expected == "GMTensor":
            raise UsageError(f"`{name}` of {self.__name__} is a tensor, but was given {type(value).__name__}")
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise UsageError(f"`{name}` of {self.__name__} is {value}, which does not fit 64 bits")
        is_number = isinstance(value, int | float) or (hasattr(value, "dtype") and hasattr(value, "shape"))
        return Var(value, name=name) if is_number else value


class KernelDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[..., Any], /) -> Kernel: ...
    @overload
    def __call__(
        self, *, mode: str = "mix", block_dim: int | None = None
    ) -> Callable[[Callable[..., Any]], Kernel]: ...


def kernel_decorator(language: str) -> KernelDecorator:
    def kernel(
        function: Callable[..., Any] | None = None, /, *, mode: str = "mix", block_dim: int | None = None
    ) -> Any:
        """Marks an entry point. `block_dim` caps the cores launched, or with mode="vec" the vec sub-blocks."""
        if mode not in ("mix", "vec", "cube"):
            raise misuse(f'a kernel\'s mode is "mix", "vec" or "cube", not {mode!r}')
        if block_dim is not None and (not isinstance(block_dim, int) or block_dim < 1):
            raise misuse(f"block_dim must be a positive whole number, not {block_dim!r}")
        make = partial(Kernel, language=language, mode=mode, block_dim=block_dim)
        return make if function is None else make(function)

    return kernel


@overload
def func(function: F, /) -> F: ...
@overload
def func() -> Callable[[F], F]: ...
def func(function: Any = None, /) -> Any:
    """Marks a subroutine, so that its `if`, `break` and `continue` are recorded. It is inlined."""
    return rewrite(function) if function else rewrite
