"""Who is collecting now. Every launch asks, so this module loads nothing else."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from npucore.profile._collector import Collector, NodeKernels

# Each gets the work of every thread.
collectors: list["Collector"] = []
# Set while a graph's step is profiled, to time its custom ops.
node_kernels: ContextVar["NodeKernels | None"] = ContextVar("npucore_node_kernels", default=None)
