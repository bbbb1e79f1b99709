"""Conversions, comparisons, selection and the scalar unit's bit counts."""

from npucore.asc._convert.casts import cast

__all__ = ["cast"]
