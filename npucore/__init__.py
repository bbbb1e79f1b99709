"""An Ascend NPU in software.

PYTEST_DONT_REWRITE: pytest would otherwise warn when this is imported before it starts.
"""
