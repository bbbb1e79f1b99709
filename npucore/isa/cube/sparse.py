"""The product with a 2-in-4 matrix, whose weights are put back where their indices say."""

from functools import partial

import numpy as np

from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Effect, Traced
from npucore.contract.operands import POISON, Pointer
from npucore.isa.cube.fractals import right_matrix
from npucore.isa.cube.products import follow_product, store_sums
from npucore.isa.load.sparse import SparseIndices
from npucore.machine.core import Core
from npucore.numerics.dtypes import INT32, Array

GROUP, KEPT = 4, 2
_MAX_INDEX = GROUP - KEPT


def sparse_product(m: int, n: int, k: int, core: Core, right: Pointer) -> Effect:
    """The effect that takes A, the kept weights, perhaps C's first value, and C."""
    table, site = core.state(SparseIndices).values, core.site
    places = right.offset + right_matrix(n, k // KEPT, 1).offsets.reshape(n, -1, KEPT)

    def multiply(left: Array, kept: Array, *rest: Array) -> None:
        indices = table.take(places, mode="clip")
        if (worst := int(indices.max())) > _MAX_INDEX:
            core.report(*_index_fault(worst), locations=[core.locate(site, Pipe.M)])
        # The first index counts from a group's first row, the second from its second row.
        rows = indices + np.arange(KEPT)
        hits = rows[..., None] == np.arange(GROUP)
        weights = (kept.reshape(n, -1, KEPT, 1) * hits).sum(axis=2, dtype=np.float64)
        sums = left.astype(np.float64).reshape(m, k) @ weights.reshape(n, k).T
        store_sums(sums, INT32, False, *rest)

    return Traced(multiply, partial(follow_product, m, n, INT32))


def _index_fault(index: int) -> tuple[Kind, str, str]:
    if index == POISON:
        return (
            Kind.UNINITIALIZED,
            "[[mmad_with_sparse]] uses weights whose indices were never loaded",
            "fill all of [[filter]] with [[load_data_with_sparse]]",
        )
    return (
        Kind.BAD_PARAMETER,
        f"[[mmad_with_sparse]] meets an index of {index}, but indices run from 0 to {_MAX_INDEX}",
        "the second index of a pair is its weight's place in the group, minus 1",
    )
