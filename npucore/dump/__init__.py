"""Dump files in the vendor's format."""
