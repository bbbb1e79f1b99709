"""Everything that crosses a hook."""
