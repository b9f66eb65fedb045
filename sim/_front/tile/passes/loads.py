"""What a load takes on from its uses: zeros past the end of K, and a transpose on the way in."""

from collections import Counter, defaultdict

from ...._isa.machine import Space
from ..graph import Block, Node, Value, nodes

_K_AXIS = {Space.L0A: 1, Space.L0B: 0}


def mark_k_axes(body: Block) -> None:
    """Gives each load that feeds a product `k_axes`: 0 if its rows run along K, 1 if its columns do, or both."""
    writers: dict[Value | None, list[Node]] = defaultdict(list)
    for node in nodes(body):
        writers[node.result].append(node)
    for node in nodes(body):
        if node.kind != "transfer" or not node.result or node.result.space not in _K_AXIS:
            continue
        *views, owner = node.inputs[0].views
        axis = (_K_AXIS[node.result.space] + sum(view.node.kind == "flip" for view in views)) % 2
        for writer in writers[owner]:
            if writer.kind == "load":
                writer.attrs["k_axes"] = {axis, *writer.attrs.get("k_axes", ())}
            elif writer.kind == "transfer":
                _pad_detour(writer.inputs[0], writers)


def _pad_detour(value: Value, writers: dict[Value | None, list[Node]]) -> None:
    """An `Auto` load that a loop or branch carries may reach L1 by way of UB, and must get its zeros there."""
    for node in writers.pop(value, ()):
        if node.kind == "load" and node.optional and node.attrs["pad"] is None:
            node.attrs["pad"] = 0
        elif node.kind in ("alias", "move", "clone", "reshape", "slice", "transpose") and node.values:
            _pad_detour(node.values[0], writers)


def merge_transposes(body: Block) -> None:
    """A load whose only use is a transpose gets its `order`, which leaves the transpose nothing to do."""
    uses = Counter(value for node in nodes(body) for value in node.values)
    for node in nodes(body):
        if node.kind == "transpose" and uses[source := node.inputs[0]] == 1 and source.node.kind == "load":
            source.node.attrs["order"] = node.attrs["order"]
