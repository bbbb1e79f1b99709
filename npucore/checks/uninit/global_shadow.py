"""The shadow of global memory during one launch. It lives in the record that the host shares."""

from collections.abc import Iterator

import numpy as np

from npucore.checks.uninit.host_arrays import Leftovers
from npucore.checks.uninit.origins import Origins
from npucore.checks.uninit.shadow import select
from npucore.contract.findings import Kind, Location, Severity
from npucore.contract.launch import ArgKind, ArgRole, Argument, LaunchSpec, LaunchView
from npucore.contract.operands import Access, Region, Storage
from npucore.memory.holes import host_site, ranges
from npucore.memory.shadow import (
    FROM_HOST,
    NEVER_WRITTEN,
    SHADOWS,
    WRITTEN,
    Shadow,
    Visit,
    forget,
    home_of,
)
from npucore.numerics.dtypes import UINT8, Array


class GlobalShadow:
    """One storage's part of a record, with the methods that `LocalShadow` has on chip."""

    def __init__(self, storage: Storage, record: Shadow, offset: int, origins: Origins) -> None:
        self.record = record
        self.offset = offset
        self.codes = record.codes[offset:][: storage.data.size]
        # The regions that this launch has stored to, and whether it left any bytes without data.
        self.stored: set[Region] = set()
        self.has_padding = False
        self._storage = storage
        self._origins = origins

    def has_data(self, access: Access) -> bool:
        codes = _bytes_of(self.codes, access)
        if codes.min() >= FROM_HOST:
            return True
        return not self.record.confirm(codes, _bytes_of(self._storage.data, access))

    def load(self, access: Access) -> Array:
        codes = _bytes_of(self.codes, access)
        values = np.zeros(WRITTEN + 1, np.int32)
        for code in np.flatnonzero(np.bincount(codes.ravel())[:FROM_HOST]).tolist():
            values[code] = self._origins.resume(self.record.origin_of(code))
        loaded: Array = values[codes]
        return loaded

    def fill(self, access: Access, value: int) -> None:
        self.stored.add(access.region)
        code = self._code(value, access)
        if access.view is not None:
            _bytes_of(self.codes, access).fill(code)
        elif access.start < access.stop:
            offsets, region = access.byte_offsets(), access.region
            self.codes[offsets[(offsets >= region.start) & (offsets < region.stop)]] = code

    def store(self, access: Access, values: Array) -> None:
        self.fill(access, 0)
        offsets = access.byte_offsets()
        for value in np.unique(values[values != 0]).tolist():
            self.codes[offsets[values == value]] = self._code(value, access)

    def _code(self, value: int, access: Access) -> int:
        if not value:
            return WRITTEN
        self.has_padding = True
        start = self.offset + max(access.start, 0)
        return self.record.code_for(self._origins.suspend(value), start)


class GlobalShadows:
    """Finds the shadow of each storage that a launch touches, and sums them up at its end."""

    def __init__(self, launch: LaunchView, origins: Origins) -> None:
        self._launch = launch
        self._origins = origins
        self._site = host_site()
        self._shadows: dict[Storage, GlobalShadow] = {}
        # The storages that hold data throughout, and in which no write need be noted.
        self.plain: set[Storage] = set()
        self._arguments = dict(memory_arguments(launch.spec))
        for region, argument in self._arguments.items():
            self._prepare(region, argument)

    def get(self, storage: Storage) -> GlobalShadow | None:
        shadow = self._shadows.get(storage)
        if shadow is None and storage not in self.plain:
            home = home_of(storage)
            record = SHADOWS.get(home.owner) if home.watched else None
            if record is not None:
                record.put_to_use()
            if record is None or record.first_hole() >= home.offset + storage.data.size:
                self.plain.add(storage)
            else:
                shadow = self.add(storage)
        return shadow

    def add(self, storage: Storage) -> GlobalShadow:
        """The shadow of a storage that is about to get bytes without data."""
        home = home_of(storage)
        if storage in self._shadows or not home.watched:
            return self._for_this_launch(storage)
        if home.owner not in SHADOWS:
            SHADOWS[home.owner] = Shadow.written(home.size)
        return self._attach(storage, SHADOWS[home.owner], home.offset)

    def finish(self, complete: bool) -> None:
        if not complete:
            # What is missing now is due to the fault, which has been reported.
            forget_arguments(self._launch.spec)
            return
        for storage, shadow in self._shadows.items():
            if not home_of(storage).watched:
                if shadow.has_padding:
                    Leftovers.of(storage).keep_padding(storage, shadow.record)
                continue
            given = {region for region in self._arguments if region.storage is storage}
            for region in sorted(given | shadow.stored, key=lambda each: (each.start, each.name)):
                shadow.record.note(self._visit(region, shadow))
        for region, argument in self._arguments.items():
            if _is_output(argument) and region.storage in self._shadows:
                self._check_output(region, argument, self._shadows[region.storage])

    def _prepare(self, region: Region, argument: Argument) -> None:
        storage, span = region.storage, slice(region.start, region.stop)
        home = home_of(storage)
        # Any other workspace may have been filled by the host, with zeros for instance.
        blank = argument.kind is ArgKind.WORKSPACE and argument.role is ArgRole.OUTPUT
        if home.watched and (home.owner in SHADOWS or not blank):
            self.get(storage)
        elif blank or home.blank:
            if storage not in self._shadows and region.stop - region.start == storage.data.size:
                self._attach(storage, Shadow(np.zeros(storage.data.size, np.uint8)), 0)
            else:
                self._for_this_launch(storage).codes[span] = NEVER_WRITTEN
        else:
            if _is_output(argument):
                codes = self._for_this_launch(storage).codes[span]
                np.minimum(codes, FROM_HOST, out=codes)
            for offsets, origin in Leftovers.padding_in(region, argument.element):
                shadow = self._for_this_launch(storage)
                shadow.codes[offsets] = shadow.record.code_for(origin, 0)
                shadow.has_padding = True

    def _for_this_launch(self, storage: Storage) -> GlobalShadow:
        return self._shadows.get(storage) or self._attach(
            storage, Shadow.written(storage.data.size), 0
        )

    def _attach(self, storage: Storage, record: Shadow, offset: int) -> GlobalShadow:
        self.plain.discard(storage)
        shadow = self._shadows[storage] = GlobalShadow(storage, record, offset, self._origins)
        return shadow

    def _visit(self, region: Region, shadow: GlobalShadow) -> Visit:
        argument = self._arguments.get(region)
        return Visit(
            self._launch.spec.kernel,
            self._site,
            region.name,
            (argument and argument.element) or UINT8,
            shadow.offset + region.start,
            shadow.offset + region.stop,
            wrote=region in shadow.stored,
        )

    def _check_output(self, region: Region, argument: Argument, shadow: GlobalShadow) -> None:
        """Only a warning, since a later launch may fill the holes, or they may be padding."""
        codes = shadow.codes[region.start : region.stop]
        holes = (codes == NEVER_WRITTEN) | (codes == FROM_HOST)
        for code, origin in enumerate(shadow.record.origins):
            if origin.source:  # the host made them from other holes
                holes |= codes == code
        if not home_of(region.storage).watched:
            holes = Leftovers.of(region.storage).still_missing(region, holes)
        data = region.storage.data[region.start : region.stop]
        if not holes.any() or not shadow.record.confirm(codes, data):
            return
        size = (argument.element or UINT8).size
        self._launch.report(
            Kind.UNINITIALIZED,
            f"the launch ends, and nothing has written {ranges(holes, 0, size)} of the output "
            f"{region.name}: {np.count_nonzero(holes)} of its {holes.size} bytes",
            "check the counts and offsets, above all in the last tile; if a launch is meant to "
            "fill only part of it, pass that part, or declare it inout",
            locations=[
                Location(*self._site, note="launched here"),
                Location(*self._launch.spec.site),
            ],
            severity=Severity.WARNING,
        )


def memory_arguments(spec: LaunchSpec) -> Iterator[tuple[Region, Argument]]:
    """The arguments that have memory, with each tensor list replaced by its members."""
    for argument in spec.arguments:
        for member in argument.members or (argument,):
            if member.region is not None and member.region.start < member.region.stop:
                yield member.region, member


def forget_arguments(spec: LaunchSpec) -> None:
    """For a launch whose writes are not followed to its end."""
    for region, _ in memory_arguments(spec):
        home = home_of(region.storage)
        if home.watched:
            forget(home.owner)
        else:
            Leftovers.forget(home.owner)


def _is_output(argument: Argument) -> bool:
    return argument.kind is ArgKind.TENSOR and argument.role is ArgRole.OUTPUT


def _bytes_of(array: Array, access: Access) -> Array:
    """What an array with an entry for each byte of the storage has for an access within bounds."""
    return select(array[access.start : access.stop], access)
