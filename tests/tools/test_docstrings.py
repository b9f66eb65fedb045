"""`help()` says something about every public callable."""

import inspect
import typing

import pytest
from support.surface import members, public_objects

from ascendsim import a2, a5


def own_docstring(value):
    """Not one that is inherited, nor the signature that dataclass and NamedTuple put in its place."""
    doc = vars(value).get("__doc__") if isinstance(value, type) else value.__doc__
    made_up = isinstance(value, type) and (doc or "").startswith(f"{value.__name__}(")
    return None if made_up or doc == type(value).__doc__ else doc


def public_callables():
    micro = [(f"ascendsim.a5.micro.{name}", getattr(a5.micro, name)) for name in a5.micro.__all__]
    for name, value in [*public_objects(), *micro]:
        if callable(value) and not typing.get_origin(value):  # a type alias cannot have one
            yield name, value
        for member in members(value) if isinstance(value, type) else ():
            inner = inspect.getattr_static(value, member, None)
            for wrapper in ("fget", "func", "__func__"):  # of a property, a cached property, a class method
                inner = getattr(inner, wrapper, inner)
            if inspect.isfunction(inner) and member not in getattr(value, "__dataclass_fields__", ()):
                yield f"{name}.{member}", inner


def test_every_public_callable_has_a_docstring_of_its_own():
    found = dict(public_callables())
    assert {"ascendsim.Result.trace", "ascendsim.a5.micro.cadd", "ascendsim.tile.LocalTensor.T"} <= set(found)
    assert [name for name, value in found.items() if not own_docstring(value)] == []


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (a2.sub, "src1 - src2"),
        (a2.axpy, "src * val + dst"),
        (a2.cgmax, "maximum of each 32-byte block of src"),
        (a5.muldstadd, "dst * src0 + src1"),
        (a5.add, "`ascendsim.a2.add`"),
        (a5.Reg.muls, "self * value"),
        (a2.Tensor.cast, "self, converted to the type of dst"),
        (a2.wait_vec, "both vec units"),
    ],
)
def test_a_function_from_a_factory_is_described_in_the_names_of_its_parameters(function, words):
    assert words in function.__doc__
