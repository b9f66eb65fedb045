"""The compiler's errors as diagnostics, at the user's lines and without the insides of our headers."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..._diagnostics import Diagnostic, Findings, KernelError, Location, Severity
from .sources import is_users

_PLACED = re.compile(
    r"(?P<file>.+?):(?P<line>\d+):(?:\d+:)? +(?:(?:fatal )?(?P<kind>error|note|warning): )?(?P<text>.*)"
)
_UNKNOWN = re.compile(
    r"'(?:\w+::)*(\w+)' (?:is not a member of|was not declared|has not been declared"
    r"|in namespace '[\w:]+' does not name"
    r"|does not name a|is not a namespace-name)|no (?:member|template|type) named '(\w+)'|has no member named '(\w+)'"
    r"|undeclared identifier '(\w+)'|unknown type name '(\w+)'|no arguments to '(\w+)'"
)
# What only follows from an unknown name.
_FOLLOWS = re.compile(r"^expected|^template argument \d+ is invalid|which is of non-class type 'int'")
_MISSING_FILE = re.compile(r"(\S+): No such file|'(\S+)' file not found")
_UNLINKED = re.compile(r"undefined (?:reference to `|symbol: )([^'\n]+)")
_TWICE = re.compile(r"(?:multiple definition of `|duplicate symbol: )([^'\n]+)")
# By a name or a header that belongs to each.
_LEFT_OUT = {
    r"[Ss]imt\w*|simt_api/.*|__simt\w+|threadIdx|blockDim|dim3|__launch_bounds__": "SIMT",
    r"asc_dump_reg": "the dumps of registers",
    r"c_api/.*|asc_(?!vf_call)\w+": "the pointer-style C API",
    r"Te|tensor_api/.*": "the tensor API",
    r"Hccl\w*|hccl/.*": "collectives",
    r"Impl|\w*MatmulPolicy": "Matmul's policies",
    r"SparseMatmul\w*|SetSparse\w*": "Matmul on sparse operands",
    r"MatmulTypeWithScale|MmadMx|LoadData\w*MxParams|Set(TensorScale[AB]|Scale[AB]Type)": "the MX formats",
    r"acl/acl_rt_compile.h|aclrtc\w+": "compilation at run time",
    r"torch(_npu)?/.*|pybind11/.*|graph/.*|register/.*": "frameworks",
}
_MOST_SHOWN = 20
_WITH = "If another source file has it, add that with --with"
_COVERED = "docs/ascend-c.md lists what it has"


def explain(output: str, source: Path) -> KernelError:
    findings, names = Findings(), set[str]()
    errors = list(_errors(output))
    unknown = any(_UNKNOWN.search(text) for text, _ in errors)
    for text, places in errors:
        if found := _UNKNOWN.search(text) or _MISSING_FILE.search(text):
            name = next(filter(None, found.groups()))
            if name not in names:
                findings.report(*_unknown(name, text, found.re is _MISSING_FILE), *places)
            names.add(name)
        elif not (unknown and _FOLLOWS.search(text)):
            findings.report("compile", "error", _plain(text), *places)
    for name in dict.fromkeys(_UNLINKED.findall(output)):
        alone = "A program starts there; launch a kernel alone from Python, with ascendc.load. " * (name == "main")
        findings.report("compile", "error", f"{source} does not define `{name}`. {alone}{_WITH}")
    for name in dict.fromkeys(_TWICE.findall(output)):
        findings.report("compile", "error", f"two source files define `{name}`. Leave one out, or make it inline")
    return KernelError(findings.collect()[:_MOST_SHOWN] or [Diagnostic("compile", "error", output.strip()[-2000:])])


def _errors(output: str) -> Iterator[tuple[str, list[Location]]]:
    """An error inside a header of ours goes to the line that used it. gcc names that before it, and clang after."""
    lines = [found for found in map(_PLACED.fullmatch, output.splitlines()) if found]
    places = [Location(line["file"], int(line["line"])) if is_users(line["file"]) else None for line in lines]
    for i, line in enumerate(lines):
        if line["kind"] == "error":
            after = (j for j in range(i + 1, len(lines)) if "requested here" in lines[j]["text"])
            before = (j for j in range(i - 1, -1, -1) if not lines[j]["kind"])
            earliest = next((j + 1 for j in range(i - 1, -1, -1) if lines[j]["kind"]), 0)
            near = (places[j] for j in (i, *range(earliest, i), *after, *before))
            yield line["text"], [place for place in [next(filter(None, near), None)] if place]


def _unknown(name: str, text: str, is_file: bool) -> tuple[str, Severity, str]:
    if part := next((part for pattern, part in _LEFT_OUT.items() if re.fullmatch(pattern, name)), None):
        return "unsupported", "error", f"`{name}` belongs to {part}, which ascendsim does not simulate"
    if is_file and name.startswith("aclrtlaunch_"):
        return "compile", "error", f"`{name}` is made from the source file of that kernel. Add the file with --with"
    if is_file:
        return "compile", "error", f"there is no header `{name}`. If it is yours, pass its folder with -I"
    guess = re.search(r"did you mean '([\w:]+)'", text)
    hint = f" Did you mean `{guess[1]}`?" if guess and "ascendsim" not in guess[1] else ""
    owner = re.search(r"'(?:const |class |struct )*AscendC(::\w+)?", text)
    if owner:
        return "unsupported", "error", f"ascendsim has no `AscendC{owner[1] or ''}::{name}`.{hint} {_COVERED}"
    return "compile", "error", f"`{name}` is not declared.{hint} If it is Ascend C's, ascendsim lacks it"


def _plain(text: str) -> str:
    text = re.sub(r" \{aka '[^']*'\}| \(aka '[^']*'\)| \[with .*\]| \[-[\w-]+\]|(?:, )?ascendsim::At\b", "", text)
    text = re.sub(r"ascendsim::([LG])<", lambda found: "LocalTensor<" if found[1] == "L" else "GlobalTensor<", text)
    return re.sub(
        r"(?:ascendsim::)?SmallFloat<(?:short unsigned int|unsigned short), 8, 7[^>]*>", "bfloat16_t", text
    ).replace("_Float16", "half")
