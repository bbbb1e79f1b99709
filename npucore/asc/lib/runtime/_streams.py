"""Streams. A launch has ended when it returns, so a stream is only ever a handle."""

import itertools
import threading
from weakref import WeakKeyDictionary, ref

from npucore.asc.lib.runtime.support import Stream
from npucore.asc.runtime._naming import names_errors
from npucore.device import Device, current_device
from npucore.device.device import device_with_id
from npucore.memory.allocation import whole_number
from npucore.support.errors import Status, UsageError

_lock = threading.RLock()
_handles = itertools.count(1)
# The device of each live stream.
_live: dict[int, ref[Device]] = {}
_defaults: WeakKeyDictionary[Device, int] = WeakKeyDictionary()


@names_errors
def create_stream(priority: int = 0) -> Stream:
    """A new stream on the selected device. Nothing ever queues, so priority has no effect."""
    whole_number(priority, "a stream's priority")
    return Stream(_create(current_device()))


@names_errors
def current_stream(device_id: int | None = None) -> Stream:
    """The default stream of a device."""
    device = device_with_id(device_id)
    with _lock:
        if _defaults.get(device) not in _live:
            _defaults[device] = _create(device)
        return Stream(_defaults[device])


@names_errors
def destroy_stream(stream_handle: Stream | None) -> None:
    """End a stream. Its handle is refused from then on."""
    if stream_handle is not None:
        with _lock:
            del _live[check_stream(stream_handle)]


@names_errors
def synchronize(stream_handle: Stream | None = None, timeout: int = 0) -> None:
    """Return at once, as the stream's work is done."""
    if stream_handle is not None:
        check_stream(stream_handle)


def synchronize_device() -> None:
    """Return at once, as the device's work is done."""


def check_stream(stream: object) -> int:
    """The number of a live stream; anything else is refused."""
    if not isinstance(stream, Stream):
        raise UsageError(f"a stream must come from current_stream or create_stream, not {stream!r}")
    if stream.value is None or stream.value not in _live:
        message = "the stream has been destroyed, or did not come from create_stream"
        raise UsageError(message, Status.RUNTIME_INVALID_PARAMETER)
    return stream.value


def destroy_streams(device: Device) -> None:
    with _lock:
        for handle in [handle for handle, owner in _live.items() if owner() is device]:
            del _live[handle]


def _create(device: Device) -> int:
    with _lock:
        handle = next(_handles)
        _live[handle] = ref(device)
    return handle
