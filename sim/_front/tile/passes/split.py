"""`cv_strategy`: marks the values that each sub-block holds half of, and halves what they meet.

The split starts at the L0C-to-UB copies directly in a block, and follows the data from there. A loop can
carry it back to earlier nodes, so the marking repeats until nothing changes.
"""

from typing import NoReturn

from ...._diagnostics import Location
from ...._isa.machine import Space
from ..errors import refused
from ..graph import Block, Node, Shape, Value, nodes, replace_nodes
from ..kinds import DistribMode

_BY_M, _BY_N = DistribMode.SplitByM, DistribMode.SplitByN
_SPLIT_N_STEP = 32
_USER_NAMES = {"slice": "a copy of a window", "item": "a reduction to a scalar"}


def check_divisible(shape: Shape, mode: DistribMode, *locations: Location) -> None:
    if mode is _BY_M and shape[0] % 2:
        raise refused(f"SplitByM needs an even M, but the tile is {list(shape)}. Round M up", *locations, code="split")
    if mode is _BY_N and shape[1] % _SPLIT_N_STEP:
        message = f"SplitByN needs N to be a multiple of {_SPLIT_N_STEP}, but the tile is {list(shape)}. Round N up"
        raise refused(message, *locations, code="split")


def split_values(body: Block) -> None:
    everything = list(nodes(body))
    changed = True
    while changed:
        changed = False
        for node in everything:
            mode = _root_mode(node) or _result_mode(node)
            if mode and node.result and node.result.split is not mode:
                if node.result.split:
                    _fail(node, f"a loop carries this value under both {node.result.split.name} and {mode.name}")
                node.result.split, changed = mode, True
    _check_carried(everything)
    replace_nodes(body, _with_halves)


def _fail(node: Node, message: str) -> NoReturn:
    origins = [value.node.location for value in node.values if value.split and value.node]
    raise refused(message, node.location, *origins[:1], code="split")


def _is_window(value: Value) -> bool:
    return any(view.node and view.node.kind == "window" for view in value.views)


def _root_mode(node: Node) -> DistribMode | None:
    if node.kind != "transfer" or not node.direct or not node.strategy or not node.result:
        return None
    if (node.inputs[0].space, node.result.space) != (Space.L0C, Space.UB):
        return None
    if _is_window(node.inputs[0]):
        _fail(node, "a copy from L0C to UB inside cv_strategy must take the whole tile, not a window of it")
    check_divisible(node.result.shape, node.strategy, node.location)
    return node.strategy


def _result_mode(node: Node) -> DistribMode | None:
    """The split of the node's result, once its use of split values is found to be allowed."""
    halves = [value for value in node.values if value.split]
    if not halves:
        return None
    mode, source = halves[0].split, halves[0]
    assert mode is not None
    if any(value.split is not mode for value in halves):
        _fail(node, "one operand is split by M and another by N. Use one mode for all that is computed together")
    if node.strategy not in (None, mode):
        _fail(node, f"a value made under {mode.name} cannot be used in a cv_strategy block of the other mode")
    match node.kind:
        case "map" | "broadcast":
            for value in halves:
                _check_broadcast(node, value, mode)
        case "reduce":
            if len(source.shape) != 2 or tuple(node.attrs["axes"]) != (1 - source.split_axis,):
                _fail(
                    node,
                    f"under {mode.name} each sub-block holds half of axis {source.split_axis} of {list(source.shape)}, "
                    "so a reduction may only run across the other axis. Split the other way",
                )
        case "reshape":
            size = source.shape[source.split_axis]
            allowed = (size,), (size, 1) if mode is _BY_M else (1, size)
            assert node.result is not None
            if node.result.shape not in allowed:
                _fail(
                    node,
                    f"{list(source.shape)} cannot become {list(node.result.shape)} under {mode.name}. A reshape must "
                    "keep the split axis, and may only add or drop another axis of size 1",
                )
        case "move":
            if node.attrs["role"] == "arm":
                _fail(
                    node,
                    "a split value cannot be the result of a run-time branch. Use it inside the arm, or use where()",
                )
            if node.strategy:
                _fail(node, "a loop inside cv_strategy cannot carry a split value. Put the loop around the block")
        case "store":
            if node.attrs["atomic"]:
                _fail(node, "an atomic cannot take a split value. Use copy_out, or do not split")
            if node.attrs["window"].limits is not None:
                _fail(node, "a split value cannot be stored with real_shape. The tensor's edge still clips it")
        case "transfer":
            if node.attrs["distrib"]:
                _fail(node, "a split value joins its halves on the way to L1 by itself. Leave distrib out")
            return None
        case "cast" | "alias" | "clone" | "print":
            pass
        case _:
            name = node.attrs.get("name") or _USER_NAMES.get(node.kind, node.kind)
            _fail(
                node,
                f"{name} cannot take a value that cv_strategy has split. Only element-wise operations, reductions, "
                "reshapes, broadcasts, copy_out and a copy of the whole tile to L1 can",
            )
    return mode


def _check_broadcast(node: Node, value: Value, mode: DistribMode) -> None:
    assert node.result is not None
    shape = node.result.shape
    if len(shape) > 2:
        _fail(node, f"what is made from a split value must have rank 1 or 2, not shape {list(shape)}")
    if mode is _BY_M and len(value.shape) < len(shape):
        _fail(
            node,
            f"under SplitByM, broadcasting {list(value.shape)} to {list(shape)} would move the split axis. "
            "Use expand_dims(1) or keep_dims=True first",
        )


def _check_carried(everything: list[Node]) -> None:
    """A value that only becomes split inside a loop must be used in that loop's cv_strategy blocks."""
    entries = (node for node in everything if node.kind == "move" and node.attrs["role"] == "entry")
    halved = {node.result for node in entries if node.result and node.result.split and not node.inputs[0].split}
    for node in everything:
        if node.strategy or node.kind in ("alias", "move", "clone"):
            continue
        if any(value.node and value.node.kind == "alias" and value.node.inputs[0] in halved for value in node.values):
            _fail(
                node, "this loop carries a split value, which its next pass may only use inside the cv_strategy block"
            )


def _with_halves(node: Node) -> list[Node]:
    """The node, after those that take this sub-block's half of its whole operands."""
    result = node.result
    if not result or not result.split or node.kind not in ("map", "move"):
        return [node]
    added = []
    for i, value in enumerate(node.inputs):
        if not isinstance(value, Value) or value.split:
            continue
        axis = result.split_axis - len(result.shape) + len(value.shape)
        if axis < 0 or value.shape[axis] == 1:
            continue  # the same for both halves
        if value.node and value.node.kind == "fill":
            half = Node("fill", value.node.inputs, {}, value.node.location)
        else:
            half = Node("half", [value], {}, node.location)
        half.result = node.inputs[i] = Value(value.shape, value.dtype, Space.UB, result.block, half, result.split)
        added.append(half)
    return [*added, node]
