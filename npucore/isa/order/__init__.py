"""Sorting and merging, always from the highest score down."""

from npucore.isa.order import merges, proposals, sorts

__all__ = ["merges", "proposals", "sorts"]
