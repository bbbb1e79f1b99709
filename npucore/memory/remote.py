"""Regions that one process registers, and another reads and writes."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from npucore.memory.allocation import Address, plain_address, whole_number
from npucore.memory.host import bytes_to_write
from npucore.memory.shadow import WRITTEN
from npucore.memory.sharing import Segment
from npucore.numerics.dtypes import Array
from npucore.support.errors import Status, UsageError, did_you_mean

_KEY_PREFIX = "rdma:"


class RemoteRegion(NamedTuple):
    """A range of the owner's addresses, and where its bytes are."""

    address: int
    size: int
    # Of the shared memory that it is part of; None for the pool.
    name: str | None
    segment_key: str
    offset: int

    def holds(self, address: int, size: int) -> bool:
        return self.address <= address and address + size <= self.address + self.size


def publish(regions: Sequence[RemoteRegion]) -> tuple[str, Segment]:
    """A key for `RemoteMemory`, and the table that it works for until that is released."""
    text = json.dumps(regions).encode()
    table = Segment.create(len(text))
    table.data[:] = np.frombuffer(text, np.uint8)
    return _KEY_PREFIX + table.key, table


class RemoteMemory:
    """What another process on this host registered under `key`, by that process's addresses.

    It holds nothing open, so it needs no closing, and fails once the owner has finalized.
    """

    def __init__(self, key: str) -> None:
        key = key.strip() if isinstance(key, str) else key
        if not isinstance(key, str) or not key.startswith(_KEY_PREFIX):
            raise UsageError(f"{key!r} is not a key from regist_rdma_remote_addr")
        table = _bytes_of(key.removeprefix(_KEY_PREFIX))
        try:
            self._regions = [RemoteRegion(*row) for row in json.loads(table.tobytes())]
        except (ValueError, TypeError):
            raise UsageError(f"{key!r} is not a key from regist_rdma_remote_addr") from None

    @property
    def regions(self) -> list[tuple[int, int]]:
        """The address and size of each region, in the order registered. The pool is last."""
        return [(region.address, region.size) for region in self._regions]

    def get_var_addr_and_size(self, name: str) -> tuple[int, int]:
        """The first region that was registered in the shared memory of this name."""
        named = {r.name: r for r in reversed(self._regions) if r.name is not None}
        if name not in named:
            raise unknown_name(name, named, "is registered")
        return named[name].address, named[name].size

    def read(self, address: Address, size: int) -> Array:
        """A copy of `size` bytes, as uint8."""
        return self._window("read", address, whole_number(size, "a size in bytes"))[:1].flatten()

    def write(self, address: Address, values: object) -> None:
        """Copy the bytes of an array, a tensor or `bytes`. If they do not fit, none is copied."""
        data = bytes_to_write(values)
        window = self._window("write", address, data.size)
        window[1:], window[0] = WRITTEN, data

    def _window(self, verb: str, address: Address, size: int) -> Array:
        """A row of bytes. In the pool, a second row tells which of them are written."""
        first = plain_address(address)
        for region in self._regions:
            if size >= 0 and region.holds(first, size):
                start = region.offset + first - region.address
                rows = _bytes_of(region.segment_key).reshape(1 if region.name else 2, -1)
                return rows[:, start : start + size]
        reason = "no registered region holds that address"
        for region in self._regions:
            if region.holds(first, 1):
                what = "the RDMA pool" if region.name is None else f"the region in {region.name!r}"
                reason = f"that is offset {first - region.address} of {what}, "
                reason += f"which has {region.size} bytes"
        message = f"cannot {verb} {size} bytes at {first:#x}: {reason}"
        raise UsageError(message, Status.GE_PARAM_INVALID)


def _bytes_of(segment_key: str) -> Array:
    try:
        return Segment.attach(segment_key).data
    except UsageError:
        raise UsageError(
            "the remote memory is gone: its owner has finalized or ended, or the key is mistyped",
            Status.GE_FAILED,
        ) from None


def unknown_name(name: str, known: Iterable[str], state: str) -> UsageError:
    advice = did_you_mean(str(name), known)
    return UsageError(f"no shared memory named {name!r} {state}{advice}", Status.GE_FAILED)
