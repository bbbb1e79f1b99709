"""Moving elements within the unified buffer."""
