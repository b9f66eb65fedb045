"""Ready-made kernels, each with its host code and a numpy reference. They are also examples to copy.

Each module has `run(*inputs, device=, mode=, **schedule)` and `reference(*inputs)`.
"""

__all__ = [
    "add",
    "attention_scores",
    "copy",
    "flash_attention",
    "matmul",
    "softmax",
    "tile_attention",
    "tile_matmul",
]
