"""A cube that works for its vec units, as it does for `Matmul`.

A vec unit records the cube's instructions among its own, and then rings its block's bell. Here they are taken out of
its stream, and the cube gets them when it has heard the bell. So it serves requests in the order in which each pass
finds them made, and they may depend on values that the vec unit has read.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import Any

from ..._isa.flags import Flag, Scope
from ..._isa.instr import SCALARS, SIGNAL, Instr, Use
from ..._isa.machine import Pipe, Side, Unit
from ..._workload.protocol import Stream

_BELL = "Matmul's bell"
_Requests = defaultdict[Flag, deque[list[tuple[Instr, Any]]]]


def bell(block: int) -> Flag:
    label = f"a vec unit of block {block} to call Matmul or to end (to call it on the cube, define ASCENDC_CUBE_ONLY)"
    return Flag(Scope.ANY, (_BELL, block), label)


def _is_bell(flag: Flag | None) -> bool:
    return flag is not None and flag.scope is Scope.ANY and flag.key[0] is _BELL


def any_rings(uses: Iterable[Use]) -> bool:
    return any(_is_bell(use.args.get("flag")) for use in uses)


def served(streams: Mapping[Unit, Stream], vecs: int) -> dict[Unit, Stream]:
    requests: _Requests = defaultdict(deque)
    return {
        unit: _server(stream, requests, vecs) if unit.side is Side.CUBE else _client(stream, requests)
        for unit, stream in streams.items()
    }


def _client(stream: Stream, requests: _Requests) -> Stream:
    request = []
    for item in stream:
        instr = item[0]
        if instr.kind < SCALARS and instr.source.side is Side.CUBE:
            request.append(item)
            continue
        if instr.flag and _is_bell(instr.flag):
            requests[instr.flag].append(request)
            request = []
        yield item


def _server(stream: Stream, requests: _Requests, vecs: int) -> Stream:
    """The wait for the bell holds S, so nothing more is asked of this stream until there is a request."""
    preset: set[Flag] = set()

    def is_needed(instr: Instr) -> bool:
        """Each vec unit has S set a buffer's flag before its own first use, and only one of them may."""
        if instr.kind != SIGNAL or instr.pipe is not Pipe.S or not instr.flag:
            return True
        known = instr.flag in preset
        preset.add(instr.flag)
        return not known

    for item in stream:
        if not (flag := item[0].flag) or not _is_bell(flag):
            yield item
            continue
        for _ in range(vecs):
            yield item
            while request := requests[flag].popleft():
                yield from (each for each in request if is_needed(each[0]))
                yield item
