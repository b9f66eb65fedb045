"""From a unit's records to its track. A record that was seen before, in the same state, costs one look-up."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ..._device import Device
from ..._diagnostics import Diagnostic, KernelError, Location
from ..._isa.instr import Use
from ..._isa.machine import DTYPES, Side
from ..._workload.tape import Track
from . import api as api  # which fills MEANINGS
from .calls import MEANINGS, Call, Emitted, Fields, Scalar, Setting, Tensor
from .child import Batch, parse
from .memories import Memories

# From an execution's GM offset and the bits of its scalar.
_Payload = Callable[[int, int], Any]
_INTEGER, _FLOAT = struct.Struct("q"), struct.Struct("d")


class State(dict[bytes, "_Translation"]):
    """A side with its settings, and what each record means there."""

    def __init__(self, translator: "Translator", side: Side, settings: dict[Setting[Any], Any]) -> None:
        self._translator = translator
        self.side = side
        self.settings = settings

    def __missing__(self, record: bytes) -> "_Translation":
        translation = self[record] = self._translator.translate(record, self)
        return translation


class _Translation(NamedTuple):
    steps: list[tuple[int, _Payload | None]]  # each with a place in `uses`
    after: State


class _BadTensor(NamedTuple):
    code: str
    message: str


_NO_MEMORY = _BadTensor(
    "operand", "a LocalTensor here was never given memory. Call InitBuffer, and get it from AllocTensor, DeQue or Get"
)
_NULL = _BadTensor("operand", "a GlobalTensor here points nowhere. Call SetGlobalBuffer with a device pointer first")
_OUTSIDE = _BadTensor(
    "out-of-bounds",
    "a GlobalTensor here points outside all device memory. Check its offset, and that the pointer comes from "
    "aclrtMalloc and has not been freed",
)


class Translator:
    """One for a launch. A call that fails adds nothing to its track, and an error to `diagnostics`."""

    def __init__(self, device: Device, memories: Memories) -> None:
        self.uses: list[Use] = []
        self.diagnostics: list[Diagnostic] = []
        self._device = device
        self._memories = memories
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._memo: dict[Any, Any] = {}
        self._states: dict[object, State] = {}

    def state(self, side: Side, settings: dict[Setting[Any], Any]) -> State:
        return self._states.setdefault((side, frozenset(settings.items())), State(self, side, settings))

    def extend(self, track: Track, state: State, batch: Batch) -> State:
        records, add_number, add_payload = batch.records, track.numbers.append, track.payloads.append
        for record, offset, bits in struct.iter_unpack("3q", batch.executions):
            steps, state = state[records[record]]
            for number, payload in steps:
                add_number(number)
                add_payload(payload(offset, bits) if payload else ())
        return state

    def translate(self, record: bytes, state: State) -> _Translation:
        bad: list[_BadTensor] = []
        at, name, *arguments = parse(record, object_hook=lambda tagged: self._decode(tagged, bad))
        function, side = MEANINGS[name]
        call = Call(name.partition("/")[0], Location(*at), state.side, self._device, state.settings, self._memo)
        try:
            if side in (state.side, Side.BOTH):
                if bad:
                    call.fail(*bad[0])
                function(call, *arguments)
        except KernelError as error:
            self.diagnostics += error.diagnostics
            return _Translation([], state)
        self.diagnostics += call.findings
        steps = [(self._number(each.use), _payload(each)) for each in call.emitted]
        return _Translation(steps, self.state(call.side, call.settings))

    def _number(self, use: Use) -> int:
        number = self._numbers.setdefault((use.source, *use.args.items()), len(self.uses))
        if number == len(self.uses):
            self.uses.append(use)
        return number

    def _decode(self, tagged: dict[str, list[Any]], bad: list[_BadTensor]) -> Any:
        match next(iter(tagged.items())):
            case "enum", [names, value]:
                return _enum_names(names).get(value, str(value))
            case "type", [name]:
                return DTYPES[name]
            case "scalar", [is_float]:
                return Scalar(bool(is_float))
            case "group", [None, *items]:
                return tuple(items)
            case "group", [names, *items]:
                return Fields(**dict(zip(map(str.strip, names.split(",")), items, strict=True)))
            case "local", [None, *_]:
                bad.append(_NO_MEMORY)
            case "local", [buffer, dtype, slot, address]:
                return Tensor(self._memories.on_chip(*buffer), DTYPES[dtype], address, slot)
            case "global", [dtype, number, offset, varies, bypass_l2]:
                if found := self._memories.in_gm(number, DTYPES[dtype]):
                    return Tensor(found, DTYPES[dtype], offset, 0, bool(varies), bool(bypass_l2))
                bad.append(_NULL if number < 0 and not offset else _OUTSIDE)
        return None


@cache
def _enum_names(declaration: str) -> dict[int, str]:
    """The first name of each value, from the text between an enum's braces."""
    values: dict[str, int] = {}
    value = -1
    for name, _, given in (item.partition("=") for item in declaration.replace(" ", "").split(",")):
        value = values[name] = values[given] if given in values else int(given, 0) if given else value + 1
    return {value: name for name, value in reversed(values.items())}


def _payload(emitted: Emitted) -> _Payload | None:
    _, gm, data = emitted
    start, varies = (gm.address, gm.varies) if gm else (0, False)
    if not data:
        return (lambda offset, _: start + offset * varies) if gm else None
    scalar = next((item for item in data if isinstance(item, Scalar)), None)

    def payload(offset: int, bits: int) -> tuple[Any, ...]:
        value = _FLOAT.unpack(_INTEGER.pack(bits))[0] if scalar and scalar.is_float else bits
        values = [value if item is scalar else item for item in data]
        return (start + offset * varies, *values) if gm else tuple(values)

    return payload
