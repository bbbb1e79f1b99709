"""The high-level API's vector routines."""
