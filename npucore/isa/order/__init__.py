"""Sorting and merging, always from the highest score down."""
