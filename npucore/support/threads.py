"""Ctrl-C for any thread. Python's own reaches only the main one."""

import ctypes


def interrupt(thread: int) -> None:
    """Raise `KeyboardInterrupt` in a thread, as soon as it runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
    )
