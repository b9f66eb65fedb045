"""Record, check, compute, time."""

import gc
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._device import DeviceLike, load_device, split_config
from .._diagnostics import (
    Diagnostic,
    Findings,
    KernelError,
    KernelWarning,
    Location,
    UsageError,
    kernel_error,
    unknown_name,
)
from .._engine.run import TimedRun, Timing
from .._estimate import estimate
from .._isa.advice import worded
from .._isa.machine import Space
from .._isa.memory import Buffer, Bytes
from .._isa.placeholder import Placeholder
from .._observers.preflight import preflight, used_bytes
from .._observers.session import Checks, Values, compute_values
from .._record.record import make_record
from .._result.result import Result
from .._result.tensors import describe, from_bytes, is_tensor, to_bytes
from .._result.what_if import Variant
from .._views.device_notes import device_notes
from .._workload.protocol import Launchable, Reads, Workload, replaying
from .._workload.resolver import Resolver
from .hooks import current_hooks
from .options import OPTION_NAMES, Options
from .repeats import Spare
from .staged import Staged


def simulate(
    kernel: Launchable,
    *args: Any,
    device: DeviceLike | None = None,
    mode: str = "full",
    cores: int | None = None,
    strict: bool = False,
    **options: Any,
) -> Result:
    """Runs `kernel` on its tensors and scalars. The caller's tensors are left unchanged.

    device: a name, a TOML path or a `Device`; by default the one that the kernel's language implies.
    mode: "full" (values, checks and timing), "timing" (the same cycles, no values) or "estimate".
    cores: launch fewer cube cores than the chip has.
    strict: raise `KernelError` on warnings too.

    Other keywords are the kernel's arguments by name, device keys such as `cube_cores`, or further options:

    l2: "cold", or "warm" as after an identical launch.
    trace, trace_cores, trace_window: keep no trace, or only these cores or this (start, end) in cycles.
    checks: False skips the checks of `full` mode.
    check_v_barriers: also report dependent V operations with no barrier between them.
    poison: start memory as 0xFF bytes instead of zeros.
    max_iterations, max_memory_bytes: refuse a run with more loop passes, or more tensor data, than this.
    progress: called now and then with the name of the pass and the instructions it has run.
    """
    own = {name: options.pop(name) for name in list(options) if name not in OPTION_NAMES}
    if own and isinstance(kernel, Launchable):
        parameters = kernel._signature.parameters if kernel._signature else {}
        if config := split_config({name: value for name, value in own.items() if name not in parameters})[0]:
            device = load_device(device or current_hooks().device or kernel._defaults()[0], **config)
            own = {name: value for name, value in own.items() if name not in config}
        if kernel._signature and not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            for name in (name for name in own if name not in parameters):
                raise unknown_name("option or argument", name, (*parameters, "device", *OPTION_NAMES))
    return launch(kernel, args, own, device, Options(mode=mode, cores=cores, strict=strict, **options))


def launch(
    kernel: Launchable,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    device: DeviceLike | None,
    options: Options,
) -> Result:
    if not isinstance(kernel, Launchable):
        raise UsageError(f"{getattr(kernel, '__name__', kernel)!r} is not a kernel. Decorate it with @kernel or @jit")
    hooks = current_hooks()
    device, options = hooks.device if device is None else device, hooks.steer(options)
    default_device, default_cores = kernel._defaults()
    chip = load_device(default_device if device is None else device)
    if isinstance(kernel, Staged):
        with kernel._stage(chip, options, args, kwargs) as stage:
            return launch(stage.kernel, stage.tensors, {}, chip, stage.options)
    cores = options.cores_on(chip, default_cores if device is None else None)
    if absent := [core for core in options.trace_filter.cores or () if core >= cores]:
        raise UsageError(f"trace_cores names core {min(absent)}, but the launch has cores 0 to {cores - 1}")
    tensors = [value for value in (*args, *kwargs.values()) if is_tensor(value)]
    shapes = [describe(a, f"argument {i + 1}") if is_tensor(a) else a for i, a in enumerate(args)]
    named = {name: describe(a, name) if is_tensor(a) else a for name, a in kwargs.items()}
    with worded(kernel._wording), _collector_paused():
        record = partial(kernel._record, chip, cores, shapes, named)
        if hooks.series and options.mode != "full":
            recording, spare = hooks.series.recall(kernel, chip, (cores, options.max_iterations, args, kwargs), record)
        else:
            recording, spare = record(), Spare()
        result = _run(tensors, options, spare, Variant(recording, chip, {}))
    found = [diagnostic for diagnostic in result.diagnostics if diagnostic.severity == "warning"]
    if found and options.strict:
        raise KernelError(result.diagnostics)
    _show(found)
    if hooks.on_result:
        hooks.on_result(result)
    return result


def _show(found: list[Diagnostic]) -> None:
    """One Python warning for each source line, with everything that was found there."""
    texts: dict[tuple[str, int], list[str]] = {}
    for diagnostic in found:
        first, *others = diagnostic.locations or [Location("<kernel>", 0)]
        also = "".join(f"\n  see also {where}: {where.text}" for where in others)
        texts.setdefault(first, []).append(f"[{diagnostic.code}] {diagnostic.message}{also}")
    for (file, line), messages in texts.items():
        warnings.warn_explicit("\n".join(messages), KernelWarning, file, line)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The passes make millions of short-lived objects and no cycles; scanning them costs a sixth of the run."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def _run(tensors: Sequence[Any], options: Options, spare: Spare, variant: Variant) -> Result:
    options = options if variant.traced else replace(options, trace=False)
    looked_up: dict[Buffer, Bytes] = {}

    def inputs(buffer: Buffer) -> Bytes | None:
        if buffer.argument is None or isinstance(tensors[buffer.argument], Placeholder):
            return None
        if buffer not in looked_up:
            looked_up[buffer] = to_bytes(tensors[buffer.argument])
        return looked_up[buffer]

    reused = spare.take(variant)
    workload = reused or variant.recording.workload(
        Resolver(variant.device, variant.speedups), inputs, options.max_iterations
    )
    resolver = workload.resolver
    preflight(workload)
    _raise_errors(resolver.findings)
    try:
        values = _values(workload, tensors, options)
        timing = _timing(workload, values.reads if values else {}, options)
    except KernelError as error:
        # What was found on the way is often the cause.
        raise KernelError(dict.fromkeys([*error.diagnostics, *resolver.findings.collect()])) from None
    resolver.check_scratch(workload.buffers)
    _raise_errors(resolver.findings)
    if values:
        workload.keep(values.gm)
    outputs: tuple[Any, ...] = tuple(Placeholder(buffer.shape, buffer.dtype) for buffer in workload.outputs)
    if values and options.mode == "full":
        first = tensors[0] if tensors else None
        likes = (first if b.argument is None else tensors[b.argument] for b in workload.outputs)
        outputs = tuple(from_bytes(values.gm[b], b, like) for b, like in zip(workload.outputs, likes, strict=True))
    again = replace(options, mode="estimate" if options.mode == "estimate" else "timing", progress=None)
    # A what-if needs the inputs again only if their values steer the kernel.
    kept = tensors if workload.facts.steering or looked_up or reused else [describe(tensor, "") for tensor in tensors]
    warm, blocks = options.l2 == "warm", variant.recording.blocks
    record = make_record(workload, timing, options.mode, options.trace_filter, warm, blocks)
    record.diagnostics.extend(device_notes(record))
    return Result(record, outputs, (variant, partial(_run, kept, again, spare.holding(variant, workload))))


def _raise_errors(findings: Findings) -> None:
    found = findings.collect()
    if found and found[0].severity == "error":
        raise KernelError(found)


def _stage(options: Options, name: str) -> Callable[[int], None] | None:
    return partial(options.progress, name) if options.progress else None


def _values(workload: Workload, tensors: Sequence[Any], options: Options) -> Values | None:
    """The values, if the mode or the kernel's own control flow needs them."""
    full = options.mode == "full"
    if not full and not workload.facts.steering:
        return None
    buffers = [buffer for buffer in workload.buffers if buffer.space is Space.GM]
    blank = [b for b in buffers if b.argument is not None and isinstance(tensors[b.argument], Placeholder)]
    needed = [b for b in blank if b not in workload.outputs]
    if full and needed:
        raise UsageError(f'`{needed[0].name}` is a Placeholder, but mode="full" needs values. Use mode="timing"')
    for source, location in workload.facts.steering:
        if source in needed or (needed and (source.argument is None or source in blank)):
            raise kernel_error(
                "needs-values",
                f"the value read here from `{source.name}` steers a loop, a branch or an address, so even the "
                f"timing needs values. Pass a real tensor for `{(source if source in needed else needed[0]).name}`",
                location,
            )
    if (total_bytes := used_bytes(buffers)) > options.max_memory_bytes:
        raise kernel_error(
            "limit",
            f"the tensors and workspaces take {total_bytes:,} bytes, and max_memory_bytes is "
            f'{options.max_memory_bytes:,}. Check the shapes, use mode="timing" with Placeholders, or raise it',
            max(buffers, key=lambda buffer: buffer.total_bytes).location,
        )

    def fresh_gm(fill: int) -> dict[Buffer, Bytes]:
        def contents(buffer: Buffer) -> Bytes:
            if buffer.argument is not None and buffer not in blank:
                data = to_bytes(tensors[buffer.argument])
                return np.pad(data, (0, buffer.slot_bytes - data.size)) if data.size < buffer.slot_bytes else data
            return np.full(buffer.slot_bytes, fill, np.uint8) if fill else np.zeros(buffer.slot_bytes, np.uint8)

        return {buffer: contents(buffer) for buffer in buffers}

    checks = Checks(enabled=full and options.checks, v_barriers=options.check_v_barriers, poison=options.poison)
    return compute_values(workload, fresh_gm, checks, _stage(options, "values"))


def _timing(workload: Workload, reads: Reads, options: Options) -> Timing:
    if options.mode == "estimate":
        return estimate(workload, reads, options.trace_filter, options.l2 == "warm", _stage(options, "timing"))
    run = TimedRun(workload, options.trace_filter, options.l2 == "warm")
    return run.run(workload.open(replaying(reads)), _stage(options, "timing"))
