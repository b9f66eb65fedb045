"""The traced kernel: a program's own loops, branches and scalars, with nodes on whole tiles in between.

Each node makes a new `Value`. Only an accumulator, and a value that a loop or branch carries, are written
again. The kinds of node:

    load, store, gather, scatter    tiles to and from the GM `window`
    read, item                      one scalar from GM, or from a tile
    transfer                        to another on-chip memory
    alias, reshape, window, flip, fixpipe    other views of the same bytes
    map, cast, fill, reduce, broadcast, transpose, slice, concat, reindex, half, clone, empty    work in UB
    matmul, zeros, accumulate, ones    work on the cube
    move                            into a carried value
    whole, print, check, fence      no tile comes of these
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._device import Device
from ..._diagnostics import Location
from ..._isa.machine import DType, Side, Space
from ..._isa.memory import Buffer
from ..._isa.operands import leaves
from ..._program.builder import Builder, user_location
from ..._program.nodes import Branch, Loop, Scalar, Variable, walk
from .errors import refused, type_error
from .kinds import DistribMode, KernelType

Block = list[Any]  # of nodes and a program's statements
Shape = tuple[int, ...]
VIEWS = ("alias", "reshape", "window", "flip", "fixpipe")


@dataclass(eq=False)
class Value:
    """A tile in one memory. `shape` is the user's; under `split` each sub-block holds half of it."""

    shape: Shape
    dtype: DType
    space: Space
    block: Block  # where it was made, and so how long it lasts
    node: "Node | None" = None  # that made or declared it
    split: DistribMode | None = None
    updates: int = 0  # of an accumulator, so far

    @property
    def split_axis(self) -> int:
        return len(self.shape) - 1 if self.split is DistribMode.SplitByN else 0

    @property
    def held(self) -> Shape:
        """The shape in one sub-block."""
        halved = self.split_axis if self.split else None
        return tuple(size // 2 if axis == halved else size for axis, size in enumerate(self.shape))

    @property
    def size(self) -> int:
        return math.prod(self.held)

    @property
    def views(self) -> "list[Value]":
        """Itself, what it is a view of, and so on to the value that owns the bytes."""
        return [self, *self.node.inputs[0].views] if self.node and self.node.kind in VIEWS else [self]


class Window(NamedTuple):
    """Part of a GM tensor of shape `sizes`, which starts `base` elements into `buffer`."""

    buffer: Buffer
    base: Scalar
    sizes: tuple[Scalar, ...]
    offsets: tuple[Scalar, ...]
    limits: tuple[Scalar, ...] | None = None  # `real_shape`
    bypass_l2: bool = False


@dataclass(eq=False)
class Node:
    kind: str
    inputs: list[Any]  # values and scalars
    attrs: dict[str, Any]
    location: Location
    result: Value | None = None
    target: Variable | None = None  # the scalar that it yields
    optional: bool = False  # dropped if nothing uses its result
    strategy: DistribMode | None = None  # of the enclosing cv_strategy
    direct: bool = False  # in that block's own body, not in a loop or branch of it
    lane: int | None = None  # the only vec sub-block that runs it

    @property
    def tile(self) -> Value:
        """The result of a node that has one."""
        assert self.result is not None
        return self.result

    @property
    def values(self) -> list[Value]:
        return [operand for operand in self.inputs if isinstance(operand, Value)]

    @property
    def variables(self) -> list[Variable]:
        return [leaf for leaf in leaves((*self.inputs, *self.attrs.values())) if isinstance(leaf, Variable)]

    @property
    def sides(self) -> set[Side]:
        if self.kind == "read":
            return set()  # each side that needs the value reads it
        spaces = {value.space for value in (*self.values, self.result) if value}
        return {Side.VEC if space is Space.UB else Side.CUBE for space in spaces} or {Side.VEC}


def is_matrix(shape: Shape) -> bool:
    """Whether it is rows and columns only: any further dimensions have size 1."""
    return sum(size > 1 for size in shape[:-1]) < 2


def nodes(block: Block) -> Iterator[Node]:
    statements: Iterator[Any] = walk(block)
    return (statement for statement in statements if isinstance(statement, Node))


def inner_blocks(statement: Any) -> list[Block]:
    if isinstance(statement, Loop):
        return [statement.body]
    return [statement.then, statement.otherwise] if isinstance(statement, Branch) else []


def replace_nodes(block: Block, change: Callable[[Node], list[Node]]) -> None:
    """Puts `change(node)` in the place of each node, in the order of the text."""
    changed: Block = []
    for statement in block:
        changed += change(statement) if isinstance(statement, Node) else [statement]
        for inner in inner_blocks(statement):
            replace_nodes(inner, change)
    block[:] = changed


@dataclass(frozen=True, kw_only=True)
class JitOptions:
    """See `jit`."""

    always_compile: bool = False
    cv_ratio: int = 1
    reuse_alloc: int = 0
    vf_fusion: bool = False
    static_alloc: bool | None = None
    insert_sync: bool = True
    debug: bool = False
    capture_exceptions: bool = True
    opt_level: int = 3
    bisheng_options: Any = None
    verify_sync: bool = False
    strip_loc: bool = False
    print_ir_before_all: bool = False
    run_passes: bool = True
    auto_sync: bool = True
    auto_sync_log: str = ""
    matmul_cube_only: bool = False
    ir_multithreading: bool = True
    vf_vec_len: int | None = None
    kernel_type: KernelType | None = None

    def __post_init__(self) -> None:
        for name, choices in (("cv_ratio", (1, 2)), ("reuse_alloc", (0, 1, 2)), ("opt_level", (1, 2, 3))):
            if getattr(self, name) not in choices:
                raise refused(f"{name} must be {' or '.join(map(str, choices))}, not {getattr(self, name)!r}")
        if not isinstance(self.kernel_type, KernelType | None):
            raise type_error(f"kernel_type must be a KernelType, such as KernelType.AIV_ONLY, not {self.kernel_type!r}")


@dataclass
class LoopOptions:
    unroll_factor: int = 1
    gm_barrier: bool = False


@dataclass
class Context:
    """The `with` blocks around the code being traced."""

    strategy: DistribMode | None = None
    strategy_body: Block = field(default_factory=list)
    mask: tuple[Any, ...] | None = None


class Graph(Builder):
    """One launch while it is traced. `program.body` holds the nodes until they are lowered."""

    def __init__(self, name: str, device: Device, cores: int, block_count: int, options: JitOptions) -> None:
        super().__init__(name, device, cores)
        self.options = options
        self.block_count = block_count
        self.block_index = Variable("block")
        self.loops: dict[Loop, LoopOptions] = {}
        self.context = Context()

    @property
    def body(self) -> Block:
        return self.program.body

    def is_open(self, block: Block) -> bool:
        return any(block is other for other in self.blocks)

    def add(self, kind: str, *inputs: Any, optional: bool = False, **attrs: Any) -> Node:
        node = Node(kind, list(inputs), attrs, user_location(), optional=optional, strategy=self.context.strategy)
        node.direct = self.context.strategy_body is self.blocks[-1]
        self.append(node)  # type: ignore[arg-type]
        return node

    def make(self, kind: str, shape: Shape, dtype: DType, space: Space, *inputs: Any, **attrs: Any) -> Value:
        node = self.add(kind, *inputs, **attrs)
        node.result = Value(shape, dtype, space, self.blocks[-1], node)
        return node.result

    def yield_scalar(self, kind: str, *inputs: Any, **attrs: Any) -> Variable:
        node = self.add(kind, *inputs, **attrs)
        node.target = self.variable()
        return node.target


_current: ContextVar[Graph | None] = ContextVar("tile_graph", default=None)


def graph() -> Graph:
    current = _current.get()
    if current is None:
        raise refused("this belongs inside a @jit kernel. Launch one with kernel[blocks](...)")
    return current


def is_tracing() -> bool:
    return _current.get() is not None


@contextmanager
def tracing(new: Graph) -> Iterator[None]:
    token = _current.set(new)
    try:
        yield
    finally:
        _current.reset(token)
