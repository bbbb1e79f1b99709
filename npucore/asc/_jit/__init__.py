"""`asc.jit`: rewrites a kernel to run by pyasc's rules, and launches it."""
