"""What a vector core does to a chunk of sums: scale, activate, convert and store."""

from dataclasses import dataclass

from ascendsim.a5 import (
    DT,
    DBuff,
    GMTensor,
    Position,
    Reg,
    RoundMode,
    Tensor,
    Var,
    adds,
    bar_v,
    cast,
    div,
    exp,
    gm_to_ub_pad,
    mul,
    muls,
    range,
    relu,
    vf,
    vmins,
)
from ascendsim.modelling import DType, Size, round_up
from ascendsim.modelling.rows import Ring, RowFolder, Strided, Tile, across, in_place, loaded, registers_of

# GELU in its tanh form is x / (1 + exp(-x * (LINEAR + CUBIC * x * x))).
GELU_LINEAR = 1.5957691216057308
GELU_CUBIC = GELU_LINEAR * 0.044715
_LARGEST_EXPONENT = 80.0  # keeps exp finite in fp32
_SCALE_SLOTS = 4  # a chunk is done sooner than a load arrives


Scales = tuple[GMTensor | None, GMTensor | None]  # [batch, M] and [batch, N]


@dataclass(frozen=True)
class Recipe:
    """C = activation(sums * factor * the scales of A's rows * those of B's columns)."""

    activation: str
    factor: float
    registers: bool


def _gelu(y: Tensor, x: Tensor, count: Size) -> None:
    mul(y, x, x, count=count)
    bar_v()
    muls(y, y, -GELU_CUBIC, count=count)
    bar_v()
    adds(y, y, -GELU_LINEAR, count=count)
    bar_v()
    mul(y, y, x, count=count)
    bar_v()
    vmins(y, y, _LARGEST_EXPONENT, count=count)
    bar_v()
    exp(y, y, count=count)
    bar_v()
    adds(y, y, 1.0, count=count)
    bar_v()
    div(y, x, y, count=count)


_ACTIVATIONS = {
    "none": lambda y, x, count: adds(y, x, 0, count=count),
    "relu": lambda y, x, count: relu(y, x, count=count),
    "gelu": _gelu,
}


class Finisher:
    """With operations on UB. A chunk has `shape`, of which the padding is worked on but never stored."""

    def __init__(self, c: GMTensor, scales: Scales, recipe: Recipe, sum_dtype: DType, shape: list[int]) -> None:
        self.c, self.scales, self.recipe, self.shape = c, scales, recipe, shape
        self.slot = Var(0)
        self._allocate(sum_dtype)
        widths = round_up(shape[0], 8), shape[1]
        self.scale_rings = [
            None if scale is None else Ring(_SCALE_SLOTS, DT.float, [1, width], name)
            for scale, width, name in zip(scales, widths, ("scale_a", "scale_b"), strict=True)
        ]

    def _allocate(self, sum_dtype: DType) -> None:
        dtype, shape = self.c.dtype, self.shape
        work_dtype = DT.float if dtype.is_float else DT.int
        self.widened = Tensor(work_dtype, shape, Position.UB, "widened") if sum_dtype is not work_dtype else None
        self.activated = DBuff(work_dtype, shape, Position.UB, "activated")
        self.narrowed = DBuff(dtype, shape, Position.UB, "narrowed") if dtype is not work_dtype else None
        self.folder = None if self.scales[0] is None else RowFolder(shape[0])

    def finish(self, sums: Tensor, batch: Size, row: Size, rows: Size, col: Size, cols: Size) -> None:
        """`sums` is the chunk of C that starts at `row` and `col`."""
        place = slice(row, row + rows), slice(col, col + cols)
        parts = [None if ring is None else ring.take() for ring in self.scale_rings]
        for part, scale, span in zip(parts, self.scales, place, strict=True):
            if part is not None and scale is not None:
                gm_to_ub_pad(part, scale[batch, span])
        self.c[batch, *place] <<= self._compute(sums, rows, *parts)

    def _compute(self, x: Tensor, rows: Size, scale_a: Tensor | None, scale_b: Tensor | None) -> Tensor:
        count, chunk = rows * self.shape[1], Tile(0, rows, 0, self.shape[1], self.shape[0])
        if self.widened is not None:
            cast(self.widened, x, count=count)
            bar_v()
            x = self.widened
        if scale_b is not None:
            across(mul, chunk, x, x, Strided(scale_b, 0))
        if scale_a is not None and self.folder is not None:
            across(mul, chunk, x, x, self.folder.spread(scale_a, chunk))
        if self.recipe.factor != 1:
            in_place(muls, chunk, x, self.recipe.factor)
        y = self.activated[self.slot]
        _ACTIVATIONS[self.recipe.activation](y, x, count)
        bar_v()
        if self.narrowed is None:
            return y
        cast(self.narrowed[self.slot], y, round_mode=RoundMode.TO_EVEN, count=count)
        return self.narrowed[self.slot]


@vf()
def dequantise(
    out: Tensor, sums: Tensor, scale_a: Tensor | None, scale_b: Tensor | None, rows: Size, recipe: Recipe
) -> None:
    pitch = int(out.shape[1])
    for row in range(rows):
        by_row = None if scale_a is None else loaded(scale_a[row].single())
        for col in registers_of(pitch):
            raw = Reg(sums.dtype)
            raw <<= sums[row * pitch + col]
            x = raw if sums.dtype is DT.float else loaded(raw.astype(DT.float))
            if scale_b is not None:
                x <<= x * loaded(scale_b[col])
            if by_row is not None:
                x <<= x * by_row
            if recipe.factor != 1:
                x <<= x * recipe.factor
            if recipe.activation == "gelu":
                x <<= x / (((x * x * -GELU_CUBIC + -GELU_LINEAR) * x).vmins(_LARGEST_EXPONENT).exp() + 1.0)
            elif recipe.activation == "relu":
                x <<= x.relu()
            out[row * pitch + col] <<= x


class RegisterFinisher(Finisher):
    """The same in one register function."""

    def _allocate(self, sum_dtype: DType) -> None:
        self.finished = DBuff(self.c.dtype, self.shape, Position.UB, "finished")

    def _compute(self, x: Tensor, rows: Size, scale_a: Tensor | None, scale_b: Tensor | None) -> Tensor:
        dequantise(self.finished[self.slot], x, scale_a, scale_b, rows, self.recipe)
        return self.finished[self.slot]
