"""Uses of data that nothing has written, found in the manner of MemorySanitizer.

Each byte has a shadow: its unknown bits, and the origin that says why (`shadow`, `global_shadow`,
`origins`). Instructions pass shadows from their reads to their writes (`propagation`). There is a
finding only where unknown bits start to matter, as in a store to global memory (`tracking`).
"""
