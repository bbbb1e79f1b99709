"""Collecting, merging, silencing and rendering findings."""
