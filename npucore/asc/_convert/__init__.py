"""Conversions, comparisons, selection and the scalar unit's bit counts."""
