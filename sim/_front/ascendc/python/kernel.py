"""`load`, and the kernel that it gives."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from ...._device import Device
from ...._diagnostics import KernelError, UsageError
from ...._files import StrPath, note_source
from ...._isa.advice import worded
from ...._isa.placeholder import Placeholder, as_dtype
from ...._launch.options import Options
from ...._launch.staged import Stage, Staged
from ...._result.tensors import describe
from ..build import Built, build
from ..child import started
from ..wording import WORDING
from ..workload import Recorded
from .host import with_host
from .launch import PythonLaunch
from .project import Project
from .signature import signature_of


@dataclass(frozen=True, repr=False)
class Kernel(Staged):
    """A `__global__` function of an Ascend C file, for `simulate`, `compare` and `sweep`. `load` makes it."""

    _project: Project
    _defines: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Ascend C kernel {self._project.name} of {self._project.source}>"

    def _defaults(self) -> tuple[str, int | None]:
        return "a2", None

    def _built(self, device: Device) -> Built:
        project = self._project
        defines = ["ASC_FROM_PYTHON", f"TILING_KEY_VAR={project.tiling_key}ULL", "main=users_main", *self._defines]
        try:
            return build(project.source, device, defines, project.include, partial(with_host, project=project))
        except (KernelError, UsageError):
            note_source(None)  # the mend may be a file that does not exist yet
            raise

    @contextmanager
    def _stage(
        self, device: Device, options: Options, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Iterator[Stage]:
        built = self._built(device)
        signature = signature_of(built, device)
        values = signature.bind(args, kwargs)
        words = [_word(value, each.name) for value, each in zip(values, signature.parameters, strict=True)]
        tensors = [value for value in values if not isinstance(value, bytes | None)]
        blocks = options.cores or device.cube_cores * (1 if signature.has_cube else 2)
        with started(built, [str(blocks), *words], device) as child, worded(WORDING):
            if (request := next(child.launches(), None)) is None:
                raise UsageError(f"the tensors do not fit the {device.gm.hbm_bytes:,} bytes of {device.name}'s memory")
            with closing(PythonLaunch(child, request, device, tensors, options.mode == "full")) as launch:
                if launch.is_whole and not launch.translator.uses and not launch.translator.diagnostics:
                    self._project.check_key()
                try:
                    yield Stage(Recorded(launch), launch.tensors, replace(options, cores=launch.cores))
                except KernelError as error:
                    if launch.is_whole or not any(found.code == "unsupported" for found in error.diagnostics):
                        raise
                    raise KernelError(dict.fromkeys([*error.diagnostics, *launch.other_refusals()])) from None


def _word(value: Any, name: str) -> str:
    """An argument as host.cpp takes it."""
    if isinstance(value, bytes | None):
        return "null" if value is None else value.hex()
    spec = describe(value, f"`{name}`")
    return f"{as_dtype(spec.dtype).bytes_of(spec.size)}{'?' * isinstance(value, Placeholder)}"


def load(
    file: StrPath,
    name: str,
    defines: Mapping[str, Any] | None = None,
    include: Iterable[StrPath] | StrPath = (),
    tiling_key: int | None = None,
) -> Kernel:
    """The kernel `name` of an Ascend C file. Each launch builds it for its chip, from the files as they are then.

    name: that of a `__global__` function. A template takes its arguments, as in "add<float, 8>".
    defines: macros, such as {"DTYPE_X": "half"}. None as a value only defines the name.
    include: folders to search for headers, and for the host header that defines the tiling struct.
    tiling_key: the key for which `TILING_KEY_IS` holds; by default 0.

    `simulate` takes the arguments in the kernel's order: an array for a pointer, a number for a scalar, and a dict
    for a struct or for tiling data. `cores` is the number of blocks. `outputs` are the arrays that the kernel wrote.
    """
    source = Path(os.path.expanduser(file)).absolute()
    if not source.is_file():
        raise UsageError(f"{file} {'is not a file' if source.exists() else 'does not exist'}")
    if not isinstance(name, str):
        raise UsageError(f"name is that of a __global__ function in {source.name}, not {name!r}")
    if not isinstance(defines, Mapping | None):
        raise UsageError(f'defines is a dict, such as {{"DTYPE_X": "half"}}, not {defines!r}')
    if tiling_key is not None and not (isinstance(tiling_key, Integral) and 0 <= int(tiling_key) < 1 << 64):
        raise UsageError(f"tiling_key must be a whole number of at least 0, not {tiling_key!r}")
    folders = [include] if isinstance(include, str | os.PathLike) else list(include or ())
    project = Project(source, name.strip(), tuple(_folder(each, source) for each in folders), int(tiling_key or 0))
    return Kernel(project, tuple(_define(*item) for item in (defines or {}).items()))


def _folder(folder: StrPath, source: Path) -> Path:
    for path in (Path(os.path.expanduser(folder)).absolute(), source.parent / folder):
        if path.is_dir():
            return path
    raise UsageError(f"include names {folder}, which is not a folder, here or beside {source.name}")


def _define(name: str, value: Any) -> str:
    return name if value is None else f"{name}={int(value) if isinstance(value, bool) else value}"
