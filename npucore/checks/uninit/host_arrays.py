"""What one launch can tell the next about a host array, though the host's writes go unseen."""

from collections.abc import Iterator
from typing import ClassVar
from weakref import finalize

import numpy as np

from npucore.contract.operands import POISON, Region, Storage
from npucore.memory.shadow import FROM_HOST, NEVER_WRITTEN, Origin, Shadow, home_of
from npucore.memory.window import address_of
from npucore.numerics.dtypes import Array, DType


class Leftovers:
    """The stored padding and the holes in the arrays of one owner, by host address."""

    # By the owner's id, since an array cannot be a key.
    _all: ClassVar[dict[int, "Leftovers"]] = {}

    def __init__(self) -> None:
        self._padding: dict[Origin, Array] = {}
        self._holes: dict[tuple[int, int], Array] = {}

    @classmethod
    def of(cls, storage: Storage) -> "Leftovers":
        owner = home_of(storage).owner
        if id(owner) not in cls._all:
            cls._all[id(owner)] = cls()
            finalize(owner, cls._all.pop, id(owner), None).atexit = False
        return cls._all[id(owner)]

    @classmethod
    def forget(cls, owner: object) -> None:
        if known := cls._all.get(id(owner)):
            known._padding.clear()
            known._holes.clear()

    @classmethod
    def padding_in(cls, region: Region, element: DType | None) -> Iterator[tuple[Array, Origin]]:
        """The storage offsets of earlier launches' padding that the host cannot have replaced.

        That is certain only for floats that still hold poison: no host writes that NaN.
        """
        known, data = cls._all.get(id(home_of(region.storage).owner)), region.storage.data
        if known is None or element is None or element.kind != "float":
            return
        for origin, addresses in list(known._padding.items()):
            offsets = addresses - address_of(data) - region.start
            offsets = offsets[(offsets >= 0) & (offsets < region.stop - region.start)]
            elements = data[region.start : region.stop].reshape(-1, element.size)
            offsets = offsets[(elements[offsets // element.size] == POISON).all(axis=-1)]
            if offsets.size:
                yield offsets + region.start, origin

    def keep_padding(self, storage: Storage, shadow: Shadow) -> None:
        """Replace what is known of the storage's bytes by what its launch has left."""
        first, codes = address_of(storage.data), shadow.codes
        outside = {
            origin: addresses[(addresses < first) | (addresses >= first + codes.size)]
            for origin, addresses in self._padding.items()
        }
        offsets = np.flatnonzero((codes != NEVER_WRITTEN) & (codes < FROM_HOST))
        for code in np.unique(codes[offsets]).tolist():
            origin, found = shadow.origin_of(code), first + offsets[codes[offsets] == code]
            outside[origin] = np.concatenate([outside.get(origin, found[:0]), found])
        self._padding = {origin: kept for origin, kept in outside.items() if kept.size}

    def still_missing(self, region: Region, holes: Array) -> Array:
        """The holes of a launch's output that the launches just before it have left too."""
        key = address_of(region.storage.data) + region.start, holes.size
        if (earlier := self._holes.pop(key, None)) is not None:
            holes = holes & np.unpackbits(earlier, count=holes.size).view(bool)
        if holes.any():
            self._holes[key] = np.packbits(holes)
        return holes
