"""From a source file to a program: preprocess, rewrite, compile, and link with the runtime."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..._device import Device
from ..._diagnostics import UsageError
from ..._files import read_text
from .compile_errors import explain
from .rewrite import plain_cpp
from .sources import HEADERS, RUNTIME, users_texts
from .toolchain import Compiler, CompilerFailed, cached, find_compiler

_CORE, _LIBRARY = HEADERS / "ascendsim" / "core", HEADERS / "ascendsim" / "library"
# The vendor's other names for parts of kernel_operator.h. The last are for its debugger, which programs name as well.
_ALIASES = """acl/acl.h acl/acl_base.h acl/acl_prof.h acl/acl_rt.h basic_api/kernel_basic_intf.h
    basic_api/kernel_operator_block_sync_intf.h kernel_basic_intf.h kernel_operator_list_tensor_intf.h
    kernel_tensor.h kernel_tpipe.h kernel_common.h platform/platform_ascendc.h tiling/platform/platform_ascendc.h
    utils/debug/asc_assert.h utils/debug/asc_dump.h utils/debug/asc_printf.h register/tilingdata_base.h
    cpu_debug_launch.h tikicpulib.h"""
# Programs narrow in braces and pun through pointers.
_FLAGS = (
    "-std=gnu++17",
    "-O0",
    "-fPIC",
    "-w",
    "-Wno-narrowing",
    "-fno-strict-aliasing",
    "-fwrapv",
)
_GCC_FLAGS = ("-fpermissive", "-fdiagnostics-plain-output", "-fmax-errors=50", "-pipe", "-g1", "-fno-working-directory")
_CLANG_FLAGS = (
    "-fno-caret-diagnostics",
    "-ferror-limit=50",
    "-fno-sanitize=undefined",
    "-gline-tables-only",
    "-gdwarf-4",
)
_KERNEL = re.compile(r"\b__global__\b[^;{}]*?\bvoid\s+(\w+)\s*\(")
_BY_SIDE = re.compile(r"\b(?:g_coreType|__DAV_(?:C\d+_)?(?:CUBE|VEC)__)\b")


class Dialect(NamedTuple):
    """What Ascend C is on one architecture."""

    npu_arch: int
    core: int
    has_mutexes: bool


_DIALECTS = {"a2": Dialect(2201, 220, False), "351x": Dialect(3510, 310, True)}


def dialect_of(device: Device) -> Dialect:
    if device.arch not in _DIALECTS:
        raise UsageError(
            f"Ascend C is built for {' or '.join(_DIALECTS)}, but the arch of {device.name} is {device.arch}"
        )
    return _DIALECTS[device.arch]


class Built(NamedTuple):
    program: Path
    cube_side: Path | None  # a library, for a file that the two sides read differently


def build(
    source: Path,
    device: Device,
    defines: Sequence[str] = (),
    include: Sequence[Path] = (),
    amend: Callable[[str], str] = str,
    others: Sequence[Path] = (),
) -> Built:
    """Raises `KernelError` for the compiler's errors. `amend` may change the preprocessed text of `source`."""
    for file in (source, *others):
        if not file.is_file():
            raise UsageError(f"{file} {'is not a file' if file.exists() else 'does not exist'}")
        if b"\0" in file.read_bytes()[:100]:
            raise UsageError(f"{file} is UTF-16 or not text, and no C++ compiler reads that. Save it as UTF-8")
    if absent := [folder for folder in include if not folder.is_dir()]:
        raise UsageError(f"-I names {absent[0]}, which is not a folder")
    if bad := [define for define in defines if not re.match(r"[A-Za-z_]\w*($|[=(])", define)]:
        raise UsageError(f"-D takes NAME or NAME=VALUE, not {bad[0]!r}")
    compiler, dialect = find_compiler(), dialect_of(device)
    flags = (*_FLAGS, *(_GCC_FLAGS if compiler.is_gcc else _CLANG_FLAGS))
    try:
        parts = sorted([*RUNTIME.iterdir(), *_CORE.iterdir()])
        common = cached([compiler, flags, _ALIASES, *map(Path.read_bytes, parts)], partial(_common, compiler, flags))
        macros = [f"__NPU_ARCH__={dialect.npu_arch}", f"__CCE_AICORE__={dialect.core}", f"__DAV_C{dialect.core}__"]
        options = [*flags, *(f"-D{macro}" for macro in (*macros, *defines))]
        options += [f"-I{folder}" for folder in (HEADERS, common / "include", *_launchers(others), *include)]
        options += ["-include", str(common / "standard.h"), "-include", str(HEADERS / "ascendsim" / "language.h")]

        def preprocessed(file: Path, side: str, *more: str) -> str:
            macros = [f"-D__DAV_{side}__", f"-D__DAV_C{dialect.core}_{side}__"] if side else []
            macros += [*more, *["-fpch-preprocess"] * compiler.is_gcc]
            text = compiler.run(*options, *macros, "-E", "-xc++", file)
            return amend(text) if file is source else text

        def compiled(file: Path, side: str, text: str, *linking: str | Path) -> Path:
            def attempt(folder: Path, text: str, *more: str) -> None:
                plain = folder / ("program.ii" if compiler.is_gcc else "program.cpp")  # zig knows no .ii
                plain.write_text(plain_cpp(text), "utf-8", "surrogateescape")
                here = f"-fdebug-prefix-map={os.getcwd()}=."
                compiler.run(*flags, *more, here, plain, *linking, "-o", folder / "program")
                plain.unlink()

            def make(folder: Path) -> None:
                try:
                    attempt(folder, text, "-Wfatal-errors")
                except CompilerFailed:  # see library.h
                    attempt(folder, preprocessed(file, side, "-DASC_WITH_LIBRARY"))

            unseen = [Path(__file__).with_name("rewrite.py"), *sorted(_LIBRARY.iterdir())]
            return cached([common, text, linking, *map(Path.read_bytes, unseen)], make) / "program"

        texts: dict[Path, str] = {}
        read: dict[Path, str] = {}
        for file in (source, *others):
            if file.resolve() not in read:  # or an earlier one has included it
                texts[file] = preprocessed(file, "")
                read |= users_texts(texts[file])

        def linked(side: str, *linking: str | Path) -> Path:
            own = {file: preprocessed(file, side) for file in texts} if side else texts
            objects = [compiled(file, side, text, "-c") for file, text in own.items() if file is not source]
            return compiled(source, side, own[source], *objects, *linking)

        runtime = common / "runtime.o", "-ldl", "-pthread"
        if not any(map(_BY_SIDE.search, read.values())):
            return Built(linked("", *runtime), None)
        library = linked("CUBE", "-shared", "-Wl,-Bsymbolic")
        return Built(linked("VEC", *runtime, "-rdynamic"), library)
    except CompilerFailed as failure:
        raise explain(str(failure), source) from None


def _launchers(files: Sequence[Path]) -> list[Path]:
    """A folder of aclrtlaunch_NAME.h, which the vendor's build makes for each kernel. Ours include its file."""
    headers = {
        f"aclrtlaunch_{name}.h": f'#ifndef ASC_FILE_{i}\n#define ASC_FILE_{i}\n#include "{file.resolve()}"\n#endif\n'
        for i, file in enumerate(files)
        for name in _KERNEL.findall(read_text(file))
    }

    def make(folder: Path) -> None:
        (folder / "include").mkdir()
        for name, text in headers.items():
            (folder / "include" / name).write_bytes(os.fsencode(text))

    return [cached([headers], make) / "include"] if headers else []


def _common(compiler: Compiler, flags: Sequence[str], folder: Path) -> None:
    """What all programs share: the runtime, the standard headers, and the other names of ours."""
    print("ascendsim: preparing the C++ compiler. This is done once, and with ziglang takes minutes", file=sys.stderr)
    for alias in (folder / "include" / name for name in _ALIASES.split()):
        alias.parent.mkdir(parents=True, exist_ok=True)
        alias.write_text('#include "kernel_operator.h"\n')
    (folder / "standard.h").write_bytes((_CORE / "standard.h").read_bytes())
    if compiler.is_gcc:
        compiler.run(*flags, "-xc++-header", folder / "standard.h", "-o", folder / "standard.h.gch")
    whole = folder / "runtime.cpp"
    whole.write_text("".join(f'#include "{part.name}"\n' for part in sorted(RUNTIME.glob("*.cpp"))))
    compiler.run(*flags, "-O1", "-g0", f"-I{HEADERS}", f"-I{RUNTIME}", "-c", whole, "-o", folder / "runtime.o")
