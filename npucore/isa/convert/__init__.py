"""Conversions, comparisons and selection."""
