"""The kernel stops itself, since its length is no whole number of blocks."""

import asc


@asc.jit
def faulty(length: int):
    if length % 8 != 0:
        asc.printf("length %d is not a multiple of 8\n", length)
        asc.trap()  # error: trap


faulty[1](20)
