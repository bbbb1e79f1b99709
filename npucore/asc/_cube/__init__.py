"""The cube's calls."""
