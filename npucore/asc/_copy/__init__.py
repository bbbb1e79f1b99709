"""Copies between memories, and the atomic mode of those that end in global memory."""
