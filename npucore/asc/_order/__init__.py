"""Sorting, merging and region proposals."""

from npucore.asc._order.merges import (
    MrgSort4Info,
    MrgSortSrcList,
    get_mrg_sort_result,
    mrg_sort,
    mrg_sort4,
)
from npucore.asc._order.sorts import (
    get_sort_len,
    get_sort_offset,
    proposal_concat,
    proposal_extract,
    rp_sort16,
    sort,
    sort32,
)

__all__ = [
    "MrgSort4Info",
    "MrgSortSrcList",
    "get_mrg_sort_result",
    "get_sort_len",
    "get_sort_offset",
    "mrg_sort",
    "mrg_sort4",
    "proposal_concat",
    "proposal_extract",
    "rp_sort16",
    "sort",
    "sort32",
]
