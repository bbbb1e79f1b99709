"""Loads into L1, L0A and L0B, which feed the cube."""
