"""Folding many elements into few."""
