"""The public surface as plain data. Run at a release, it prints the file that tests/surface keeps for it."""

import importlib
import inspect
import json
from enum import Enum

import typer.main

import ascendsim
from ascendsim._cli.commands import app
from ascendsim._tools.finder import find_model


def parameters(function):
    """As in a signature: `x` is required, `x=` has a default, and `*` starts those that go by keyword only."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []
    words = []
    for p in found:
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        words.append(stars + p.name + "=" * (p.default is not p.empty))
    return words


def members(kind):
    """The public names that our own classes give `kind`."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("ascendsim")]
    names = [name for base in ours for name in (*vars(base), *vars(base).get("__annotations__", ()))]
    return sorted({name for name in names if not name.startswith(("_", "model_"))})


def public_objects():
    modules = [
        "ascendsim",
        "ascendsim.a2",
        "ascendsim.a5",
        "ascendsim.ascendc",
        "ascendsim.tile",
        "ascendsim.modelling",
        "ascendsim.modelling.rows",
        "ascendsim.modelling.sequences",
        "ascendsim.models",
    ]
    for module in map(
        importlib.import_module, [*modules, *(f"ascendsim.models.{n}" for n in ascendsim.models.__all__)]
    ):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def surface():
    found = {}
    for name, value in public_objects():
        is_enum = isinstance(value, type) and issubclass(value, Enum)
        found[name] = parameters(value) if callable(value) and not is_enum else []
        for member in members(value) if isinstance(value, type) else ():
            inner = getattr(value, member, None)
            found[f"{name}.{member}"] = parameters(inner) if inspect.isroutine(inner) else []
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p.name + "=" * (not p.required) for p in command.params if p.param_type_name == "argument"]
        flags = [f"{flag}=" for p in command.params if p.param_type_name == "option" for flag in p.opts]
        found[f"command {name}"] = [*arguments, "*", *flags]
    for name in ascendsim.models.__all__:
        found[f"keys of {name}"] = ["*", *(f"{key}=" for key in find_model(name).keys())]  # noqa: SIM118
    return found


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(' '.join(v))}" for k, v in surface().items()) + "\n}")
