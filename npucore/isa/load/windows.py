"""Image to column: where each element of a convolution's left matrix comes from and goes to.

The matrix has a row per position of the window, and a column per channel block, filter row,
filter column and channel, in that order.
"""

from typing import NamedTuple

import numpy as np

from npucore.contract.hardware import BLOCK_BYTES, FRACTAL_ROWS
from npucore.isa.load.fractals import FRACTAL_BYTES
from npucore.numerics.dtypes import Array

# Stands for the offset of an element that is padding.
OUTSIDE = -1


class FeatureMap(NamedTuple):
    """An image in L1, stored as (C1, H, W, C0), and the padding around it."""

    l1_h: int
    l1_w: int
    pad_left: int
    pad_right: int
    pad_top: int
    pad_bottom: int


class Window(NamedTuple):
    stride_w: int
    stride_h: int
    filter_w: int
    filter_h: int
    dilation_filter_w: int
    dilation_filter_h: int

    def positions(self, image: FeatureMap) -> tuple[int, int]:
        """How many times it fits down and across the padded image."""
        height = image.l1_h + image.pad_top + image.pad_bottom
        width = image.l1_w + image.pad_left + image.pad_right
        return (
            (height - (self.filter_h - 1) * self.dilation_filter_h - 1) // self.stride_h + 1,
            (width - (self.filter_w - 1) * self.dilation_filter_w - 1) // self.stride_w + 1,
        )


def sources(image: FeatureMap, window: Window, c0: int, rows: Array, columns: Array) -> Array:
    """The index in the image of the matrix's elements at `rows` and `columns`, which broadcast."""
    down, across = window.positions(image)
    out_y, out_x = np.divmod(rows, across)
    point, lane = np.divmod(columns, c0)
    plane, tap = np.divmod(point, window.filter_h * window.filter_w)
    tap_y, tap_x = np.divmod(tap, window.filter_w)
    y = out_y * window.stride_h + tap_y * window.dilation_filter_h - image.pad_top
    x = out_x * window.stride_w + tap_x * window.dilation_filter_w - image.pad_left
    inside = (out_y < down) & (y >= 0) & (y < image.l1_h) & (x >= 0) & (x < image.l1_w)
    return np.where(inside, ((plane * image.l1_h + y) * image.l1_w + x) * c0 + lane, OUTSIDE)


def in_fractals(rows: Array, columns: Array, size: int, down: int, across: int) -> Array:
    """Byte offsets in a matrix whose fractals lie `down` and `across` fractals apart."""
    band, row = np.divmod(rows, FRACTAL_ROWS)
    strip, lane = np.divmod(columns, BLOCK_BYTES // size)
    fractal = band * down + strip * across
    offsets: Array = fractal * FRACTAL_BYTES + row * BLOCK_BYTES + lane * size
    return offsets
