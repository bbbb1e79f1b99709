"""Element types, rounding and saturation."""
