"""A kernel's parameters, as its own build reports them, and the binding of a launch's arguments to them."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...._device import Device
from ...._diagnostics import UsageError, unknown_name
from ...._result.tensors import is_tensor
from ..build import Built
from ..child import parse, started
from .values import Layout, as_dict, fields_of, is_struct, packed


class Parameter(NamedTuple):
    name: str
    layout: Layout
    structs: list[Layout]  # what a dict may stand for

    def struct_for(self, given: Mapping[str, Any]) -> Layout:
        """A kernel may have one for each tiling key."""
        if not self.structs:
            kind = "a scalar" if self.layout["type"] != "pointer" else "a pointer, and the kernel has no tiling struct"
            raise UsageError(f"`{self.name}` cannot take a dict: it is {kind}")
        return max(
            self.structs,
            key=lambda each: (len(fields_of(each).keys() & given), -len(fields_of(each).keys() ^ given)),
        )

    def value(self, given: Any) -> Any:
        """Bytes if it goes by value. For a pointer, a tensor or None."""
        if self.layout.get("type") != "pointer":
            return packed(given, self.layout, self.name)
        if is_struct(given):
            given = packed(given, self.struct_for(as_dict(given, self.name)), self.name)
        if isinstance(given, bytes | bytearray):
            return np.frombuffer(given, np.uint8)
        if given is not None and not is_tensor(given):
            raise UsageError(
                f"`{self.name}` is a pointer, so it takes an array, a Placeholder, a dict of tiling data or None, "
                f"not {type(given).__name__}"
            )
        return given


class Signature(NamedTuple):
    name: str
    parameters: list[Parameter]
    has_cube: bool

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """A keyword names a parameter, or else a field of a dict among the arguments."""
        names = [parameter.name for parameter in self.parameters]
        given = dict(zip(names, args, strict=False)) | {key: keywords[key] for key in names if key in keywords}
        if len(args) > len(names) or len(given) < len(names):
            missing = (
                f". `{next(name for name in names if name not in given)}` is missing" if len(given) < len(names) else ""
            )
            raise UsageError(f"{self.name} takes {len(names)} arguments ({', '.join(names)}), not {len(args)}{missing}")
        owners: dict[str, str] = {}
        for parameter in self.parameters:
            if is_struct(value := given[parameter.name]):
                given[parameter.name] = as_dict(value, parameter.name)
                struct = parameter.struct_for({**given[parameter.name], **keywords})
                owners |= dict.fromkeys(fields_of(struct), parameter.name)
        for key in (key for key in keywords if key not in names):
            if key not in owners:
                raise unknown_name(f"parameter or field of {self.name}", key, [*names, *owners])
            given[owners[key]][key] = keywords[key]
        return [parameter.value(given[parameter.name]) for parameter in self.parameters]


_known: dict[Built, Signature] = {}


def signature_of(built: Built, device: Device) -> Signature:
    if built not in _known:
        with tempfile.TemporaryFile() as printed:
            with started(built, [], device, printed.fileno()) as child:
                request = next(child.launches())
            printed.seek(0)
            layouts, tilings = (each[:-1] for each in parse(printed.read().splitlines()[-1]))
        names = [name.rstrip("!.") for name, _ in request.parameters]
        if len(names) != len(layouts):  # some have no name
            names = [f"argument {i + 1}" for i in range(len(layouts))]
        parameters = [
            Parameter(name, layout, _structs(layout, target, tilings))
            for name, (layout, target) in zip(names, layouts, strict=True)
        ]
        _known[built] = Signature(request.name, parameters, bool(request.cubes))
    return _known[built]


def _structs(layout: Layout, target: Layout | None, tilings: list[Layout]) -> list[Layout]:
    if layout.get("type") == "pointer":
        return [target] if target else tilings
    return [layout] * ("fields" in layout)
