"""Counting in whole units."""


def ceil_div(size: int, unit: int) -> int:
    """How many units it takes to hold `size`."""
    return -(-size // unit)


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
