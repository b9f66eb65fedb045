"""A launch whose device memory holds the caller's tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...._device import Device
from ...._diagnostics import Diagnostic, UsageError, kernel_error
from ...._isa.instr import Use
from ...._isa.machine import Space
from ...._isa.memory import Buffer, Bytes
from ...._isa.operands import operands
from ...._isa.placeholder import Placeholder, as_dtype
from ...._result.tensors import from_bytes, to_bytes
from ...._workload.facts import facts_of
from ..child import Child, Request
from ..recording import Launch


class PythonLaunch(Launch):
    """`given` has a tensor for each of the request's last allocations. Any before those is `Matmul`'s workspace."""

    def __init__(
        self, child: Child, request: Request, device: Device, given: Sequence[Any], needs_values: bool
    ) -> None:
        self._given = dict(zip(reversed(request.allocations), reversed(given), strict=False))
        self._needs_values = needs_values
        self._seen = 0  # of the uses
        self._blanks: set[Buffer] = set()
        self._written: set[Buffer] = set()
        self._blank_input: Buffer | None = None
        for allocation, tensor in self._given.items():
            if not isinstance(tensor, Placeholder) and (data := to_bytes(tensor)).size:
                child.bytes_of(allocation, data.size)[:] = data
        super().__init__(child, request, device)

    def take_tensors(self) -> None:
        memories = self.memories
        self.gm = list(memories.gm.values())
        self._shared = {}
        for buffer in self.gm:
            if (tensor := self._given.get(memories.allocations[buffer])) is None:
                continue
            memories.used[buffer] = None
            buffer.dtype, buffer.shape = as_dtype(tensor.dtype), tuple(tensor.shape)
            if not isinstance(tensor, Placeholder):
                memories.workspaces.discard(buffer)
                self._shared[buffer] = self.child.bytes_of(memories.allocations[buffer], buffer.slot_bytes)
            elif buffer in memories.workspaces:
                continue
            else:
                self._blanks.add(buffer)
            buffer.argument = len(self.tensors)
            self.tensors.append(tensor)
        for buffer in self._stored_plainly():
            assert buffer.argument is not None
            self.tensors[buffer.argument] = from_bytes(
                self._shared[buffer].copy(), buffer, self.tensors[buffer.argument]
            )
        self._follow_uses()
        self._check_types()
        for track, reads in (stretches[0] for stretches in self.stretches.values()):
            if reads:
                self.check_read(self.translator.uses[track.numbers[-1]])

    def _stored_plainly(self) -> dict[Buffer, Any]:
        """The bytes that stores through plain pointers have changed."""
        changes = {}
        for buffer, data in self._shared.items():
            assert buffer.argument is not None
            if (changed := data[: buffer.data_bytes] != to_bytes(self.tensors[buffer.argument])).any():
                changes[buffer] = changed
                self._written.add(buffer)
        return changes

    def _follow_uses(self) -> None:
        fresh, self._seen = self.translator.uses[self._seen :], len(self.translator.uses)
        self._written.update(facts_of(fresh, ()).written or () if fresh else ())
        for source, args in fresh:
            read = operands(*(arg for name, arg in args.items() if name not in source.op.targets))
            blanks = (each.buffer for each in read if each.buffer in self._blanks and each.buffer not in self._written)
            self._blank_input = self._blank_input or next(blanks, None)
        if self._blank_input and self._needs_values:
            name = self._blank_input.name
            raise UsageError(f'`{name}` is a Placeholder, but mode="full" needs values. Use mode="timing"')

    def _check_types(self) -> None:
        seen: dict[Buffer, dict[Any, Use]] = {buffer: {} for buffer in self.gm}
        for use in self.translator.uses:
            for operand in operands(*use.args.values()):
                seen.get(operand.buffer, {}).setdefault(operand.dtype, use)
        for buffer, types in seen.items():
            floats = [dtype for dtype in types if dtype.is_float]
            if (
                floats
                and buffer.dtype.is_float
                and buffer.dtype not in types
                and "workspace" not in buffer.name.lower()
            ):
                message = (
                    f"the kernel takes `{buffer.name}` as {floats[0]}, but the array is {buffer.dtype}, so its bytes "
                    "are misread. Cast the array, or build the kernel for its type"
                )
                where = types[floats[0]].source.location
                self.translator.diagnostics.append(Diagnostic("operand", "warning", message, (where,)))

    def check_read(self, use: Use) -> None:
        self._follow_uses()
        source = operands(*use.args.values())[0].buffer
        is_input = source.space is Space.GM and source not in self._written
        if blank := (source if source in self._blanks else None) if is_input else self._blank_input:
            raise kernel_error(
                "needs-values",
                f"the value read here from `{source.name}` may steer a loop, a branch or an address, so even the "
                f"timing needs values. Pass a real tensor for `{blank.name}`",
                use.source.location,
            )

    def results(self) -> list[Buffer]:
        self._follow_uses()
        self._stored_plainly()
        return [b for b in self.gm if b.argument is not None and (b in self._written or not self.is_whole)]

    def keep(self, gm: Mapping[Buffer, Bytes]) -> None:
        for buffer, changed in self._stored_plainly().items():
            np.copyto(gm[buffer][: changed.size], self._shared[buffer][: changed.size], where=changed)

    def close(self) -> None:
        """A result keeps its launch for what-ifs, which need none of the program's memory."""
        self._shared.clear()
