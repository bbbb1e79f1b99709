"""Which CPU tensors stand for tensors on a card, and what a card refuses for that reason.

The mark is on the storage, so views share it. A place is a device id, or None for the host.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn
from weakref import WeakKeyDictionary, WeakSet

import torch

from npucore.asc.lib.runtime import use_npu
from npucore.device.scopes import checked_device_id, current_scope
from npucore.support.errors import UsageError

NPU = "npu"
UNORDERED = (
    "torch's work is done when its call returns, so a missing wait for another stream, or for a "
    "non_blocking copy, is not checked"
)

PLACES: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
# The storages that are surely the host's. One that torch made unseen, say in `backward` or
# `torch.load`, counts as the host's too, but a card might hold it. So nothing is refused for it.
ON_HOST: WeakSet[Any] = WeakSet()
# The `device` of any other CPU tensor. What is made on this very object is not surely the host's.
UNSURE = torch.device("cpu")
# These copy between devices, or take indices, lengths or shapes from the host.
_ACROSS_DEVICES = frozenset(
    """
    copy_ _foreach_copy_ index index_put index_put_ _index_put_impl_ repeat_interleave set_
    resize_as_ is_same_size is_set_to _has_compatible_shallow_copy_type _pack_padded_sequence
    _ctc_loss _foreach_addcdiv _foreach_addcdiv_ _foreach_addcmul _foreach_addcmul_
    """.split()  # noqa: SIM905
)


class MixedDevicesError(UsageError, RuntimeError):
    """torch raises a `RuntimeError` for this."""


class NotOnHostError(UsageError, TypeError):
    """torch raises a `TypeError` for this."""


def names_card(device: object) -> bool:
    """Whether a `device` argument means the card. As in torch, a bare number does."""
    if isinstance(device, str):
        return device.partition(":")[0] == NPU
    if isinstance(device, torch.device):
        return bool(device.type == NPU)
    return type(device) is int


def card_id(device: Any = None) -> int:
    """The id that a `device` argument names, by default the selected one."""
    if device is not None and not names_card(device):
        raise UsageError(f"expected an npu device, not {device!r}")
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    device_id = current_scope().device_id if index is None else checked_device_id(index)
    use_npu()
    return device_id


def place_of(tensor: Any) -> int | None:
    storage = storage_of(tensor) if PLACES else None
    return None if storage is None else PLACES.get(storage)


def mark(storage: Any, place: int) -> Any:
    PLACES[storage] = place
    return storage


def storage_of(tensor: Any) -> Any:
    with torch._C.DisableTorchFunction():
        try:
            return tensor.untyped_storage()
        except (NotImplementedError, RuntimeError):  # sparse tensors and torch.func's wrappers
            return None


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for each in value:
            yield from tensors_in(each)


def storages_in(value: Any) -> list[Any]:
    return [storage for storage in map(storage_of, tensors_in(value)) if storage is not None]


def devices_of(storages: Sequence[Any]) -> list[str]:
    """The devices that some of the storages are surely on."""
    cards = {f"{NPU}:{PLACES[storage]}" for storage in storages if storage in PLACES}
    return sorted(cards) + ["cpu"] * any(storage in ON_HOST for storage in storages)


def refuse_mixing(name: str, operands: Any, written: Sequence[Any]) -> None:
    """Check the operands of an aten operator. A host tensor with no axes is just a number."""
    if name in _ACROSS_DEVICES:
        return
    storages = [
        storage
        for tensor in tensors_in(operands)
        if (storage := storage_of(tensor)) is not None
        and (tensor.dim() or storage in PLACES or any(tensor is each for each in written))
        and (tensor.numel() or name != "cat")
    ]
    if len(devices := devices_of(storages)) > 1:
        raise MixedDevicesError(
            f"torch's {name} has tensors on {' and '.join(devices)}, which a card refuses; "
            "move them to one device, with .npu() or .cpu()"
        )


def refuse_numpy(place: int) -> NoReturn:
    raise NotOnHostError(
        f"a tensor on {NPU}:{place} cannot become a NumPy array, as on a card; call .cpu() first"
    )
