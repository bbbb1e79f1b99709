"""The race check. docs/races.md explains the algorithm."""
