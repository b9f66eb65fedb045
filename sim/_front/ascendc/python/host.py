"""Gives a preprocessed kernel file a `main`.

C++ cannot list a struct's fields, but it can say whether a struct has a field of some name. So the text only has to
suggest names, and the compiler works out the types and offsets.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...._diagnostics import Location, UsageError, unknown_name
from ..rewrite import LINE_MARKER, one_line, outermost
from ..sources import RUNTIME, is_users
from .project import Project

_HOST = Path(__file__).with_name("host.cpp")
_HEAD = re.compile(r"\b(?:(?P<space>namespace)|struct|class|union)\b(?P<rest>[^;{}]*)\{")
_ALIAS = re.compile(r"\busing\s+(\w+)\s*=([^;]*);|\btypedef\b([^;{]*)\b(\w+)\s*;")
_KERNEL = re.compile(r"\b__global__\b[^;{]*?\bvoid\b[^;{]*?\b(?!__)(\w+)\s*\(([^;{]*)\{")
_KEYWORDS = {"const", "default", "delete", "false", "noexcept", "nullptr", "operator", "override", "this", "true"}
_KEYWORDS |= {"class", "enum", "final", "struct", "union", "void", "int", "long", "short", "char", "float", "bool"}


class _Struct(NamedTuple):
    names: set[str]  # with those that a typedef gives it
    text: str  # its bases and declarations, without any body
    path: str | None  # its name from outside all namespaces; None for a template or a member
    is_users: bool


def with_host(text: str, project: Project) -> str:
    kernels = {found[1]: found for found in _KERNEL.finditer(text)}
    name = re.split(r"\s*<", project.name)[0].rpartition("::")[2]
    if not kernels:
        raise UsageError(f"{project.source} defines no __global__ function")
    if name not in kernels:
        raise unknown_name(f"kernel in {project.source.name}", name, kernels)
    location = _location(text, kernels[name].start(1))
    text = project.completed(text)
    structs = list(_structs(text))
    taken = " ".join(re.findall(r"::ascendsim::tiling_at<([^;]*)>\(", text))
    # Without the macros, a kernel casts the pointer or copies from it, and only the struct's name gives it away.
    guessed = [s.path for s in structs if not taken and s.is_users and s.path and "tiling" in s.path.lower()]
    fields = _field_names(" ".join([project.name, kernels[name][2], taken, *guessed]), structs, text)
    lines = [f'\n# 1 "{RUNTIME / _HOST.name}"', _HOST.read_text(), "namespace ascendsim {"]
    lines += [
        f"template <class T> IfField<decltype(&T::{field})> member(Name<{i}>, std::string& text, const T& object, int)"
        f' {{ field(text, "{field}", object, object.{field}); }}'
        for i, field in enumerate(fields)
    ]
    calls = "".join(f"member(Name<{i}>(), text, object, 0);" for i in range(len(fields)))
    lists = "".join(f"ascendsim::list_tiling<{path}>();" for path in guessed)
    lines += [
        f"template <class T> void members(std::string& text, const T& object) {{ {calls} }} }}",
        f'# {location.line} "{location.file}"',
        f"int main(int count, char** words) {{ {lists} "
        f"return ascendsim::host(&{project.name}, ascendsim::At(), count, words); }}\n",
    ]
    return text + "\n".join(lines)


def _location(text: str, position: int) -> Location:
    *_, marker = LINE_MARKER.finditer(text, 0, position)
    return Location(marker[2], int(marker[1]) + text.count("\n", marker.end(), position))


def _structs(text: str) -> Iterator[_Struct]:
    """Those of the user's files, and those of ours that are tiling data."""
    _, *parts = LINE_MARKER.split(text)
    files = list(zip(parts[1::3], parts[2::3], strict=True))
    yield from _defined_in("".join(part for file, part in files if is_users(file)), "::", True)
    for file, part in files:
        for found in re.finditer(r"\bstruct \w*Tiling\w* \{", "" if is_users(file) else part):
            end = next(outermost(part, found.end() - 1), ("", 0, 0))[2]
            yield from _defined_in(part[found.start() : end], None, False)


def _defined_in(text: str, scope: str | None, is_users: bool) -> Iterator[_Struct]:
    position = 0
    while found := _HEAD.search(text, position):
        _, opened, position = next(outermost(text, found.end() - 1), ("", 0, len(text)))
        body, head = text[opened + 1 : position - 1], re.sub(r"\b(?:alignas|__attribute__)\s*\(.*\)", "", found["rest"])
        if found["space"]:
            yield from _defined_in(body, scope and f"{scope}{head.strip()}::".replace("::::", "::"), is_users)
            continue
        yield from _defined_in(body, None, is_users)
        own = re.search(r"(?:^|\b(?:struct|class))\s*(\w+)\s*(?:final\s*)?(?::[^:].*)?$", head, re.S)
        after = re.match(r"\s*(\w+)\s*;", text[position : position + 200])
        names = [each[1] for each in (own, after) if each]
        start = max(text.rfind(mark, 0, found.start()) for mark in ";{}") + 1
        is_plain = scope and names and not re.search(r"\b(?:template|enum)\b", text[start:opened])
        while (flatter := re.sub(r"\{[^{}]*\}|\([^()]*\)", lambda x: ";" if x[0][0] == "{" else "@", body)) != body:
            body = flatter
        yield _Struct(set(names), one_line(head + "@" + body), f"{scope}{names[0]}" if is_plain else None, is_users)


def _field_names(types: str, structs: list[_Struct], text: str) -> list[str]:
    """What may be a field of these types, at any depth. A name too many does no harm."""
    meanings = [(struct.names, struct.text) for struct in structs]
    meanings += [({new or last}, old or first) for new, old, first, last in _ALIAS.findall(text)]
    words: set[str] = set()
    fresh = set(re.findall(r"\w+", types))
    while fresh:
        words |= fresh
        fresh = {word for names, means in meanings if names & fresh for word in re.findall(r"\w+", means)} - words
    declared = (re.findall(r"\b([A-Za-z_]\w*)\s*[;,=[]", struct.text) for struct in structs if struct.names & words)
    return sorted({name for names in declared for name in names} - _KEYWORDS)
