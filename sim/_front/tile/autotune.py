"""`@autotune`: times each configuration of a kernel, and launches the fastest."""

import functools
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..._device import Device
from ..._diagnostics import KernelError, KernelWarning
from ..._files import StrPath
from ..._launch.simulate import launch
from ..._result.result import Result
from ..._streams.workload import ProgramRecording
from ..._workload.protocol import Launchable
from .errors import refused, type_error, value_error
from .host import profiling
from .kernel import JIT_OPTIONS, JitFunction, block_count, is_constant
from .wording import WORDING

Config = Mapping[str, Any]


class TuningResult(NamedTuple):
    """A configuration, its predicted time in microseconds, and the id of its profile."""

    config: Config
    task_time: float
    run_id: str


class Autotuner(Launchable):
    """A kernel under `@autotune`."""

    _wording = WORDING

    def __init__(
        self,
        kernel: JitFunction,
        configs: Sequence[Config],
        before_launch: Callable[..., Any] | None,
        profile_path: StrPath | None,
    ) -> None:
        if not isinstance(kernel, JitFunction):
            raise type_error(f"autotune goes above @jit, but it was given {kernel!r}")
        self.__name__, self.__doc__ = kernel.__name__, kernel.__doc__
        self._kernel, self._before_launch, self._profiler = kernel, before_launch, profiling.Profiler(profile_path)
        self.configs = [self._checked(config) for config in configs]
        self.results: list[TuningResult] = []  # fastest first
        self._pinned: Config | None = None

    def _checked(self, config: Config) -> Config:
        if not isinstance(config, Mapping):
            raise type_error(f"a config is a mapping, such as {{'tile': 128}}, not {config!r}")
        parameters = self._kernel._signature.parameters
        for name in config:
            if not (is_constant(parameters[name]) if name in parameters else name in JIT_OPTIONS):
                raise value_error(
                    f"a config sets ConstExpr parameters of {self.__name__} and options of jit, and `{name}` is neither"
                )
        return dict(config)

    @property
    def best_result(self) -> TuningResult:
        """The fastest of `results`."""
        if not self.results:
            raise refused(f"{self.__name__} has not been tuned. Launch it first, with no config pinned")
        return self.results[0]

    def pin_config(self, config: Config, prune: bool = False) -> None:
        """Makes later launches use `config`. `prune` also forgets the other configs and their results."""
        self._pinned = self._checked(config)
        if prune:
            self.configs, self.results = [self._pinned], [found for found in self.results if found.config == config]

    def __getitem__(self, launch: Any) -> Callable[..., Result]:
        return functools.partial(self._launch, block_count(self.__name__, launch))

    def _launch(self, blocks: int | None, /, *args: Any, **keywords: Any) -> Result:
        given = {*keywords, *list(self._kernel._signature.parameters)[: len(args)]}
        if both := sorted(given.intersection(name for config in self.configs for name in config)):
            raise type_error(f"`{both[0]}` is set by autotune. Leave it out of the launch, or use pin_config")
        if self._pinned is None and not self.results:
            self._tune(blocks, args, keywords)
        return self._kernel._launch(blocks, *args, **keywords, **self._chosen)

    @property
    def _chosen(self) -> Config:
        return self.best_result.config if self._pinned is None else self._pinned

    def _tune(self, blocks: int | None, args: Sequence[Any], keywords: dict[str, Any]) -> None:
        """A prediction is the same each time, so each config runs once, for its time alone."""
        results, overflows = [], []
        for config in self.configs:
            if self._before_launch:
                self._before_launch(*[config] * bool(inspect.signature(self._before_launch).parameters))
            bound, kwargs, device, options = self._kernel._bind(blocks, {**keywords, **config})
            options = replace(options, mode="timing" if options.mode == "full" else options.mode, strict=False)
            try:
                with warnings.catch_warnings(action="ignore", category=KernelWarning):
                    result = launch(bound, args, kwargs, device, options)
                found = result.diagnostics
            except KernelError as error:
                if (found := error.diagnostics)[0].code != "capacity":
                    raise
            if too_much := [diagnostic for diagnostic in found if diagnostic.code == "capacity"]:
                overflows.append(f"\n  {config}: {too_much[0].message.partition('. ')[0]}")
                continue
            with self._profiler.profile(cleanup=False):
                profiling.record(self.__name__, result)
            results.append(TuningResult(config, result.time_us, self._profiler.last_result.run_id))
        if not results:
            message = f"every config of {self.__name__} overflows a memory. Add one with smaller tiles"
            raise refused(message + "".join(overflows), code="capacity")
        self.results = sorted(results, key=lambda found: found.task_time)

    def _defaults(self) -> tuple[str, int | None]:
        return self._kernel._defaults()

    def _record(self, device: Device, cores: int, args: Sequence[Any], kwargs: Mapping[str, Any]) -> ProgramRecording:
        bound, named, *_ = self._kernel._bind(None, {**kwargs, **self._chosen})
        return bound._record(device, cores, args, named)


def autotune(
    *configs: Config,
    runs: int = 4,
    warmups: int = 1,
    before_launch: Callable[..., Any] | None = None,
    profile_path: StrPath | None = None,
) -> Callable[[JitFunction], Autotuner]:
    """Goes above `@jit`. The first launch times each config, and it and all later ones use the fastest.

    A config maps `ConstExpr` parameters and options of `jit` to values. One that overflows a memory is passed over.

    runs, warmups: accepted; a prediction has no noise.
    before_launch: called before each config is timed, with the config if it takes an argument.
    profile_path: a folder that gets each config's profile.
    """
    if not configs:
        raise value_error("autotune needs at least one config, such as {'tile': 128}")
    if not isinstance(configs[0], Mapping):  # as when it is used bare
        raise type_error(f"autotune takes configs, such as {{'tile': 128}}, one in each argument, not {configs[0]!r}")
    return lambda kernel: Autotuner(kernel, configs, before_launch, profile_path)
