"""Profiling as a plugin: it watches through the hooks, and loads nothing until asked."""
