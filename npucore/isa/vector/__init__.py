"""The vector unit's lane-wise instructions, and the addressing that all its families share."""
