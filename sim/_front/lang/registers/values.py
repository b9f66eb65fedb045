"""Registers, and the expressions over them. An expression is recorded where it is assigned or used."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

from ...._isa.machine import DType, Space
from ...._ops.picks import CompareMode
from ...._ops.registers.lanes import MaskType
from ...._ops.registers.patterns import LoadDist, StoreDist
from ...._ops.registers.routine import Register
from ...._ops.vector import Algo
from ...._program.builder import assigned_name, error_here, user_location
from ...._program.nodes import Call, Loop, walk
from ..docstrings import as_method, documented, storing
from ..recorder import misuse
from ..scalars import Max, Number, Size, Var, fixed, number, whole
from ..tensors import Expression, LoadPattern, SlotBuffer, Tensor, View, expect
from . import instructions
from .function import frame
from .instructions import CastConfig, compute, temporary

_WITH_SCALAR = {"add": "adds", "mul": "muls", "vmax": "vmaxs", "vmin": "vmins"}
_ON_MASKS = {"vand": "mask_and", "vor": "mask_or", "vxor": "mask_xor", "vnot": "mask_not"}
_ACROSS_LIST = {"cadd": "add", "cmax": "vmax", "cmin": "vmin"}


def _unary(name: str) -> Callable[..., "Formula"]:
    return documented(lambda self: Formula(name, (operand(self),)), as_method(name, "all lanes"), name)


def _slow(name: str) -> Callable[..., "Formula"]:
    return documented(
        lambda self, algo=None: Formula(name, (operand(self),), option=algo), as_method(name, "all lanes"), name
    )


def _with_scalar(name: str) -> Callable[..., "Formula"]:
    return documented(
        lambda self, value: Formula(name, (operand(self),), number(value)), as_method(name, "all lanes"), name
    )


def _binary(name: str, swap: bool = False) -> Callable[..., Any]:
    if swap:
        return lambda self, other: binary(name, other, self)
    return documented(lambda self, other: binary(name, self, other), as_method(name, "all lanes"), name)


def _in_place(name: str) -> Callable[..., Any]:
    return lambda self, other: self.__ilshift__(binary(name, self, other))


def _comparison(mode: CompareMode) -> Callable[..., Any]:
    return lambda self, other: comparison(self, other, mode)


def _storing(pattern: StoreDist) -> Callable[..., "Store"]:
    return documented(lambda self: Store(self, pattern), storing(pattern.value), pattern.name.lower())


class Value:
    """What can stand in a register expression."""

    __array_ufunc__ = None
    __hash__ = object.__hash__
    dtype: DType
    _is_mask = False

    def _registers(self) -> list[Register]:
        """The registers that hold it: one, or as many as its RegList has."""
        raise NotImplementedError

    def _store_into(self, view: View) -> None:
        Store(self, StoreDist.NORMAL)._store_into(view)

    def _is_written_in(self, loop: Loop) -> bool:
        """If so, rebinding its name later in the loop loses nothing between passes."""
        return False

    def __bool__(self) -> NoReturn:
        raise misuse(
            "a register has a value for each lane, so it cannot steer an `if`. Compare into a MaskReg, and select"
        )

    def __invert__(self) -> "Formula":
        return Formula(_ON_MASKS["vnot"] if self._is_mask else "vnot", (self,))

    def cast(self, cfg: CastConfig | None = None) -> "Formula":
        """Converted to the type of what it is assigned to."""
        return Formula("cast", (operand(self),), option=cfg)

    def astype(self, dtype: DType, cfg: CastConfig | None = None) -> "Formula":
        """Converted to `dtype`, by default with ties to even."""
        return Formula("cast", (operand(self),), option=cfg, result_type=_register_type(dtype))

    def reinterpret(self, dtype: DType) -> "Formula":
        """The same 256 bytes as lanes of another type. It costs nothing."""
        return Formula("reinterpret", (operand(self),), result_type=_register_type(dtype))

    def select(self, a: Any, b: Any) -> "Formula":
        """Of a mask: `a` where it is on, else `b`."""
        like = a if isinstance(a, Value) else b
        arms = (x if isinstance(x, Value) else _filled(x, like if isinstance(like, Value) else None) for x in (a, b))
        return Formula("select", tuple(arms), mask=mask_operand(self))

    __add__ = __radd__ = add = _binary("add")
    __mul__ = __rmul__ = mul = _binary("mul")
    __sub__ = sub = _binary("sub")
    __truediv__ = div = _binary("div")
    __rsub__, __rtruediv__ = _binary("sub", True), _binary("div", True)
    __and__ = __rand__ = vand = _binary("vand")
    __or__ = __ror__ = vor = _binary("vor")
    __xor__ = __rxor__ = vxor = _binary("vxor")
    vmax, vmin, prelu, expsub, abssub = map(_binary, ("vmax", "vmin", "prelu", "expsub", "abssub"))
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (CompareMode.LT, CompareMode.LE, CompareMode.GT, CompareMode.GE))
    __eq__, __ne__ = _comparison(CompareMode.EQ), _comparison(CompareMode.NE)
    __neg__ = neg = _unary("neg")
    __abs__ = abs = _unary("abs")
    relu, vnot, vcopy, dup = map(_unary, ("relu", "vnot", "vcopy", "dup"))
    exp, ln, log, log2, log10, sqrt = map(_slow, ("exp", "ln", "ln", "log2", "log10", "sqrt"))
    adds, muls, vmaxs, vmins, lrelu, axpy = map(_with_scalar, ("adds", "muls", "vmaxs", "vmins", "lrelu", "axpy"))
    shiftls, shiftrs = _with_scalar("shiftls"), _with_scalar("shiftrs")
    cadd, cmax, cmin, cpadd = map(_unary, ("cadd", "cmax", "cmin", "cpadd"))
    cgadd, cgmax, cgmin = map(_unary, ("cgadd", "cgmax", "cgmin"))
    single_value, downsample, pack4 = map(_storing, (StoreDist.SINGLE_VALUE, StoreDist.DOWNSAMPLE, StoreDist.PACK4))


@dataclass(eq=False)
class Formula(Value):
    """One instruction and its operands. Without a `result_type`, a cast or a fill takes that of its target."""

    name: str
    operands: tuple[Value, ...]
    scalar: Number | None = None
    option: Any = None
    mask: Value | None = None
    result_type: DType | None = None

    def __post_init__(self) -> None:
        self._is_mask = self.name == "compare" or (bool(self.operands) and self.operands[0]._is_mask)

    def __repr__(self) -> str:
        return "a mask, such as a comparison gives" if self._is_mask else f"the result of {self.name}"

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        if self.result_type is None and (self.name == "cast" or not self.operands):
            raise misuse(
                "this part of the expression has no type of its own. Use astype(dtype), or assign it to a Reg first"
            )
        return self.result_type or self.operands[0].dtype

    def _registers(self, targets: Sequence[Register] = ()) -> list[Register]:
        """Records it. It writes a lone target directly; a list gets new registers, so that sources stay intact."""
        sources, mask = [value._registers() for value in self.operands], mask_register(self.mask)
        if self.name in _ACROSS_LIST and len(sources[0]) > 1:
            if targets and instructions.widens(self.name, sources[0][0].dtype, wide := targets[0].dtype):
                totals = [temporary(wide) for _ in sources[0]]  # adding lane by lane first would wrap
                for total, source in zip(totals, sources[0], strict=True):
                    compute(self.name, total, [source], mask)
                return [_across(self.name, totals)]
            sources = [[_across(self.name, sources[0])]]
        count = _common_length([*sources, targets if instructions.reads_target(self.name, mask) else ()])
        dtype = self.result_type or (targets[0].dtype if targets else self.dtype)
        direct = count == len(targets) == 1 and dtype is targets[0].dtype
        results = list(targets) if direct else [temporary(dtype, self._is_mask) for _ in range(count)]
        for index, result in enumerate(results):
            if not direct and instructions.reads_target(self.name, mask):
                _seed(result, targets[index % len(targets)] if targets else None, self.name)
            compute(self.name, result, [s[index % len(s)] for s in sources], mask, self.option, self.scalar)
        return results


def _seed(result: Register, target: Register | None, name: str) -> None:
    """Gives a new register the old value of its target, for an instruction that reads it."""
    if target:
        instructions.rename(result, target)
    elif result.is_mask:
        compute("new_mask", result, [], option=MaskType.NONE)
    else:
        raise misuse(
            f"{name} adds to its target, so it cannot be part of a larger expression. Assign it to a Reg first"
        )


def _across(name: str, registers: list[Register]) -> Register:
    """The registers of a list combined lane by lane, as a tree."""
    if len(registers) == 1:
        return registers[0]
    result, middle = temporary(registers[0].dtype), len(registers) // 2
    compute(_ACROSS_LIST[name], result, [_across(name, half) for half in (registers[:middle], registers[middle:])])
    return result


def _common_length(lists: Sequence[Sequence[Register]]) -> int:
    lengths = sorted({len(registers) for registers in lists} - {0, 1})
    if len(lengths) > 1:
        raise misuse(f"these RegLists have {lengths[0]} and {lengths[1]} registers; they must be equally long")
    return lengths[0] if lengths else 1


@dataclass(frozen=True, eq=False)
class Load:
    """`mask * view`, for the right of `<<=`."""

    view: Tensor
    pattern: LoadDist
    mask: Value | None = None


@dataclass(frozen=True, eq=False)
class Store:
    """A value with the way it is stored: `r.single_value()`, `mask * r` and the like."""

    value: Value
    pattern: StoreDist
    mask: Value | None = None

    def _store_into(self, view: View) -> None:
        target = expect(view, "the target of a register store", Space.UB)
        value, mask, config = self.value, self.mask, None
        if isinstance(value, Formula) and value.name == "vcopy" and value.mask is not None and mask is None:
            mask = value.mask
            value = value.operands[0]
        if isinstance(value, Formula) and value.name == "cast" and value.result_type is None and value.mask is None:
            config = value.option
            value = value.operands[0]
        registers, active = operand(value)._registers(), mask_register(mask)
        for index, register in enumerate(registers):
            piece = _piece(target, index, register, self.pattern is StoreDist.NORMAL)
            instructions.converting_store(piece, register, self.pattern, active, config)


def _piece(view: Tensor, index: int, register: Register, plain: bool) -> Tensor:
    """Where register `index` of a list goes."""
    if index and not plain:
        raise misuse("a RegList moves whole registers only. Pick one with regs[i] for this pattern")
    return view[index * register.lanes] if index else view


def _as_load(source: Any) -> Load | None:
    if isinstance(source, LoadPattern):
        return Load(expect(source.view, "the source of a register load", Space.UB), LoadDist(source.pattern))
    if isinstance(source, View | SlotBuffer):
        return Load(expect(source, "the source of a register load", Space.UB), LoadDist.NORMAL)
    return source if isinstance(source, Load) else None


def operand(value: Any) -> Value:
    """`value`, if it is a Reg, a RegList or an expression of them."""
    if _as_load(value) or isinstance(value, Expression):
        raise misuse("a register operation cannot read UB. Load the view first: `reg <<= view`")
    if not isinstance(value, Value) or value._is_mask:
        raise misuse(f"expected a Reg, not {value!r}")
    return value


def mask_operand(value: Any) -> Value:
    if not isinstance(value, Value) or not value._is_mask:
        raise misuse(f"expected a MaskReg, not {value!r}")
    return value


def one_register(value: Value) -> Register:
    registers = value._registers()
    if len(registers) > 1:
        raise misuse("this takes one register, not a RegList. Pick one with regs[i]")
    return registers[0]


def mask_register(mask: Any) -> Register | None:
    return None if mask is None else one_register(mask_operand(mask))


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, Value | Expression) and not _as_load(value)


def _filled(value: Any, like: Value | None) -> Formula:
    return Formula("fill", (), number(value), result_type=None if like is None else like.dtype)


def _predicated(mask: Value, value: Any) -> Any:
    """`mask * value`: the mask goes to the outermost instruction."""
    target = _as_load(value) or (_filled(value, None) if not isinstance(value, Value | Store) else value)
    if isinstance(target, Load | Store) or (
        isinstance(target, Formula) and target.name not in ("select", "reinterpret")
    ):
        return replace(target, mask=mask if target.mask is None else target.mask & mask)
    return Formula("mask_mov" if target._is_mask else "vcopy", (target,), mask=mask)


def binary(name: str, a: Any, b: Any, algo: Algo | None = None) -> Any:
    masks = [isinstance(x, Value) and x._is_mask for x in (a, b)]
    if name == "mul" and any(masks):
        return _predicated(a, b) if masks[0] else _predicated(b, a)
    if name in _ON_MASKS and any(masks):
        return Formula(_ON_MASKS[name], (mask_operand(a), mask_operand(b)))
    if _is_scalar(a) and name in _WITH_SCALAR:
        a, b = b, a
    if _is_scalar(b):
        a, b = operand(a), number(b)
        if name in _WITH_SCALAR:
            return Formula(_WITH_SCALAR[name], (a,), b)
        if name == "sub":
            return Formula("adds", (a,), -b)
        if name == "div" and a.dtype.is_float and algo is None:
            if not isinstance(b, Var) and not b:
                raise misuse("division by zero")
            return Formula("muls", (a,), 1.0 / b)
        b = _filled(b, a)
    elif _is_scalar(a):
        a = _filled(a, operand(b))
    return Formula(name, (operand(a), operand(b)), option=algo)


def comparison(a: Any, b: Any, mode: CompareMode) -> Formula:
    if not isinstance(mode, CompareMode):
        raise misuse(f"the mode must come from CompareMode, not be {mode!r}")
    if _is_scalar(b):
        return Formula("compare", (operand(a),), number(b), mode)
    return Formula("compare", (operand(a), operand(b)), option=mode)


def _register_type(dtype: Any) -> DType:
    if not isinstance(dtype, DType):
        raise misuse(f"the dtype must come from DT, such as DT.float, not be {dtype!r}")
    if dtype.bits < 8:
        raise error_here("unsupported", f"registers of {dtype} are not simulated. Reinterpret the bytes as uint8")
    return dtype


class Declared(Value):
    """A value with registers of its own, which can be assigned to."""

    def __init__(self, dtype: DType, name: str, count: int | None = None) -> None:
        self._frame = frame()
        self.dtype = _register_type(dtype)
        self.name = name or assigned_name(user_location(), type(self).__name__)
        names = [self.name] if count is None else [f"{self.name}[{i}]" for i in range(count)]
        self._own = [Register(each, dtype, self._is_mask) for each in names]

    def _registers(self) -> list[Register]:
        if self._frame is not frame():
            raise misuse(f"`{self.name}` belongs to another call, and registers do not outlive one. Pass it through UB")
        return self._own

    def _is_written_in(self, loop: Loop) -> bool:
        recorded = (node.args.get("instruction") for node in walk(loop.body) if isinstance(node, Call))
        return any(instruction and instruction.dst in self._own for instruction in recorded)

    def __ilshift__(self, source: Any) -> Self:
        targets = self._registers()
        if (load := _as_load(source)) and not self._is_mask:
            mask = mask_register(load.mask)
            for index, target in enumerate(targets):
                piece = _piece(load.view, index, target, load.pattern is LoadDist.NORMAL)
                instructions.converting_load(target, piece, load.pattern, mask)
            return self
        value = (mask_operand if self._is_mask else operand)(_filled(source, self) if _is_scalar(source) else source)
        results = value._registers(targets) if isinstance(value, Formula) else value._registers()
        if len(results) not in (1, len(targets)):
            raise misuse(f"{len(results)} registers cannot go into `{self.name}`, which has {len(targets)}")
        for index, target in enumerate(targets):
            if (result := results[index % len(results)]) is not target:
                instructions.rename(target, result)
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}, {self.dtype})"

    # Without these `acc += x` would only rebind the name, and a loop would carry nothing.
    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, ("add", "sub", "mul", "div"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("vand", "vor", "vxor"))


class Reg(Declared):
    """A vector register: 256 bytes, as lanes of `dtype`."""

    def __init__(self, dtype: DType, name: str = "") -> None:
        super().__init__(dtype, name)

    def fill(self, value: Number) -> None:
        """Every lane gets `value`."""
        self.__ilshift__(number(value))

    def arange(self, start: Number, increase: bool = True) -> None:
        """Lane i gets start + i, or start - i."""
        self.__ilshift__(Formula("arange", (), number(start), 1 if increase else -1))

    def ub_gather(self, src: Tensor, index: Value, mask: Value | None = None) -> None:
        """Lane i gets the element of `src` that lane i of `index` names."""
        instructions.indexed("load", one_register(self), src, one_register(operand(index)), mask_register(mask))


class RegList(Declared):
    """`length` registers that load, store and compute together. `regs[i]` takes a constant."""

    def __init__(self, dtype: DType, length: Size, name: str = "") -> None:
        self.length = fixed(length, "the length of a RegList")
        if not 1 <= self.length <= 1024:
            raise misuse(f"a RegList holds 1 to 1024 registers, not {self.length}")
        super().__init__(dtype, name, self.length)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Reg]:
        return (self[index] for index in range(self.length))

    def __getitem__(self, index: Size) -> Reg:
        if isinstance(index, Var) and not index._fixed:
            raise misuse(f"`{self.name}` is indexed by a constant. Loop over it with `unroll`, not `range`")
        position = fixed(index, "a register's index")
        if not -self.length <= position < self.length:
            raise error_here("out-of-bounds", f"`{self.name}` has {self.length} registers, so there is no [{position}]")
        reg = Reg(self.dtype, self._own[position].name)
        reg._own = [self._registers()[position]]
        return reg

    def __setitem__(self, index: Size, value: Any) -> None:
        self[index].__ilshift__(value)  # after `regs[i] <<= x` this assigns the register to itself, which is nothing

    def fill(self, value: Number) -> None:
        """Every lane of every register gets `value`."""
        self.__ilshift__(number(value))


class MaskReg(Declared):
    """A bit for each lane of a register as wide as `dtype`."""

    _is_mask = True

    def __init__(self, dtype: DType, init_mode: MaskType = MaskType.ALL, name: str = "") -> None:
        super().__init__(dtype, name)
        if not isinstance(init_mode, MaskType):
            raise misuse(f"init_mode must come from MaskType, not be {init_mode!r}")
        compute("new_mask", self._own[0], [], option=init_mode)

    def __ilshift__(self, source: Any) -> Self:
        if not _is_scalar(source):
            return super().__ilshift__(source)
        self.update(source)
        return self

    def update(self, cnt: Size) -> None:
        """Turns on the first `cnt` lanes only. A Var is then lowered by a register's lanes, but not below 0."""
        register = one_register(self)
        compute("update_mask", register, [], value=whole(cnt, "a mask's count"))
        if isinstance(cnt, Var):
            cnt <<= Max(cnt - register.lanes, 0)
