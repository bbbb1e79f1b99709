"""Bytes that several processes see."""

import os
import re
import shutil
import sys
import threading
import weakref
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np

from npucore.contract.errors import NpuError, Status, UsageError
from npucore.memory.window import address_of, window

_KEY = re.compile(r"(?P<name>\w+):(?P<size>[1-9]\d*):(?P<tracker>\d+)")
# Where there is such a folder, a segment that outgrows it kills the process on first touch.
_BACKING_FOLDER = Path("/dev/shm")
# Opening a segment is two steps for Python's resource tracker, which threads must not interleave.
_opening = threading.Lock()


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
        try:
            if _BACKING_FOLDER.is_dir() and size > shutil.disk_usage(_BACKING_FOLDER).free:
                raise OSError(f"{_BACKING_FOLDER} has too little room")
            memory = SharedMemory(create=True, size=size)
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
