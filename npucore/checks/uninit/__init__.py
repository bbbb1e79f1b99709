"""The check for unwritten data."""
