"""Lane-by-lane vector calls and the mask."""
