"""Copies within the cube that a chip lacks for some dtype, as steps that it has."""

from typing import Any

from ...._diagnostics import Diagnostic
from ...._isa.instr import Operation
from ...._isa.machine import FRACTAL_ROWS, DType, Pipe, Side, Space
from ...._isa.memory import Buffer
from ...._isa.rules import rules_for
from ...._ops import cube, fix_values, fixpipe
from ...._program.nodes import CORE, Ref
from ..dtypes import FLOAT32, stored
from ..graph import Graph, Node, Shape, Value, Window, replace_nodes


def reroute(graph: Graph) -> None:
    for change in (_widened_bias, _through_gm):
        replace_nodes(graph.body, lambda node: change(graph, node) if node.kind == "transfer" else [node])  # noqa: B023


def _lacks(graph: Graph, op: Operation, node: Node, source: DType, target: DType, **args: Any) -> bool:
    src, dst = (
        Ref(Buffer("", value.space, stored(dtype), value.shape, 0, node.location), stored(dtype))
        for value, dtype in ((node.inputs[0], source), (node.tile, target))
    )
    forms = op.forms({"src": src, "dst": dst, **args}) if op.forms else ()
    return not all(map(rules_for(graph.device).allows, forms))


def _widened_bias(graph: Graph, node: Node) -> list[Node]:
    """The cube makes a float32 of a bias that its table cannot take, as the product with a column of ones."""
    bias, steps = node.inputs[0], []
    if node.tile.space is not Space.BT or not _lacks(graph, cube.l1_to_bt, node, bias.dtype, FLOAT32):
        return [node]

    def step(kind: str, shape: Shape, dtype: DType, space: Space, *inputs: Value, **attrs: Any) -> Value:
        steps.append(made := Node(kind, list(inputs), attrs, node.location))
        made.result = Value(shape, dtype, space, node.tile.block, made)
        return made.result

    column, row = (FRACTAL_ROWS, 1), (1, bias.size)
    left = step("transfer", column, bias.dtype, Space.L0A, step("ones", column, bias.dtype, Space.L1))
    right = step("transfer", row, bias.dtype, Space.L0B, bias)
    product = step("matmul", (FRACTAL_ROWS, bias.size), FLOAT32, Space.L0C, left, right, hf32=False)
    node.inputs = [
        step("transfer", row, FLOAT32, Space.L1, step("window", row, FLOAT32, Space.L0C, product, starts=(0, 0)))
    ]
    return [*steps, node]


def _through_gm(graph: Graph, node: Node) -> list[Node]:
    source, result, where = node.inputs[0], node.tile, node.location
    if (source.space, result.space) != (Space.L0C, Space.L1):
        return [node]
    if not _lacks(graph, fixpipe.l0c_to_l1, node, FLOAT32, result.dtype, fixpipe=fix_values.PLAIN):
        return [node]
    sizes, dtype = (graph.program.cores, *result.shape), stored(result.dtype)
    buffer = Buffer(f"workspace@{where.line}", Space.GM, dtype, sizes, dtype.bytes_of(sizes[0] * result.size), where)
    graph.program.buffers.append(buffer)
    message = f"{graph.device.name} cannot copy {result.dtype} from L0C to L1, so it goes through a GM workspace"
    graph.report(Diagnostic("gm-route", "note", message, (where,)))
    window = Window(buffer, 0, sizes, (CORE, 0, 0))

    def fence(source: Pipe, target: Pipe) -> Node:
        return Node("fence", [], {"scope": "pipe", "side": Side.CUBE, "source": source, "target": target}, where)

    return [
        fence(Pipe.MTE2, Pipe.FIX),  # an earlier pass may still be reading the workspace
        Node("store", [source], {"window": window, "atomic": None}, where),
        fence(Pipe.FIX, Pipe.MTE2),
        Node("load", [], {"window": window, "pad": None}, where, result),
    ]
