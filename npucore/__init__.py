"""An Ascend NPU in software."""
