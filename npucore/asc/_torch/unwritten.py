"""The unwritten elements of torch's tensors, and the findings when the host reads them."""

from functools import partial
from typing import Any

import numpy as np
import torch

from npucore.asc._torch.places import PLACES, storage_of
from npucore.contract.findings import Location, Severity
from npucore.contract.operands import POISON
from npucore.device import current_device
from npucore.memory.holes import host_finding, host_site, trace
from npucore.memory.poison import FILLED_AT_ONCE, poisoned
from npucore.memory.shadow import NEVER, SHADOWS, WRITTEN, Origin, PendingWarning, Shadow, forget
from npucore.memory.window import window
from npucore.numerics.dtypes import Array

USES = "the host uses a value from"
# NumPy has no wider integer in which to see an element's codes at once.
_WIDEST = 8


def leave_unwritten(tensor: Any) -> None:
    """Fill a tensor that `torch.empty` has just made with poison, and give it a shadow."""
    storage = storage_of(tensor)
    if storage is None or not _has_memory(tensor, storage):
        return
    size = storage.nbytes()
    if size <= FILLED_AT_ONCE:
        _bytes(storage).fill(POISON)
        SHADOWS[storage] = Shadow.fresh(size)
    elif storage in PLACES:
        lazy = torch.frombuffer(poisoned(size), dtype=torch.uint8).untyped_storage()
        _move_to(tensor, lazy)
        SHADOWS[lazy] = Shadow.fresh(size)
    else:  # the host's tensors keep torch's own memory, which alone can be resized
        SHADOWS[storage] = Shadow(np.zeros(size, np.uint8))


def let_grow(tensor: Any) -> None:
    """Move a tensor on the card to memory that can be resized. Its views stay behind."""
    storage = storage_of(tensor)
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        _move_to(tensor, own := storage.clone())
    if (shadow := SHADOWS.get(storage)) is not None:
        SHADOWS[own] = shadow


def _move_to(tensor: Any, storage: Any) -> None:
    PLACES[storage] = PLACES[storage_of(tensor)]
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    tensor.data = torch.empty(0, dtype=tensor.dtype).set_(storage, *layout)


def follow_growth(storage: Any, old_size: int) -> None:
    """The storage has grown from `old_size`, and its new bytes are unwritten."""
    old, grown = SHADOWS.get(storage), Shadow.fresh(storage.nbytes())
    grown.codes[:old_size] = WRITTEN if old is None else old.codes
    if old is not None:
        grown.origins, grown.visits, grown.pending = old.origins, old.visits, old.pending
    _bytes(storage)[old_size:] = POISON
    SHADOWS[storage] = grown


def has_holes(storage: Any) -> bool:
    """A storage that has none loses its shadow, so that later calls cost nothing."""
    if (shadow := SHADOWS.get(storage)) is None:
        return False
    if shadow.first_hole() < shadow.codes.size == storage.nbytes():
        return True
    forget(storage)
    return False


def shadow_of(tensor: Any) -> Shadow | None:
    """The shadow of the tensor's storage, if some of that is unwritten."""
    if (storage := storage_of(tensor)) is None:
        return None
    if tensor.element_size() > _WIDEST:
        forget(storage)
    return SHADOWS[storage] if has_holes(storage) else None


def codes_of(tensor: Any, shadow: Shadow) -> Array:
    """A window with one integer for each element, which is -1 if the element is written."""
    size, shape = tensor.element_size(), tuple(tensor.shape)
    if not tensor.numel():
        return np.empty(shape, f"i{size}")
    strides = tuple(step * size for step in tensor.stride())
    return np.ndarray(shape, f"i{size}", shadow.codes, tensor.storage_offset() * size, strides)


class Holes:
    """The unwritten elements of a tensor that the host is reading."""

    def __init__(self, tensor: Any, shadow: Shadow, mask: Array) -> None:
        self.mask = mask
        self._shadow, self._dtype = shadow, tensor.dtype
        self._storage, self._size = storage_of(tensor), tensor.element_size()
        self._start = tensor.storage_offset() * self._size
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        extent = (sum((length - 1) * step for length, step in steps) + 1) * self._size
        codes = codes_of(tensor, shadow)
        self._codes = np.full(extent, WRITTEN, np.uint8)
        np.ndarray(codes.shape, codes.dtype, self._codes, 0, codes.strides)[...] = codes

    @classmethod
    def of(cls, tensor: Any) -> "Holes | None":
        shadow = shadow_of(tensor)
        if shadow is None or not tensor.numel():
            return None
        mask = np.asarray(codes_of(tensor, shadow) != -1)
        if not mask.any():
            shadow.put_to_use()
            return None
        holes = cls(tensor, shadow, mask)
        data = _bytes(holes._storage)[holes._start :][: holes._codes.size]
        return holes if shadow.confirm(holes._codes, data) else None

    def report(self, does: str, severity: Severity) -> None:
        self._shadow.put_to_use()
        if (origin := self._origin()).concerns_card:
            current_device().record_host_finding(host_finding(does, origin, severity, host_site()))

    def drop(self) -> None:
        """The program has got rid of these holes, or they are followed under another name."""
        self._shadow.put_to_use()

    def pass_to(self, target: Any, call: str, *, is_copy: bool) -> int | None:
        """The integer that stands for these holes in the codes of `target`, which takes them in.

        None if the target's memory belongs to NumPy, which writes unseen.
        """
        storage = storage_of(target)
        if storage is None or not _has_memory(target, storage):
            return None
        origin, pending = self._origin(), set(self._shadow.pending)
        if (shadow := shadow_of(target)) is None:
            if not storage.resizable() and storage not in PLACES:
                return None
            shadow = SHADOWS[storage] = Shadow.written(storage.nbytes())
        is_new = self._shadow.holds_poison and not self._codes[self._codes != WRITTEN].any()
        keeps_bytes = is_copy and target.dtype == self._dtype
        if keeps_bytes and is_new and not origin.concerns_card:
            # As in `torch.empty(n).npu()`. The poison shows if something writes it unseen.
            origin, shadow.holds_poison = NEVER, True
        elif origin not in self._shadow.origins:
            site = host_site()
            if origin.kernel is not None or (keeps_bytes and origin.concerns_card):
                finding = host_finding(f"{call} reads", origin, Severity.WARNING, site)
                pending.add(PendingWarning(partial(current_device().record_host_finding, finding)))
            first = Location(*site, note=f"{call} first reads them")
            origin = origin._replace(locations=(first, *origin.locations))
        shadow.pending |= pending
        size = target.element_size()
        code = shadow.code_for(origin, target.storage_offset() * size)
        return int.from_bytes(bytes([code]) * size, signed=True)

    def _origin(self) -> Origin:
        origin = trace(self._shadow, self._start, self._codes, "a tensor", self._size)
        # A host tensor that no kernel has seen is torch's own business.
        concerns = origin.concerns_card or origin.kernel is not None or self._storage in PLACES
        return origin._replace(concerns_card=concerns)


def report_read(tensor: Any, does: str, severity: Severity) -> None:
    """For a call that reads a tensor where no operator shows it."""
    with torch._C.DisableTorchFunction():
        if holes := Holes.of(tensor):
            holes.report(does, severity)


def _has_memory(tensor: Any, storage: Any) -> bool:
    plain = storage.device.type == "cpu" and not (tensor.is_quantized or tensor.is_nested)
    return bool(plain and storage.nbytes() and tensor.element_size() <= _WIDEST)


def _bytes(storage: Any) -> Array:
    return window(storage.data_ptr(), storage.nbytes(), storage)
