"""What the build of an operator project adds to its kernel file: the tiling struct, and the tiling key's unit type."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...._diagnostics import UsageError
from ...._files import note_source, read_text
from ..rewrite import LINE_MARKER
from ..sources import is_users

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_STRUCT = re.compile(r"\bBEGIN_TILING_DATA_DEF\s*\(\s*(\w+)\s*\)(.*?)\bEND_TILING_DATA_DEF\b", re.S)
_FIELD = re.compile(r"\bTILING_DATA_FIELD_DEF(?:_ARR|_STRUCT)?\s*\(([^,]+),(?:([^,;]+),)?\s*(\w+)\s*\)")
_OPERATOR = re.compile(r"\bREGISTER_TILING_DATA_CLASS\s*\(\s*(\w+)\s*,\s*(\w+)")
_CONSTANT = re.compile(r"\bconst(?:expr)?\b[\w: \t]+?\b(\w+)\s*=([^;]+);|#[ \t]*define[ \t]+(\w+)[ \t]+(.+)")
_REGISTERED = re.compile(r"\busing AscRegisteredTiling\s*=\s*([^;]+);")
_KEYED_TYPE = re.compile(r"\bKERNEL_TASK_TYPE\s*\(\s*(\d+)[uUlL]*\s*,")
_DEFAULT = "AscTilingData"  # see tiling.h


class _HostStruct(NamedTuple):
    file: Path
    line: int
    fields: list[tuple[str, str, str]]  # each type, length and name
    constants: dict[str, str]  # of its file
    operators: list[str]  # that it is registered for


@dataclass(frozen=True)
class Project:
    source: Path
    name: str
    include: tuple[Path, ...]
    tiling_key: int

    def completed(self, text: str) -> str:
        """`text` is preprocessed."""
        if any(int(key) == self.tiling_key for key in _KEYED_TYPE.findall(text)):
            text = re.sub(r"(?<!void )\bKERNEL_TASK_TYPE_DEFAULT\s*\(", "(void)(", text)
            text = _KEYED_TYPE.sub(
                lambda x: "KERNEL_TASK_TYPE_DEFAULT(" if int(x[1]) == self.tiling_key else x[0], text
            )
        if registered := _REGISTERED.search(text):
            text = re.sub(rf"\b{_DEFAULT}\b", registered[1].strip(), text)
        if "::ascendsim::tiling_at<" not in text and "TilingData" not in text:
            return text
        structs = self._host_structs()
        if _DEFAULT in text:
            text = re.sub(rf"\b{_DEFAULT}\b", self._default(structs), text)
        defined = set(re.findall(r"\b(?:struct|class)\s+(\w+)\s*[:{]", text))
        used = [name for name in structs if re.search(rf"\b{name}\b", text)]
        definitions = "".join(line for name in used for line in _definition(name, structs, defined))
        # They go before the first of the user's lines that follows our headers, since a field may be of our types.
        markers = [marker for marker in LINE_MARKER.finditer(text, text.find("tiling_at(")) if is_users(marker[2])]
        return text[: markers[0].start()] + definitions + text[markers[0].start() :] if markers else text

    def check_key(self) -> None:
        """For a launch that has done nothing."""
        keys = dict.fromkeys(re.findall(r"\bTILING_KEY_IS\s*\(\s*(\w+?)[uUlL]*\s*\)", read_text(self.source)))
        if keys and str(self.tiling_key) not in keys and all(map(str.isdigit, keys)):
            raise UsageError(
                f"{self.name} does nothing for key {self.tiling_key}. Load it with tiling_key={' or '.join(keys)}"
            )

    def _host_structs(self) -> dict[str, _HostStruct]:
        """Where two files define one name, the nearer counts."""
        home = self.source.parent
        files = [file for folder in (home, *self.include) for file in sorted(folder.glob("*"))]
        files += [file for up in (home, *home.parents[:2]) for file in sorted((up / "op_host").rglob("*"))]
        structs: dict[str, _HostStruct] = {}
        for file in files:
            if file.suffix in (".h", ".hpp", ".cpp") and file.is_file() and b"TILING_DATA_DEF" in file.read_bytes():
                note_source(file)
                text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), read_text(file))
                constants = {a or c: b or d for a, b, c, d in _CONSTANT.findall(text)}
                for found in _STRUCT.finditer(text):
                    operators = [operator for operator, struct in _OPERATOR.findall(text) if struct == found[1]]
                    line = text.count("\n", 0, found.start()) + 1
                    structs.setdefault(
                        found[1], _HostStruct(file, line, _FIELD.findall(found[2]), constants, operators)
                    )
        return structs

    def _default(self, structs: dict[str, _HostStruct]) -> str:
        def like(name: str, other: str) -> bool:
            return name.replace("_", "").lower() == other.replace("_", "").lower()

        inner = {kind.strip() for struct in structs.values() for kind, _, _ in struct.fields}
        outer = {name: struct for name, struct in structs.items() if name not in inner}
        keyed = f"{self.name}_{self.tiling_key}"
        for names in (
            [name for name, struct in structs.items() if any(like(keyed, each) for each in struct.operators)],
            [name for name, struct in structs.items() if any(like(self.name, each) for each in struct.operators)],
            [name for name, struct in outer.items() if like(struct.file.stem, f"{self.source.stem}_tiling")],
            list(outer),
        ):
            if len(names) == 1:
                return names[0]
        raise UsageError(
            f"{self.source.name} calls GET_TILING_DATA, but "
            + (
                f"its struct could be any of {', '.join(outer)}. Name it with REGISTER_TILING_DEFAULT"
                if outer
                else "no header beside it, in op_host or in `include` has a BEGIN_TILING_DATA_DEF. Add the folder of "
                "the host's tiling header to `include`, or name the struct with REGISTER_TILING_DEFAULT"
            )
        )


def _definition(name: str, structs: dict[str, _HostStruct], defined: set[str]) -> Iterator[str]:
    """After those of the structs that it holds."""
    if name in defined or name not in structs:
        return
    defined.add(name)
    file, line, fields, constants, _ = structs[name]
    members = ""
    for kind, length, field in fields:
        yield from _definition(kind.strip(), structs, defined)
        for _ in constants:  # one may be made of others
            length = re.sub(r"\w+", lambda x: f"({constants[x[0]]})" if x[0] in constants else x[0], length)
        members += f" {kind} {field}{f'[{length}]' * bool(length)};"
    yield f'# {line} "{file}"\nstruct {name} {{ {" ".join(members.split())} }};\n'
