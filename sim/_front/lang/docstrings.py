"""What `help()` shows for the functions and methods that factories make."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# What an instruction gives, from its sources a and b in order and its scalar s.
_RESULTS = {
    "add": "a + b",
    "sub": "a - b",
    "mul": "a * b",
    "div": "a / b",
    "vmax": "the larger of a and b",
    "vmin": "the smaller of a and b",
    "vand": "the bitwise and of a and b",
    "vor": "the bitwise or of a and b",
    "vxor": "the bitwise exclusive or of a and b",
    "prelu": "a where it is positive, else a * b",
    "abssub": "abs(a - b)",
    "expsub": "exp(a - b)",
    "muladddst": "a * b + dst",
    "muldstadd": "dst * a + b",
    "exp": "e to the power of a",
    "ln": "the natural logarithm of a",
    "log2": "the logarithm of a to base 2",
    "log10": "the logarithm of a to base 10",
    "rec": "1 / a",
    "sqrt": "the square root of a",
    "rsqrt": "1 / sqrt(a)",
    "abs": "the absolute value of a",
    "neg": "-a",
    "relu": "max(a, 0)",
    "vnot": "a with every bit inverted",
    "vcopy": "the value of a",
    "cast": "a, converted to the type of dst",
    "dup": "lane 0 of a, in every lane",
    "gather_mask": "the lanes of a that the mask has on, moved to the front",
    "adds": "a + s",
    "muls": "a * s",
    "vmaxs": "the larger of a and s",
    "vmins": "the smaller of a and s",
    "lrelu": "a where it is positive, else a * s",
    "axpy": "a * s + dst",
    "shiftls": "a shifted left by s bits",
    "shiftrs": "a shifted right by s bits, with its sign kept",
    "shiftrs_round": "a shifted right by s bits, plus the last bit shifted out",
    "cadd": "the sum of {whole} of a",
    "cmax": "the maximum of {whole} of a",
    "cmin": "the minimum of {whole} of a",
    "cgadd": "the sum of each 32-byte block of a",
    "cgmax": "the maximum of each 32-byte block of a",
    "cgmin": "the minimum of each 32-byte block of a",
    "cpadd": "the sum of each pair of neighbours in a",
    "mask_not": "not a",
    "mask_mov": "the bits of a",
    "mask_and": "a and b",
    "mask_or": "a or b",
    "mask_xor": "the exclusive or of a and b",
}
_REDUCTIONS = ("cadd", "cmax", "cmin", "cgadd", "cgmax", "cgmin", "cpadd")
_LOADS = {
    "single": "every lane gets element 0",
    "unpack": "lane 2 * i gets element i, and the other lanes zero",
    "unpack4": "lane 4 * i gets element i, and the other lanes zero",
    "upsample": "lane i gets element i // 2",
    "downsample": "lane i gets element 2 * i",
    "brcb": "element i fills 32-byte block i",
}
_STORES = {
    "single": "element 0 gets lane 0",
    "downsample": "element i gets lane 2 * i",
    "pack4": "element i gets lane 4 * i",
}
_WALK = """The operation runs `repeat` times over 256 bytes, by default enough to cover `dst`. Strides count 32-byte
blocks. By default they are dense, but a view 8 blocks wide advances a row each repeat (or stays, if it has one row),
and a view 1 block wide spreads that block over the repeat. `count=n` takes n consecutive elements instead, and
`count_per_rep=n` the first n of each repeat. Elements that the mask has off keep their value."""
_SLOW = " Subnormals are flushed to zero unless `algo=` keeps them."


def documented(function: F, doc: str, name: str | None = None) -> F:
    function.__doc__ = doc
    if name:
        function.__name__ = function.__qualname__ = name
    return function


def _result(name: str, whole: str, *sources: str, s: str = "") -> str:
    """The result of `name` in words, with the caller's names for the operands."""
    names = dict(zip("ab", sources, strict=False), s=s)
    return re.sub(r"\b[abs]\b", lambda letter: names[letter[0]], _RESULTS[name].format(whole=whole))


def on_ub(name: str, *sources: str) -> str:
    return f"On UB, element by element: `dst` gets {_result(name, '', *sources, s='val')}.\n\n{_WALK}"


def ub_reduction(name: str) -> str:
    return (
        f"On UB: `dst` gets {_result(name, 'each 256-byte repeat', 'src')}, packed side by side.\n\n"
        "`repeat` covers `src` by default. `dst_rep_stride` counts the results of one repeat, and the source strides\n"
        "count 32-byte blocks. Elements that the mask or `count_per_rep` has off are left out."
    )


def on_registers(name: str, *sources: str, slow: bool = False) -> str:
    result = _result(name, "all lanes", *sources, s="value")
    if name in _REDUCTIONS:
        return f"The lowest lanes of the register `dst` get {result}. Lanes that `mask` has off are left out."
    off = "" if name == "gather_mask" else " Lanes that `mask` has off become zero."
    return f"The register `dst` gets {result}.{off}{_SLOW * slow}"


def on_masks(name: str, *sources: str) -> str:
    return f"The mask `dst` gets {_result(name, '', *sources)}. Bits that `mask` has off are kept."


def as_method(name: str, whole: str) -> str:
    return f"For the right of `<<=`: {_result(name, whole, 'self', 'other', s='value')}."


def loading(pattern: str) -> str:
    return f"A load of a register from UB, in which {_LOADS[pattern]}."


def storing(pattern: str) -> str:
    return f"A store of a register to UB, in which {_STORES[pattern]}."
