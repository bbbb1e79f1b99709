"""Calls between cores, and on a core's caches and system registers."""
