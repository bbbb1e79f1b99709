"""The live streams. A launch has ended when it returns, so a stream is only ever a handle."""

import itertools
import threading
from ctypes import c_void_p
from weakref import WeakKeyDictionary, ref

from npucore.device import Device
from npucore.support.errors import Status, UsageError

_lock = threading.RLock()
_handles = itertools.count(1)
# The device of each live stream.
_live: dict[int, ref[Device]] = {}
_defaults: WeakKeyDictionary[Device, int] = WeakKeyDictionary()


def create(device: Device) -> int:
    with _lock:
        handle = next(_handles)
        _live[handle] = ref(device)
    return handle


def default_of(device: Device) -> int:
    with _lock:
        if _defaults.get(device) not in _live:
            _defaults[device] = create(device)
        return _defaults[device]


def check_stream(stream: object) -> int:
    """The number of a live stream; anything else is refused."""
    if not isinstance(stream, c_void_p):
        raise UsageError(f"a stream must come from current_stream or create_stream, not {stream!r}")
    if stream.value is None or stream.value not in _live:
        message = "the stream has been destroyed, or did not come from create_stream"
        raise UsageError(message, Status.RUNTIME_INVALID_PARAMETER)
    return stream.value


def destroy(stream: object) -> None:
    with _lock:
        del _live[check_stream(stream)]


def destroy_all(device: Device) -> None:
    with _lock:
        for handle in [handle for handle, owner in _live.items() if owner() is device]:
            del _live[handle]
