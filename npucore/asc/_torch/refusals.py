"""What a card refuses, though it would work here, where every tensor is on the CPU."""

from collections.abc import Sequence
from typing import Any, NoReturn

from npucore.asc._torch.places import NPU, ON_HOST, PLACES, storage_of, tensors_in
from npucore.support.errors import UsageError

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
