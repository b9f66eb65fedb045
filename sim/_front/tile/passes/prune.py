"""Drops what the tracer made in case it was needed, and raises the faults of what is left."""

from ..errors import refused
from ..graph import Block, Node, Value, nodes, replace_nodes


def prune(body: Block) -> None:
    everything = list(nodes(body))
    used: set[Value | None] = set()
    kept: set[Node] = set()
    # Backwards settles all but the values that loops carry in one sweep.
    while True:
        before = len(kept)
        for node in reversed(everything):
            if not node.optional or node.result in used:
                kept.add(node)
                used.update(node.values)
        if len(kept) == before:
            break
    replace_nodes(body, lambda node: [node] * (node in kept))


def raise_faults(body: Block) -> None:
    for node in nodes(body):
        if fault := node.attrs.get("fault"):
            raise refused(fault, node.location, code="unsupported" if node.kind == "move" else "alignment")
