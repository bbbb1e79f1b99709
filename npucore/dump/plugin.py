"""Dumps as a plugin: they watch through the hooks, and load nothing until one is asked for."""
