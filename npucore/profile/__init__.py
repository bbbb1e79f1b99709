"""Estimated timelines of launches and graph runs."""
