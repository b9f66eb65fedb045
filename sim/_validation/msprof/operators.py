"""Which model stands for an operator of the export, and with which keys."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from itertools import product

from ..sheet import letters
from .attention import attention
from .problem import Problem
from .tensors import Tensor, Unknown

Tensors = Sequence[Tensor]
_COPY_ROW_BYTES = 1024
_LONGEST_SIDE = 1 << 26


def _matmul(inputs: Tensors, outputs: Tensors, grouped: bool = False) -> Problem:
    if len(inputs) < 2 or min(len(x.shape) for x in inputs[:2]) < 2:
        raise Unknown("its first two inputs are not matrices")
    a, b, *rest = inputs
    if a.dtype != b.dtype:
        raise Unknown(f"the model does not multiply {a.dtype} by {b.dtype}")
    c = outputs[0] if outputs and len(outputs[0].shape) >= 2 else None

    def same(size: int, other: int, *tensors: Tensor) -> bool:
        return size == other or (any(x.is_nz for x in tensors) and abs(size - other) < 32)

    # The export does not say which inputs are transposed. A layer's weights, [N, K], are the likeliest.
    fits = []
    for a_step, b_step in product((1, -1), (-1, 1)):
        (m, k), (depth, n) = a.shape[-2:][::a_step], b.shape[-2:][::b_step]
        if same(k, depth, a, b) and (not c or (same(m, c.shape[-2], a, c) and same(n, c.shape[-1], b, c))):
            fits.append((m, min(n, c.shape[-1]) if c else n, min(k, depth), a_step < 0, "nk" if b_step < 0 else "kn"))
    if not fits:
        raise Unknown("its shapes are not those of a product")
    m, n, k, a_is_transposed, b_layout = fits[0]
    a_count, b_count = (math.prod(x.shape[:-2]) for x in (a, b))
    batch = math.prod(c.shape[:-2]) if c and not grouped else max(a_count, b_count)
    problem = Problem("matmul", a.dtype, {"M": m, "N": n, "K": k}, {"b_layout": "nz" if b.is_nz else b_layout})
    if grouped and a_count < b_count:
        problem.shape["M"], problem.is_certain = -(-m // batch), False
        problem.assumed.append(f"{batch} groups of equal size")
    if b_count == 1:
        problem.shape["M"] *= batch
    elif batch > 1:
        problem.shape["batch"] = batch
    if max(problem.shape.values()) > _LONGEST_SIDE:
        raise Unknown(f"a side of its matrices is longer than {_LONGEST_SIDE:,}")
    if not b.is_nz and any(other[3] == a_is_transposed for other in fits[1:]):
        problem.assumed.append("that B lies as [N, K], since its shape fits either way")
    if a_is_transposed:
        problem.assumed.append("that a transposed A costs no more")
    if c and c.dtype and c.dtype != a.dtype:
        problem.schedule["out"] = c.dtype
    if a.dtype == "int8" and c and c.dtype in ("fp16", "bf16"):
        by_token = any(x.shape == (m,) and x.dtype == "fp32" for x in rest[int(m == n) :])
        problem.schedule["scales"] = "token" if by_token else "channel"
    elif any(x.shape for x in rest) and not grouped:
        problem.assumed.append("that its bias or scales are free")
    return problem


def _rows(family: str, x: Tensor, cols: int, *assumed: str) -> Problem:
    if not x.shape or x.size % cols:
        raise Unknown("its shapes are not those of rows")
    return Problem(family, x.dtype, {"rows": x.size // cols, "cols": cols}, assumed=list(assumed))


def _rms_norm(inputs: Tensors, outputs: Tensors) -> Problem:
    x, *rest = inputs
    return _rows("rms_norm", x, rest[0].size if rest and rest[0].shape else math.prod(x.shape[-1:]))


def _softmax(inputs: Tensors, outputs: Tensors) -> Problem:
    return _rows("softmax", inputs[0], math.prod(inputs[0].shape[-1:]), "that it works along the last axis")


def _swiglu(inputs: Tensors, outputs: Tensors) -> Problem:
    x, y = inputs[0], (outputs or inputs)[0]
    halved = next((axis for axis, sizes in enumerate(zip(x.shape, y.shape, strict=False)) if len({*sizes}) > 1), -1)
    if outputs and x.size != 2 * y.size:
        raise Unknown("its output is not half of its input")
    return _rows("swiglu", x, math.prod(x.shape[halved:]))


def _rope(inputs: Tensors, outputs: Tensors) -> Problem:
    """The inputs are x, or Q and K, and then cos and sin."""
    *turned, cos = [x for x in inputs if x.shape][:-1] or [Tensor((), "")]
    if not turned or any(x.size % cos.size or x.shape[-1] != cos.shape[-1] for x in turned):
        raise Unknown("its inputs are not x, cos and sin of one width")
    shape = {"rows": cos.size // cos.shape[-1], "H": sum(x.size for x in turned) // cos.size, "D": cos.shape[-1]}
    return Problem("rope", turned[0].dtype, shape, assumed=["that it turns the halves of a head, not neighbours"])


def _add(inputs: Tensors, outputs: Tensors, *assumed: str) -> Problem:
    if len(inputs) != 2 or len({(x.size, x.dtype) for x in (*inputs, *outputs[:1])}) > 1:
        raise Unknown("the model needs two inputs of one size and type")
    return _rows("elementwise", inputs[0], math.prod(inputs[0].shape[-1:]), *assumed)


def _copy(inputs: Tensors, outputs: Tensors) -> Problem:
    size_bytes = math.ceil(inputs[0].size_bytes)
    shape = {"rows": -(-size_bytes // _COPY_ROW_BYTES), "cols": -(-min(size_bytes, _COPY_ROW_BYTES) // 2)}
    assumed = [f"that it costs what a copy of 16-bit rows of {_COPY_ROW_BYTES} bytes does"]
    return Problem("copy", "fp16", shape, {"store": 1}, assumed, is_vendor=False)


# By the letters of an operator's type, without its version.
_KNOWN: dict[str, Callable[[Tensors, Tensors], Problem]] = {
    "(quant)?(batch)?matmul|gemm|b?mm": _matmul,
    "groupedmatmul": functools.partial(_matmul, grouped=True),
    "(prompt|incre)?flashattention|flashattention(varlen)?score|fusedinferattentionscore": attention,
    "(pagedattention(mask)?|unpadflashattention)(bf16|fp32)?(ndkernel)?": attention,
    "flashattention(unpadding|varlen)?scoregrad": functools.partial(attention, backward=True),
    "(gemma)?rmsnorm": _rms_norm,
    "softmax": _softmax,
    "swiglu": _swiglu,
    "rotarypositionembedding|rotarymul|applyrotaryposemb|rope": _rope,
    "add": _add,
    "sub|mul|maximum|minimum": lambda *tensors: _add(*tensors, "that it costs what an add does"),
    "tensormove": _copy,
}
_OWN_KERNEL = re.compile(r"^triton_|_?(kernel|custom|fwd|forward)(_\d+)?(?=_|$)", re.IGNORECASE)


def problem_of(kind: str, inputs: Tensors, outputs: Tensors) -> Problem:
    """`kind` is the operator's type. Raises `Unknown` with the reason."""
    for name in dict.fromkeys([kind, _OWN_KERNEL.sub("", kind)]):
        word = re.sub(r"^aclnn(inplace)?|v\d+$", "", letters(name))
        if build := next((build for names, build in _KNOWN.items() if re.fullmatch(names, word)), None):
            break
    else:
        raise Unknown("no model stands for it")
    if not any(x.shape for x in inputs) or not inputs[0].dtype:
        raise Unknown("the export lacks its shapes or types")
    if not all(x.size for x in (*inputs[:2], *outputs[:1])):
        raise Unknown("a tensor is empty")
    # An optional tensor that was left out may have the size 0.
    inputs, outputs = ([x if x.size else x._replace(shape=()) for x in group] for group in (inputs, outputs))
    problem = build(inputs, outputs)
    if name != kind:
        problem.assumed.insert(0, f"from its name, that it is a {problem.family}. The time is that of our own kernel")
        problem.is_certain = problem.is_vendor = False
    return problem
