"""Gathers, scatters, broadcasts and transposes."""
