"""Which CPU tensors stand for tensors on a card, and the torch calls that decide it.

The mark is on the storage, so views share it. A place is a device id, or None for the host.
"""

from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext, _device_constructors

from npucore.asc.lib.runtime._devices import use_npu
from npucore.contract.errors import UsageError
from npucore.scopes import checked_device_id, current_scope

NPU = "npu"

_places: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
# These take their first argument's memory if they can, which they cannot across devices.
_ADOPTING = (torch.as_tensor, torch.asarray)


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
    storage = _storage(tensor) if _places else None
    return None if storage is None else _places.get(storage)


def mark(storage: Any, place: int) -> Any:
    _places[storage] = place
    return storage


def _storage(tensor: Any) -> Any:
    with torch._C.DisableTorchFunction():
        try:
            return tensor.untyped_storage()
        except (NotImplementedError, RuntimeError):  # sparse tensors and torch.func's wrappers
            return None


def _tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _tensors(each)


def _mark_new(result: Any, place: int | None, inputs: list[Any]) -> Any:
    """Put at `place` the tensors of `result` that do not share an input's memory."""
    if place is not None:
        for storage in map(_storage, _tensors(result)):
            if storage is not None and all(storage is not _storage(each) for each in inputs):
                mark(storage, place)
    return result


def _arrive(result: Any, source: Any, place: int | None) -> Any:
    """Finish a move, which torch took for one from CPU to CPU and may have skipped."""
    if isinstance(source, torch.Tensor):
        if place_of(source) != place and _storage(result) is _storage(source):
            result = result.clone()
    elif place is not None:
        result = result.clone()  # it may be a view of a NumPy array
    return _mark_new(result, place, [])


def _to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    target = args[0] if args else kwargs.get("device", kwargs.get("other", kwargs.get("tensor")))
    if names_card(target):
        place: int | None = card_id(target)
        if args:
            args = ("cpu", *args[1:])
        else:
            kwargs["device"] = "cpu"
    elif isinstance(target, torch.Tensor):
        place = place_of(target)
    else:
        place = place_of(tensor) if target is None or isinstance(target, torch.dtype) else None
    return _arrive(tensor.to(*args, **kwargs), tensor, place)


_MOVES: dict[Any, Callable[..., Any]] = {
    torch.Tensor.to: _to,
    torch.Tensor.type_as: _to,
    torch.Tensor.cpu: lambda tensor, **kwargs: _to(tensor, "cpu", **kwargs),
    # No memory needs pinning, but the result is a copy.
    torch.Tensor.pin_memory: lambda tensor, device=None: tensor.clone(),
}


def _default_device() -> Any:
    """What `set_default_device` or `with torch.device(...)` chose. Its mode lies below ours."""
    modes = reversed(_get_current_function_mode_stack())
    return next((mode.device for mode in modes if isinstance(mode, DeviceContext)), None)


class CardMode(TorchFunctionMode):  # type: ignore[misc]
    """Runs on the CPU what is meant for the card, and marks the results."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func in _MOVES:
            return _MOVES[func](*args, **kwargs)
        if func is torch.device or func is torch._C._nn._parse_to:  # these only name a device
            return func(*args, **kwargs)
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        device = kwargs.get("device")
        if device is None and func in _device_constructors():
            device = _default_device()
        if device is None and not _places:
            return func(*args, **kwargs)

        inputs = list(_tensors([args, list(kwargs.values())]))
        place = None
        if device is None:
            place = next((each for each in map(place_of, inputs) if each is not None), None)
        elif names_card(device):
            place, kwargs["device"] = card_id(device), "cpu"
        result = func(*args, **kwargs)
        if func in _ADOPTING:
            return _arrive(
                result, args[0] if args else kwargs.get("data", kwargs.get("obj")), place
            )
        return _mark_new(result, place, inputs)
