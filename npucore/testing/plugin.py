"""The pytest plugin. It does nothing until asked."""
