"""What models of attention share: the lengths of sequences, and their layouts in GM. See docs/modelling.md."""

from ._layout import first_tokens, from_gm, heads_of, shape_in_gm, to_gm, tokens_of
from ._lengths import Batch, checked_lengths, whole_numbers

__all__ = [
    "Batch",
    "checked_lengths",
    "first_tokens",
    "from_gm",
    "heads_of",
    "shape_in_gm",
    "to_gm",
    "tokens_of",
    "whole_numbers",
]
