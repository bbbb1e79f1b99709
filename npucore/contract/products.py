"""What a Matmul object multiplies between the loads and stores that it issues."""

from typing import NamedTuple

from npucore.contract.operands import Access
from npucore.numerics.dtypes import DType


class Product(NamedTuple):
    """An m x k by k x n product, whose operands have just been loaded once."""

    name: str
    shape: tuple[int, int, int]
    # The m, n and k of the pieces in which the library does it.
    base: tuple[int, int, int]
    element: DType
    # None for a number that stands for a matrix.
    a: Access | None
    b: Access | None
