"""`torch.npu`. All work has ended when its call returns, so nothing here ever waits."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

import torch

from npucore.asc._torch import refuse_other_names
from npucore.asc._torch.places import NPU, UNORDERED, card_id
from npucore.asc.lib import runtime
from npucore.device.device import device_with_id
from npucore.device.scopes import current_scope
from npucore.support.errors import UsageError

__getattr__ = refuse_other_names("torch.npu")

current_device = runtime.current_device
device_count = runtime.device_count
is_available = runtime.is_available
is_initialized = runtime.is_initialized


def init() -> None:
    runtime.use_npu()


def set_device(device: Any) -> None:
    runtime.set_device(card_id(device))


@contextmanager
def device(device: Any) -> Iterator[None]:
    """Select a device for the length of a `with` block."""
    before = current_device()
    set_device(device)
    try:
        yield
    finally:
        runtime.set_device(before)


def synchronize(device: Any = None) -> None:
    card_id(device)


def empty_cache() -> None:
    """Nothing is cached."""


def set_compile_mode(jit_compile: bool = False) -> None:
    """torch's own operators run on the CPU, so none is compiled either way."""


def get_device_name(device_name: Any = None) -> str:
    return device_with_id(card_id(device_name)).soc.name


@dataclass(frozen=True)
class _Properties:
    name: str
    total_memory: int
    cube_core_num: int
    vector_core_num: int


def get_device_properties(device_name: Any = None) -> _Properties:
    soc = device_with_id(card_id(device_name)).soc
    keys = ("MEMORY_SIZE", "AICORE_CNT", "VECTOR_CORE_CNT")
    return _Properties(soc.name, *(int(soc.device.get(key) or 0) for key in keys))


def manual_seed(seed: int) -> None:
    """Seed the CPU's generator, which the card's tensors draw from too."""
    torch.default_generator.manual_seed(int(seed))


manual_seed_all = manual_seed


def _is_in_bad_fork() -> bool:
    """`torch.manual_seed` asks this of every device."""
    return False


class Event:
    """A moment on the host's clock."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        self._timed = enable_timing
        self._seconds: float | None = None

    def record(self, stream: "Stream | None" = None) -> None:
        self._seconds = time.perf_counter()

    def wait(self, stream: "Stream | None" = None) -> None:
        """The event has already happened."""

    def synchronize(self) -> None:
        """The event has already happened."""

    def query(self) -> bool:
        return True

    def elapsed_time(self, end_event: Self) -> float:
        """The milliseconds that the simulation took."""
        if not (self._timed and end_event._timed):
            raise UsageError("elapsed_time needs events made with enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise UsageError("elapsed_time needs both events to have been recorded")
        current_scope().say_once("torch.npu.Event times the simulation, not a card")
        return (end_event._seconds - self._seconds) * 1000


class Stream:
    """`npu_stream` is the handle for `kernel[blocks, stream]`."""

    def __init__(self, device: Any = None, priority: int = 0, *, _handle: Any = None) -> None:
        self.device = torch.device(NPU, card_id(device))
        with _on_device(self.device):
            self.npu_stream = _handle or runtime.create_stream(priority)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.npu_stream.value == other.npu_stream.value

    def __hash__(self) -> int:
        return hash(self.npu_stream.value)

    def synchronize(self) -> None:
        runtime.synchronize(self.npu_stream)

    def query(self) -> bool:
        return True

    def wait_event(self, event: Event) -> None:
        """The event has already happened."""

    def wait_stream(self, stream: Self) -> None:
        """The other stream's work is done."""

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event


_on_device = device  # a parameter of that name hides it above
_chosen: ContextVar[Stream | None] = ContextVar("npucore_torch_stream", default=None)


def default_stream(device: Any = None) -> Stream:
    return Stream(device, _handle=runtime.current_stream(card_id(device)))


def current_stream(device: Any = None) -> Stream:
    chosen = _chosen.get()
    if chosen is not None and chosen.device.index == card_id(device):
        return chosen
    return default_stream(device)


def set_stream(stream: Stream) -> None:
    _note_choice(stream)
    _chosen.set(stream)


@contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    """Select a stream, and its device, for the length of a `with` block."""
    _note_choice(stream)
    token = _chosen.set(stream or _chosen.get())
    try:
        with device(stream and stream.device):
            yield
    finally:
        _chosen.reset(token)


def _note_choice(stream: Stream | None) -> None:
    if stream is not None and stream != default_stream(stream.device):
        current_scope().say_once(UNORDERED)
