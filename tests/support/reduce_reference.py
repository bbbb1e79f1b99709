"""Reductions one scalar at a time."""

from hypothesis import strategies as st


def pairwise(values):
    """Add neighbours, then neighbouring sums, and so on. None takes no part."""
    values = list(values)
    while len(values) > 1:
        pairs = zip(values[::2], [*values[1::2], None], strict=False)
        values = [b if a is None else a if b is None else a + b for a, b in pairs]
    return values[0]


def lane_places(dtype, mask, repeat, block_stride, repeat_stride):
    """The index in the source of each lane of one repeat, or None if it is masked off."""
    per_block = 32 // dtype.itemsize
    bits = mask[0] | mask[1] << 64 if isinstance(mask, list) else 2**mask - 1
    return [
        (repeat * repeat_stride + lane // per_block * block_stride) * per_block + lane % per_block
        if bits >> lane & 1
        else None
        for lane in range(8 * per_block)
    ]


def values_at(source, places):
    return [None if place is None else source[place] for place in places]


masks = st.integers(1, 128) | st.tuples(st.integers(1, 2**64 - 1), st.integers(0, 2**64 - 1)).map(
    list
)
