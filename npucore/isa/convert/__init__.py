"""Conversions, comparisons and selection."""

from npucore.isa.convert import casts, comparisons, dequantize, scalars, selection

__all__ = ["casts", "comparisons", "dequantize", "scalars", "selection"]
