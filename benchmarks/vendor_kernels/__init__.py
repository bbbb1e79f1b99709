"""Kernels that do the work of examples in Huawei's asc-devkit, in the same tiles and order.

Each `run` launches once and checks the result. The default sizes are those of the examples.
"""
