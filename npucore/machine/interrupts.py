"""Stops launches from outside. Python's own Ctrl-C reaches only the main thread.

The interpreter delivers the exception, so a running kernel pays nothing for this, and a loop that
never calls the machine stops too. There are no locks here, since a signal handler calls in.
"""

import ctypes
import threading


class Traffic:
    """The threads that are in a launch, by their ids."""

    def __init__(self) -> None:
        # Those whose cores are running, and those that are gathering a launch's findings.
        self.running: set[int] = set()
        self.finishing: set[int] = set()
        # While set, a launch is interrupted as it starts.
        self.closed = False

    def interrupt_others(self) -> None:
        """Interrupt the cores that run on any thread but the main one."""
        for thread in self.running - {threading.main_thread().ident}:
            interrupt(thread)


def interrupt(thread: int) -> None:
    """Raise `KeyboardInterrupt` in a thread, as soon as it runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt)
    )


TRAFFIC = Traffic()
