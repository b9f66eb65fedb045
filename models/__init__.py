"""Ready-made kernels, each with its host code and a numpy reference. They are also examples to copy.

Each module has `run(*inputs, device=, mode=, **schedule)` and `reference(*inputs)`, and describes itself in
`MODEL`. They import public names only: docs/modelling.md says how to make one of your own.
"""

import importlib as _importlib
import types as _types

__all__ = [
    "add",
    "attention_backward",
    "attention_scores",
    "copy",
    "flash_attention",
    "matmul",
    "mla",
    "rms_norm",
    "rope",
    "softmax",
    "swiglu",
    "tile_attention",
    "tile_matmul",
]


def __getattr__(name: str) -> _types.ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _importlib.import_module(f".{name}", __name__)
