"""The matrix products that observers are told of."""

from typing import NamedTuple

from npucore.contract.operands import Access
from npucore.numerics.dtypes import DType


class Product(NamedTuple):
    """The cube multiplies an m x k matrix by a k x n matrix."""

    m: int
    n: int
    k: int
    # The type of the left matrix.
    element: DType
    # Whether float32 inputs are first rounded to HF32.
    hf32: bool = False


class TiledProduct(NamedTuple):
    """A product that a Matmul object computes in tiles. It has just loaded each operand once."""

    # The call that does it, such as `iterate`.
    name: str
    product: Product
    # The m, n and k of one tile.
    base: tuple[int, int, int]
    # None for a scalar that stands for a matrix.
    a: Access | None
    b: Access | None
