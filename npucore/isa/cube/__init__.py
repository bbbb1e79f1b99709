"""The cube: matrix products, and the ways out of L0C."""
