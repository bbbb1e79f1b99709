"""Bytes that several processes see."""

import os
import re
import shutil
import sys
import threading
import weakref
from functools import cache
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory

import numpy as np

from npucore.memory.window import address_of, window
from npucore.support.errors import NpuError, Status, UsageError
from npucore.support.leftovers import SEGMENT_FOLDER, clear_leftovers, segment_name
from npucore.support.locks import hold

_KEY = re.compile(r"(?P<name>\w+):(?P<size>[1-9]\d*):(?P<tracker>\d+)")
# Opening a segment is two steps for Python's resource tracker, which threads must not interleave.
_opening = threading.Lock()
_clear_once = cache(clear_leftovers)


class Segment:
    """Shared bytes. They stay mapped while `data` or a view of it lives."""

    def __init__(self, memory: SharedMemory, size: int, key: str, *, owned: bool) -> None:
        self.key = key
        assert memory.buf is not None
        self.data = window(address_of(np.frombuffer(memory.buf, np.uint8)), size, memory)
        self._unlink = weakref.finalize(self, _unlink, memory, os.getpid()) if owned else None

    @classmethod
    def create(cls, size: int) -> "Segment":
        """New bytes, whose name lasts until `release` or the end of this process."""
        _clear_once()
        try:
            # A segment that outgrows such a folder kills the process on first touch.
            if SEGMENT_FOLDER.is_dir() and size > shutil.disk_usage(SEGMENT_FOLDER).free:
                raise OSError(f"{SEGMENT_FOLDER} has too little room")
            memory = _create(size)
        except (OSError, OverflowError) as error:
            message = f"the host cannot share {size} bytes: {error}"
            raise NpuError(message, Status.OUT_OF_MEMORY) from None
        return cls(memory, size, f"{memory.name}:{size}:{_tracker()}", owned=True)

    @classmethod
    def attach(cls, key: str) -> "Segment":
        """The bytes that some process created under `key`."""
        parts = _KEY.fullmatch(key) if isinstance(key, str) else None
        if parts is None:
            raise UsageError(f"{key!r} is not a key from share()")
        try:
            with _opening:
                memory = _open(parts["name"], int(parts["tracker"]))
        except FileNotFoundError:
            raise UsageError(f"the allocation shared as {key} has been freed") from None
        if int(parts["size"]) > memory.size:
            raise UsageError(f"{key!r} is not a key from share()")
        return cls(memory, int(parts["size"]), key, owned=False)

    def release(self) -> None:
        """Withdraw the name, if it is ours. Those already attached keep their bytes."""
        if self._unlink is not None:
            self._unlink()


def _create(size: int) -> SharedMemory:
    """It is held for as long as it is open, so that no other run takes it for a leftover."""
    while True:
        memory = SharedMemory(segment_name(), create=True, size=size)
        if not SEGMENT_FOLDER.is_dir():
            return memory
        hold(memory._fd)  # type: ignore[attr-defined]
        if os.fstat(memory._fd).st_nlink:  # type: ignore[attr-defined]
            return memory
        resource_tracker.unregister(f"/{memory.name}", "shared_memory")


def _unlink(memory: SharedMemory, creator: int) -> None:
    if os.getpid() == creator:
        memory.unlink()


def _tracker() -> int:
    """Identifies the helper process that removes this process's segments if it is killed."""
    descriptor = resource_tracker.getfd() if os.name == "posix" else None
    return 0 if descriptor is None else os.fstat(descriptor).st_ino


def _open(name: str, owners_tracker: int) -> SharedMemory:
    if sys.version_info >= (3, 13):
        return SharedMemory(name, track=False)
    memory = SharedMemory(name)
    # Opening registered it, and a tracker other than the owner's would remove it on our exit.
    if _tracker() != owners_tracker:
        resource_tracker.unregister(f"/{name}", "shared_memory")
    return memory
