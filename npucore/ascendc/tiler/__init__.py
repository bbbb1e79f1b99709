"""Matmul tilings, made on the host. The search is npucore's own, so its choices are not CANN's."""
