"""The Ascend C library, under every front end.

A call that is exactly one instruction needs no code here: its family's module only imports it.
"""
