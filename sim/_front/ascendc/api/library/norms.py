"""Normalisation. A shape is (rows, the length of one, their pitch)."""

from ...calls import Fields, Tensor
from .routine import FLOATS, Grid, Routine, library_api, line, packed, padded

Shape = tuple[int, int, int]
Optional = tuple[Tensor, ...]  # one tensor or none


def _rows(r: Routine, tensor: Tensor, shape: Shape) -> Grid:
    r.require(FLOATS, tensor.dtype)
    if not 0 < shape[1] <= shape[2]:
        r.call.fail(
            "operand", f"the tiling has rows of {shape[1]} that are {shape[2]} apart. Fill it in with its host function"
        )
    return r.load(Grid(tensor, *shape))


def _moments(r: Routine, x: Grid) -> tuple[Grid, Grid, Grid]:
    """The mean of each row, the rows less their means, and the variances."""
    mean = r.mean_of_rows(x)
    centred = r.do("sub", x, r.by_row(mean, x.cols))
    return mean, centred, r.mean_of_rows(r.do("mul", centred, centred))


def _inverse_deviation(r: Routine, variance: Grid, epsilon: float) -> Grid:
    return r.do("div", r.filled(variance, 1), r.do("sqrt", r.do("adds", variance, epsilon)))


def _scale_and_shift(r: Routine, dst: Grid, centred: Grid, rstd: Grid, gamma: Optional, beta: Optional) -> None:
    steps = [("mul", r.by_row(rstd, dst.cols))]
    steps += [(name, r.load(line(t[0], dst.cols)).down(dst.rows)) for name, t in (("mul", gamma), ("add", beta)) if t]
    for i, (name, operand) in enumerate(steps, 1):
        centred = r.do(name, centred, operand, into=dst if i == len(steps) else None)


def _store_lines(r: Routine, tensors: tuple[Tensor, ...], *values: Grid) -> None:
    for tensor, each in zip(tensors, values, strict=False):
        r.store(line(tensor, each.cols), each)


@library_api("LayerNorm", "DeepNorm")
def layer_norm(
    r: Routine,
    shape: Shape,
    dst: Tensor,
    src: Tensor,
    gamma: Optional,
    beta: Optional,
    epsilon: float,
    statistics: tuple[Tensor, ...],
    gives_rstd: int,
    sublayer: Tensor | None = None,
    alpha: float = 1,
) -> None:
    x = _rows(r, src, shape)
    if sublayer:
        x = r.do("add", r.do("muls", x, alpha), _rows(r, sublayer, shape))
    mean, centred, variance = _moments(r, x)
    _scale_and_shift(r, Grid(dst, *shape), centred, rstd := _inverse_deviation(r, variance, epsilon), gamma, beta)
    _store_lines(r, statistics, mean, rstd if gives_rstd else variance)


@library_api("Normalize")
def normalise(
    r: Routine,
    shape: Shape,
    dst: Tensor,
    src: Tensor,
    gamma: Optional,
    beta: Optional,
    epsilon: float,
    rstd_out: Optional,
    mean: Tensor,
    variance: Tensor,
) -> None:
    centred = r.do("sub", _rows(r, src, shape), r.by_row(line(mean, shape[0]), shape[1]))
    rstd = _inverse_deviation(r, line(variance, shape[0]), epsilon)
    _scale_and_shift(r, Grid(dst, *shape), centred, rstd, gamma, beta)
    _store_lines(r, rstd_out, rstd)


@library_api("RmsNorm")
def rms_norm(r: Routine, shape: Shape, dst: Tensor, src: Tensor, gamma: Tensor, epsilon: float) -> None:
    x = _rows(r, src, shape)
    rstd = _inverse_deviation(r, r.mean_of_rows(r.do("mul", x, x)), epsilon)
    _scale_and_shift(r, Grid(dst, *shape), x, rstd, (gamma,), ())


@library_api("BatchNorm")
def batch_norm(
    r: Routine, shape: Shape, dst: Tensor, src: Tensor, gamma: Tensor, beta: Tensor, epsilon: float, *statistics: Tensor
) -> None:
    """The moments are each column's, and `gamma` and `beta` have a value for each row."""
    x, (rows, cols, _) = _rows(r, src, shape), shape
    mean = r.do("muls", r.of_columns("add", x), 1 / max(rows, 1))
    centred = r.do("sub", x, mean.down(rows))
    variance = r.do("muls", r.of_columns("add", r.do("mul", centred, centred)), 1 / max(rows, 1))
    scaled = r.do("mul", centred, _inverse_deviation(r, variance, epsilon).down(rows))
    factor, shift = (r.by_row(r.load(line(tensor, rows)), cols) for tensor in (gamma, beta))
    r.do("add", r.do("mul", scaled, factor), shift, into=Grid(dst, *shape))
    _store_lines(r, statistics, mean, variance)


@library_api("GroupNorm")
def group_norm(
    r: Routine, t: Fields, dst: Tensor, src: Tensor, gamma: Tensor, beta: Tensor, epsilon: float, *statistics: Tensor
) -> None:
    """Each plane is padded to whole blocks."""
    if not t.g or t.c % t.g:
        r.call.fail("operand", f"{t.c} channels do not make {t.g} equal groups")
    planes, groups, each = t.n * t.c, t.n * t.g, t.c // t.g
    x = _rows(r, src, padded(src, planes, t.hw)[1:4])

    def by_group(values: Grid) -> Grid:
        return r.mean_of_rows(r.load(packed(r.mean_of_rows(values).tensor, groups, each)))

    def by_plane(values: Grid, *axes: tuple[int, int, int]) -> Grid:
        repeated = r.temp(1, planes)
        r.move(repeated.tensor, values.tensor, *axes or ((groups, each, 1), (each, 1, 0)))
        return r.by_row(repeated, t.hw)

    centred = r.do("sub", x, by_plane(mean := by_group(x)))
    variance = by_group(r.do("mul", centred, centred))
    factor, shift = (by_plane(r.load(line(tensor, t.c)), (t.n, t.c, 0), (t.c, 1, 1)) for tensor in (gamma, beta))
    scaled = r.do("mul", centred, by_plane(_inverse_deviation(r, variance, epsilon)))
    r.do("add", r.do("mul", scaled, factor), shift, into=padded(dst, planes, t.hw))
    _store_lines(r, statistics, mean, variance)


@library_api("LayerNormGrad")
def layer_norm_backward(
    r: Routine, shape: Shape, dst: Tensor, normalised: Tensor, grad: Tensor, src: Tensor, epsilon: float, *rest: Tensor
) -> None:
    rows, cols, _ = shape
    variance, mean, gamma = (r.load(line(t, count)) for t, count in zip(rest, (rows, rows, cols), strict=True))
    rstd = r.by_row(_inverse_deviation(r, variance, epsilon), cols)
    x = r.do("mul", r.do("sub", _rows(r, src, shape), r.by_row(mean, cols)), rstd)
    dy = r.do("mul", _rows(r, grad, shape), gamma.down(rows))
    along, level = r.mean_of_rows(r.do("mul", dy, x)), r.mean_of_rows(dy)
    level = r.do("sub", level, r.do("mul", along, r.mean_of_rows(x)))  # the given mean need not be the rows' own
    rest_of_dy = r.do("sub", r.do("sub", dy, r.by_row(level, cols)), r.do("mul", x, r.by_row(along, cols)))
    r.do("mul", rest_of_dy, rstd, into=Grid(dst, *shape))
    r.store(Grid(normalised, *shape), x)


@library_api("LayerNormGradBeta")
def weights_backward(r: Routine, shape: Shape, gamma: Tensor, beta: Tensor, normalised: Tensor, grad: Tensor) -> None:
    dy = _rows(r, grad, shape)
    _store_lines(
        r, (gamma, beta), r.of_columns("add", r.do("mul", dy, _rows(r, normalised, shape))), r.of_columns("add", dy)
    )


@library_api("WelfordUpdate")
def welford_update(r: Routine, p: Fields, src: Tensor, *tensors: Tensor) -> None:
    """`tensors` are the new means and sums of squares, then the old. Those past the computed length carry over."""
    done = p.abComputeLength
    new_mean, new_squares, mean, squares = (Grid(t, p.rnLength, done, p.abLength) for t in tensors)
    x = r.load(Grid(src, p.rnLength, done, p.abLength))
    step = r.do("sub", x, mean)
    moved = r.do("add", mean, r.do("muls", step, p.nRec))
    summed = r.do("add", squares, r.do("mul", step, r.do("sub", x, moved)))
    for new, old, value in (new_mean, mean, moved), (new_squares, squares, summed):
        if done < p.abLength and new.tensor != old.tensor:
            r.store(new._replace(cols=p.abLength), old._replace(cols=p.abLength))
        r.store(new, value)


@library_api("WelfordFinalize")
def welford_finalise(r: Routine, p: Fields, corrects: int, given: Optional, *tensors: Tensor) -> None:
    """`tensors` are the mean and the variance to write, then each lane's mean and sum of squares."""
    means, squares = (line(tensor, p.abLength) for tensor in tensors[2:])
    uneven = bool(given or p.tailCountLength)
    counts = r.load(line(given[0], p.abLength)) if given else r.filled(means, p.tailCount if uneven else p.rnLength)
    if uneven and not given:
        r.apply("fill", counts.part(cols=slice(p.headCountLength)), p.headCount)
    total = r.of_rows("add", r.do("mul", means, counts) if uneven else means)
    mean = r.do("muls", total, p.rRec if uneven else p.abRec)
    gaps = r.do("sub", means, r.by_row(mean, p.abLength))
    spread = r.of_rows("add", r.do("add", squares, r.do("mul", r.do("mul", gaps, gaps), counts)))
    _store_lines(r, tensors[:2], mean, r.do("muls", spread, p.rRecWithCorrection if corrects else p.rRec))
