"""Data races: two accesses to a byte, at least one a write, with no happens-before order.

Each pipe of each core is a thread with a vector clock (`clocks`), and flags carry clocks between
pipes and between cores (`cross_core_clocks`). An access to on-chip memory is checked at once
against its buffer's history (`on_chip`). An access to global memory is logged (`global_log`), and
the logs are searched when the launch ends (`sweep`, `cross_core`). docs/races.md explains it all.
"""
