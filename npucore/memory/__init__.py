"""Global memory: allocations, memory shared between processes, and mapped host arrays."""
