"""From a preset's name, a config.json or its contents to an `Architecture`."""

import functools
import json
import os
import re
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from .._diagnostics import UsageError
from .._files import StrPath, read_text
from .architecture import Architecture

ConfigLike = StrPath | Mapping[str, Any]

_MOST_BYTES = 4 << 20


class Config(NamedTuple):
    name: str
    family: str
    sizes: Architecture
    dtype: str  # of the activations, unless the caller names one
    notes: tuple[str, ...]


@functools.cache
def _table(name: str) -> dict[str, dict[str, Any]]:
    return tomllib.loads(resources.files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))


def _plain(name: str) -> str:
    """The same for `qwen3_moe`, `qwen3_moe_text` and `Qwen3MoeForCausalLM`; and for `llama-3-8b` and `Llama3_8B`."""
    return re.sub(r"(forcausallm|forconditionalgeneration|text)$", "", re.sub(r"[-_ ]", "", name.lower()))


def load_config(config: ConfigLike) -> Config:
    if isinstance(config, Mapping):
        return _parse("the config", config)
    if not isinstance(config, str | os.PathLike):
        raise UsageError(f"expected a preset's name, a config.json or a dict of its contents, not {config!r}")
    name, presets = os.fspath(config), _table("presets")
    path = os.path.expanduser(name)
    path = os.path.join(path, "config.json") if os.path.isdir(path) else path
    if not os.path.exists(path):
        if preset := next((key for key in presets if _plain(key) == _plain(name)), None):
            return _parse(preset, presets[preset])
        hint = "".join([f" Did you mean the preset {key!r}?" for key in presets if _plain(key) in _plain(name)][:1])
        raise UsageError(
            f"{name!r} is not a preset, and there is no file {path}.{hint} Give a model's config.json or its folder "
            f"(nothing is downloaded), or one of {', '.join(presets)}"
        )
    file = Path(os.path.abspath(path))
    return _parse(path, _read(path))._replace(name=file.parent.name if file.name == "config.json" else file.stem)


def _read(path: str) -> Mapping[str, Any]:
    text = read_text(path, _MOST_BYTES)
    try:
        contents = json.loads(text)
    except (ValueError, RecursionError) as error:
        at = getattr(error, "pos", 0)  # a failed download leaves a web page or a refusal in the file
        found = f"found {text[at : at + 60]!r}" if text[at:].strip() else "the file ends there"
        raise UsageError(f"{path} is not JSON: {error}; {found}") from None
    if not isinstance(contents, dict):
        raise UsageError(f"{path} must hold one JSON object, as a model's config.json does")
    return contents


def _family(source: str, keys: Mapping[str, Any]) -> str:
    """Its class and its type must both be known, since a new architecture often keeps the type of its parent."""
    families, classes = _table("families"), keys.get("architectures")
    known = {_plain(name): family for family, entry in families.items() for name in (family, *entry.get("also", ()))}
    names = [
        str(name) for name in (*(classes if isinstance(classes, list) else [classes]), keys.get("model_type")) if name
    ]
    if not names:
        raise UsageError(f"{source} has no model_type and no architectures, so it is not a model's config.json")
    if not all(_plain(name) in known for name in names):
        raise UsageError(
            f"{source}: the architecture {' / '.join(map(repr, names))} is not known. "
            f"The known ones are {', '.join(families)}"
        )
    return known[_plain(names[0])]


def _parse(source: str, whole: Mapping[str, Any]) -> Config:
    nested = isinstance(whole.get("text_config"), Mapping)
    keys = whole["text_config"] if nested else whole
    family = _family(source, keys if keys.get("model_type") or keys.get("architectures") else whole)
    entry = _table("families")[family]
    outer = {key: whole[key] for key in ("tie_word_embeddings", "torch_dtype", "dtype") if key in whole}
    values = {**(entry.get("nested", {}) if nested else {}), **entry.get("traits", {}), **outer, **keys}
    values["experts"] = values.get(_experts_key(keys))
    # A null stands for "none" where a size may be absent, and otherwise for the default.
    fields = Architecture.model_fields
    values = {k: v for k, v in values.items() if v is not None or (k in fields and fields[k].default is None)}
    try:
        sizes = Architecture.model_validate(values)
    except ValidationError as error:
        raise UsageError(f"{source}: {_complaint(error, keys)}") from None
    notes = ["Only the language model in text_config is timed."] * nested
    if quantised := whole.get("quantization_config") or keys.get("quantization_config"):
        method = quantised.get("quant_method") if isinstance(quantised, Mapping) else None
        notes.append(f"The config's quantisation ({method or 'unnamed'!r}) is not read: weight_dtype sets the type.")
    half = (values.get("dtype") or values.get("torch_dtype")) == "float16"
    return Config(source, family, sizes, "fp16" if half else "bf16", tuple(notes))


def _experts_key(keys: Mapping[str, Any]) -> str:
    """Each maker has its own name for the number of experts."""
    return next((key for key in ("n_routed_experts", "num_local_experts", "num_experts") if key in keys), "experts")


def _complaint(error: ValidationError, keys: Mapping[str, Any]) -> str:
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return cause
    key = _experts_key(keys) if problem["loc"][0] == "experts" else problem["loc"][0]
    if problem["type"] == "missing":
        return f"{key} is missing"
    return f"{key} is {problem['input']!r:.60}: {cause[0].lower()}{cause[1:]}"
