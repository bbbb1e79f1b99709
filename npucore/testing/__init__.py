"""Testing kernels with pytest, and testing backends."""
