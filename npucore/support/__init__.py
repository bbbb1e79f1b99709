"""Plumbing that knows nothing of an NPU: errors, files, locks and lazy imports."""
