"""Sorting, merging and region proposals."""
