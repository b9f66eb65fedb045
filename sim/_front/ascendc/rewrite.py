"""Turns the preprocessed text of a program into plain C++. Every line keeps its number.

__global__ __vector__ void f(T* x) { BODY }   becomes   void f(T* x) { enter({"f", ...}, [x] { BODY }, x); }
f<<<blocks, 0, stream>>>(x)                   becomes   f(x), launch(At(), blocks, 0, stream)
"""

import re
from collections.abc import Iterator

from ..._diagnostics import KernelError, Location, kernel_error
from .sources import is_users

_SKIPPED = r"""^\#.*|R"(?P<end>\w*)\((?s:.*?)\)(?P=end)"|"(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])+'"""
_QUALIFIER = r"\b(?:__global__|__vector__|__cube__|__kfc_workspace__|__simd_vf__)\b|\b__mix__\s*\([^()]*\)"
_ADDITIONS = re.compile(rf"{_SKIPPED}|\boperator\s*<<|(?P<token>{_QUALIFIER}|<<<)", re.M)
_PUNCTUATION = re.compile(rf"{_SKIPPED}|(?P<token>>>>(?!>)|[][(){{}};])", re.M)
LINE_MARKER = re.compile(r'^# (\d+) "((?:\\.|[^"\\])*)".*\n', re.M)
_WORKSPACE = "__kfc_workspace__"
_REGISTER_HEADERS = re.compile(r"namespace asc_registers_begin\b.*?namespace asc_registers_end \{\}", re.S)
_REGISTER_WORDS = re.compile(r"\b(?:Reg|MicroAPI|SpecialPurposeReg|asc_vf_caller)\b")

# The cube and vec units of one block.
Units = tuple[int, int]
_TASK_TYPES = {"AIV_ONLY": (0, 1), "MIX_AIV_1_0": (0, 1), "AIC_ONLY": (1, 0)} | {
    f"MIX_AIC_1_{vecs}": (1, vecs) for vecs in range(3)
}
_CUBE_WORDS = re.compile(
    r"Position\s*::\s*(?:[AB][12]|CO1)\b|Hardware\s*::\s*L[01]|\bMmad\s*[(<]|\bMatmul(?:Impl)?\s*<"
)
_VEC_WORDS = re.compile(
    r"\b(?:VECIN|VECOUT|VECCALC|LCM)\b|Hardware\s*::\s*UB\b|\bMatmul\s*<|\b(?:TBuf|LocalMemAllocator)\s*(?:<\s*>|\s\w)"
)


def plain_cpp(text: str) -> str:
    if not _REGISTER_WORDS.search(without := _REGISTER_HEADERS.sub("", text)):
        text = without  # which builds sooner
    edits: list[tuple[int, int, str]] = []
    for found in _tokens(_ADDITIONS, text, 0):
        if found[0] == "<<<":
            edits += _launch(text, found.start())
            continue
        edits.append((*found.span(), _blank(found[0])))
        if found[0] == "__global__":
            edits += _kernel(text, found.start())
        elif found[0] == "__simd_vf__":
            bracket, opened, _ = next((part for part in outermost(text, found.end()) if part[0] in "{;"), ("", 0, 0))
            edits += [(opened + 1, opened + 1, "::ascendsim::RegisterScope asc_scope(__func__);")] * (bracket == "{")
    pieces, position = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[position:start], new]
        position = end
    return "".join(pieces) + text[position:]


def _tokens(pattern: re.Pattern[str], text: str, start: int) -> Iterator[re.Match[str]]:
    return (found for found in pattern.finditer(text, start) if found["token"])


def _blank(text: str) -> str:
    return re.sub(r"(?m)^(?!#).+", lambda line: " " * len(line[0]), text)


def one_line(text: str) -> str:
    return " ".join(LINE_MARKER.sub("", text).split())


def _error(text: str, position: int, message: str) -> KernelError:
    *_, marker = LINE_MARKER.finditer(text, 0, position)
    line = int(marker[1]) + text.count("\n", marker.end(), position)
    return kernel_error("compile", message, Location(marker[2], line))


def outermost(text: str, start: int) -> Iterator[tuple[str, int, int]]:
    """From `start` on: each pair of brackets that no other holds, and the punctuation between them."""
    depth = opened = 0
    for found in _tokens(_PUNCTUATION, text, start):
        if found[0] in "([{":
            opened = opened if depth else found.start()
            depth += 1
        elif not depth:
            yield found[0], *found.span()
        elif found[0] in ")]}" and not (depth := depth - 1):
            yield text[opened], opened, found.end()


def _launch(text: str, start: int) -> list[tuple[int, int, str]]:
    parts = outermost(text, start + 3)
    closer, close, end = next((part for part in parts if part[0] not in "([{"), ("", 0, 0))
    bracket, opened, after = next(parts, ("", 0, 0))
    if closer != ">>>" or bracket != "(" or one_line(text[end:opened]):
        raise _error(text, start, "a launch is written kernel<<<blocks, nullptr, stream>>>(arguments)")
    call = f", ::ascendsim::launch(::ascendsim::At(), {one_line(text[start + 3 : close])})"
    return [(start, end, _blank(text[start:end])), (after, after, call)]


def _kernel(text: str, start: int) -> list[tuple[int, int, str]]:
    name, parameters = "", ""
    for bracket, opened, closed in outermost(text, start):
        word = re.search(r"(\w+)\s*(?:<.*>\s*)?$", one_line(text[start:opened]))
        if bracket == "(" and word and not word[1].startswith("__"):
            name, parameters = word[1], one_line(text[opened + 1 : closed - 1])
        elif bracket == ";":
            return []
        elif bracket == "{" and name:
            break
    else:
        raise _error(text, start, "this kernel has no end. Check its brackets")
    head = text[max(text.rfind(mark, 0, start) for mark in ";}") + 1 : opened]
    cubes, vecs = _declared_units(head, text[opened:closed]) or _inferred_units(text, opened, closed)
    named = list(_parameters(parameters))
    copies = ", ".join(parameter for parameter, _ in named)
    labels = ",".join(parameter + "!" * is_workspace for parameter, is_workspace in named)
    kernel = f'{{"{name}", ::ascendsim::At(), {cubes}, {vecs}, "{labels}"}}'
    return [
        (opened + 1, opened + 1, f"::ascendsim::enter({kernel}, [{copies}]() mutable -> void {{"),
        (closed - 1, closed - 1, f"}}{', ' * bool(copies)}{copies});"),
    ]


def _parameters(text: str) -> Iterator[tuple[str, bool]]:
    """The names of those that have one, and whether each is the system's workspace."""
    while (flatter := re.sub(r"<[^<>]*>|\([^()]*\)|\[[^][]*\]|\{[^{}]*\}", " ", text)) != text:
        text = flatter
    for parameter in text.split(","):
        words = re.sub(
            rf"\w*\s*::\s*|\b(?:const|volatile|struct|typename|{_WORKSPACE}|__restrict_*|__attribute__)\b",
            "",
            parameter,
        )
        names = re.findall(r"\w+", words.partition("=")[0])
        if len(names) > 1 and names[-1] not in ("int", "long", "short", "char"):
            yield names[-1] + "..." * ("..." in parameter), _WORKSPACE in parameter


def _declared_units(head: str, body: str) -> Units | None:
    if found := re.search(r"\b__mix__\s*\(\s*(\d)\s*,\s*(\d)\s*\)", head):
        return int(found[1]), int(found[2])
    if found := re.search(r"\b__(vector|cube)__\b", head):
        return (0, 1) if found[1] == "vector" else (1, 0)
    found = re.search(r"\bKERNEL_TASK_TYPE_DEFAULT\s*\([\w:\s]*?KERNEL_TYPE_(\w+)", body)
    return _TASK_TYPES.get(found[1]) if found else None


def _inferred_units(text: str, opened: int, closed: int) -> Units:
    """The vendor's compiler goes by the calls that a kernel makes. This goes by the words that its body leads to."""
    _, *parts = LINE_MARKER.split(text)
    own = "".join(part for file, part in zip(parts[1::3], parts[2::3], strict=True) if is_users(file))
    definitions = list(_definitions(own))
    reached, fresh = "", text[opened:closed]
    while fresh:
        reached, words = reached + fresh, set(re.findall(r"\w+", fresh))
        fresh = "".join(definition for names, definition in definitions if names & words)
        definitions = [entry for entry in definitions if not entry[0] & words]
    if not _CUBE_WORDS.search(reached):
        return 0, 1
    return (1, 2) if _VEC_WORDS.search(reached) else (1, 0)


def _definitions(text: str) -> Iterator[tuple[set[str], str]]:
    """What stands outside any function or class, each with the names that it may define."""
    start = 0
    for bracket, opened, closed in outermost(text, 0):
        if bracket not in "{;":
            continue
        head = re.sub(
            r"\btemplate\s*<.*?>\s*(?=class|struct|using|inline|static|void)", "", text[start:opened], flags=re.S
        )
        if re.search(r'\bnamespace\b|\bextern\s*"C"\s*$', head) and bracket == "{":
            yield from _definitions(text[opened + 1 : closed - 1])
        else:
            named = re.search(r"\b(?:class|struct)\s+(\w+)|(\w+)\s*(?:<[^()]*>\s*)?::\s*\w+\s*\(|(\w+)\s*[(=]", head)
            yield set(named.groups("")) if named else set(), text[start:closed]
        start = closed
