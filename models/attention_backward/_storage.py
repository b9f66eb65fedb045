"""Where the rows of a head lie in GM, for the host and for the kernel.

The inputs have the shapes of `to_gm`. A gradient and its float sum have the same order, but are one matrix of rows,
so that they can be cleared and cast with no regard to heads or lengths. SBH is BSND for one sequence of B * H heads.
"""

import math
from typing import Any, NamedTuple

from ascendsim.a2 import GMTensor
from ascendsim.modelling import Size, empty_like, reshaped
from ascendsim.modelling.sequences import from_gm, shape_in_gm, to_gm, tokens_of

from ._shape import Shape, Side


class Place(NamedTuple):
    """A position of one head."""

    batch: Size
    first_token: Size  # of the sequence, under BSND and TND
    head: Size
    position: Size


class Storage:
    """For the tensors of one side: Q, O, dO and dQ, or K, V, dK and dV."""

    def __init__(self, shape: Shape, side: Side) -> None:
        self._side, self._layout, self._given = side, shape.layout, (shape.B, side.heads, side.longest)
        self._merged = shape.layout == "SBH"
        self._axes = (1, shape.B * side.heads, side.longest) if self._merged else self._given
        self._order = ("BSND", side.lengths[:1]) if self._merged else (shape.layout, side.lengths)
        self._stored = shape_in_gm((*self._axes, 1), *self._order)[:-1]
        self.rows = math.prod(self._stored)
        self.row_step = 1 if shape.layout == "BNSD" else self._axes[1]  # from one position to the next

    def stored(self, tensor: Any) -> Any:
        return to_gm(reshaped(tensor, (*self._axes, tensor.shape[-1])), *self._order)

    def gradient_of(self, tensor: Any) -> Any:
        return empty_like(tensor, (self.rows, tensor.shape[-1]), tensor.dtype)

    def restored(self, gradient: Any) -> Any:
        width = gradient.shape[-1]
        tensor = from_gm(reshaped(gradient, (*self._stored, width)), (*self._axes, width), *self._order)
        return reshaped(tensor, (*self._given, width))

    def window(self, tensor: GMTensor, place: Place, start: Size, count: Size) -> GMTensor:
        """`count` positions of an input, from `start` past `place`."""
        batch, first_token, head, position = self._in_gm(place)
        return tokens_of(tensor, batch, first_token, head, position + start, count)

    def row(self, place: Place, start: Size) -> Size:
        """The row of a gradient that is `start` positions past `place`."""
        batch, first_token, head, position = self._in_gm(place)
        if self._layout == "BNSD":
            return (batch * self._side.heads + head) * self._side.longest + position + start
        return (first_token + position + start) * self.row_step + head

    def _in_gm(self, place: Place) -> Place:
        return Place(0, 0, place.batch * self._side.heads + place.head, place.position) if self._merged else place
