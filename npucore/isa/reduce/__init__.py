"""Folding many elements into few."""

from npucore.isa.reduce import groups, totals

__all__ = ["groups", "totals"]
