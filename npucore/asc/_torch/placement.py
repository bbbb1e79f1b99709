"""The torch calls that decide where a tensor is, and those that make or show unwritten ones."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext, _device_constructors

from npucore.asc._torch.operators import OperatorMode
from npucore.asc._torch.places import (
    ON_HOST,
    PLACES,
    UNORDERED,
    UNSURE,
    card_id,
    devices_of,
    mark,
    names_card,
    place_of,
    refuse_numpy,
    storage_of,
    storages_in,
)
from npucore.asc._torch.unwritten import (
    follow_growth,
    has_holes,
    leave_unwritten,
    let_grow,
    report_read,
)
from npucore.contract.findings import Severity
from npucore.device.scopes import current_scope
from npucore.memory.shadow import forget

_Tensor = torch.Tensor
# These take their first argument's memory if they can, which they cannot across devices.
_ADOPTING = (torch.as_tensor, torch.asarray)
_EMPTY = frozenset(
    {
        torch.empty,
        torch.empty_like,
        torch.empty_strided,
        torch.empty_permuted,
        _Tensor.new_empty,
        _Tensor.new_empty_strided,
    }
)
# The result is where the first argument is, wherever the others are.
_LIKE_THE_FIRST = frozenset({torch.tensor, _Tensor.new_tensor, _Tensor.reshape_as, *_ADOPTING})
# These read a tensor's memory without any operator.
_SHOWING = {
    _Tensor.__repr__: "the host prints",
    _Tensor.__format__: "the host prints",
    _Tensor.tolist: "tolist copies",
    _Tensor.numpy: "a NumPy array gets",
    _Tensor.__array__: "a NumPy array gets",
    _Tensor.__dlpack__: "another library gets",
}
_TO_NUMPY = frozenset({_Tensor.numpy, _Tensor.__array__})
# What lies between a program's call and this mode.
_FORWARDING = frozenset(
    {
        __name__,
        "npucore.asc._torch.patches",
        "torch._tensor",
        "torch.functional",
        "torch.nn.functional",
        "torch.overrides",
        "torch.utils._device",
    }
)


def _caller() -> str:
    """The module whose call the mode is running."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") in _FORWARDING:
        frame = frame.f_back
    is_traced = frame.f_code.co_filename.startswith("<eval_with_key>")
    return "torch.fx" if is_traced else str(frame.f_globals.get("__name__"))


def _called_by_torch() -> bool:
    """torch's own code sees the CPU everywhere, so its "cpu" may well mean the card."""
    return _caller().partition(".")[0] == "torch"


def _is_surely_host(device: Any) -> bool:
    """For a device that is no card."""
    return device is not UNSURE and not _called_by_torch()


def _mark_new(result: Any, place: int | None, inputs: list[Any], *, on_host: bool) -> Any:
    """Put at `place` the tensors of `result` that do not share the memory of an input."""
    for storage in storages_in(result):
        if all(storage is not each for each in inputs):
            if place is not None:
                mark(storage, place)
                ON_HOST.discard(storage)
            elif on_host and storage not in PLACES:
                ON_HOST.add(storage)
    return result


def _arrive(result: Any, source: Any, place: int | None, *, on_host: bool) -> Any:
    """Finish a move, which torch took for one from CPU to CPU and may have skipped."""
    if isinstance(source, _Tensor):
        if place_of(source) != place and storage_of(result) is storage_of(source):
            result = result.clone()
    elif place is not None:
        result = result.clone()  # it may be a view of a NumPy array
    return _mark_new(result, place, [], on_host=on_host)


def _to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    target = args[0] if args else kwargs.get("device", kwargs.get("other", kwargs.get("tensor")))
    model = tensor if target is None or isinstance(target, torch.dtype) else target
    if names_card(target):
        place = card_id(target)
        if args:
            args = ("cpu", *args[1:])
        else:
            kwargs["device"] = "cpu"
        return _arrive(tensor.to(*args, **kwargs), tensor, place, on_host=False)
    result = tensor.to(*args, **kwargs)
    if isinstance(model, _Tensor):
        return _arrive(result, tensor, place_of(model), on_host=storage_of(model) in ON_HOST)
    on_host = _is_surely_host(target)
    if not on_host and (storage := storage_of(result)) is not None:
        ON_HOST.discard(storage)
    return _arrive(result, tensor, None, on_host=on_host)


def _type(tensor: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    """A type such as `torch.FloatTensor` names the host too."""
    result = tensor.type(dtype, *args, **kwargs)
    if dtype is None:
        return result
    if isinstance(dtype, torch.dtype):
        return _arrive(result, tensor, place_of(tensor), on_host=storage_of(tensor) in ON_HOST)
    return _arrive(result, tensor, None, on_host=False)


def _resize(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if place_of(tensor) is None:
        return tensor.resize_(*args, **kwargs)
    before = storage_of(tensor).nbytes()
    wanted = tensor.new_empty(0, device="meta").resize_(*args, **kwargs).nbytes
    if wanted > before and not storage_of(tensor).resizable():
        let_grow(tensor)
    tensor.resize_(*args, **kwargs)
    if storage_of(tensor).nbytes() > before:
        follow_growth(storage_of(tensor), before)
    return tensor


def _share(tensor: Any) -> Any:
    """A forked child may write it unseen."""
    for storage in storages_in(tensor):
        forget(storage)
    return tensor.share_memory_()


_MOVES: dict[Any, Callable[..., Any]] = {
    _Tensor.to: _to,
    _Tensor.type: _type,
    _Tensor.type_as: _to,
    _Tensor.cpu: lambda tensor, **kwargs: _to(tensor, "cpu", **kwargs),
    # No memory needs pinning, but the result is a copy.
    _Tensor.pin_memory: lambda tensor, device=None: tensor.clone(),
    _Tensor.resize_: _resize,
    _Tensor.share_memory_: _share,
}


def _default_device() -> Any:
    """What `set_default_device` or `with torch.device(...)` chose. Its mode lies below ours."""
    modes = reversed(_get_current_function_mode_stack())
    return next((mode.device for mode in modes if isinstance(mode, DeviceContext)), None)


def _show(func: Any, tensor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    place = place_of(tensor)
    if func in _TO_NUMPY and place is not None and not kwargs.get("force"):
        refuse_numpy(place)
    # Of several values, the program may still drop those that are padding.
    used = tensor.numel() == 1 and func not in _TO_NUMPY
    report_read(tensor, _SHOWING[func], Severity.ERROR if used else Severity.WARNING)
    result = func(tensor, *args, **kwargs)
    if func in _TO_NUMPY and place is not None:
        return result.copy()
    if func in _TO_NUMPY or func is _Tensor.__dlpack__:
        for storage in storages_in(tensor):
            forget(storage)
    return result


def _run(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Any]) -> Any:
    """Run a call on the CPU, and mark its results."""
    if func in _MOVES:
        return _MOVES[func](*args, **kwargs)
    if kwargs.get("pin_memory"):
        kwargs["pin_memory"] = False
    device = kwargs.get("device")
    if device is None and func in _device_constructors():
        device = _default_device()
    first = args[0] if args else kwargs.get("data", kwargs.get("obj"))
    place, on_host = None, False
    if device is None:
        models = inputs
        if func in _LIKE_THE_FIRST:
            models = storages_in(first) if isinstance(first, _Tensor) else []
        place = next((PLACES[each] for each in models if each in PLACES), None)
        made_anew = func in _device_constructors() and not isinstance(first, _Tensor)
        on_host = all(each in ON_HOST for each in models) if models else made_anew
    elif names_card(device):
        place, kwargs["device"] = card_id(device), "cpu"
    else:
        on_host = _is_surely_host(device)
    result = func(*args, **kwargs)
    if func in _ADOPTING:
        return _arrive(result, first, place, on_host=on_host)
    return _mark_new(result, place, inputs, on_host=on_host)


def _trace(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`torch.compile` traces the mode too, and cannot follow its weak tables."""
    if names_card(kwargs.get("device")):
        kwargs["device"] = "cpu"
    if func is _Tensor.to and len(args) > 1 and names_card(args[1]):
        args = (args[0], "cpu", *args[2:])
    return func(*args, **kwargs)


class CardMode(TorchFunctionMode):  # type: ignore[misc]
    """Runs on the CPU what is meant for the card, and marks the results."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.device or func is torch._C._nn._parse_to:  # these only name a device
            return func(*args, **kwargs)
        if torch.compiler.is_compiling():
            return _trace(func, args, kwargs)
        if func in _SHOWING:
            return _show(func, args[0], args[1:], kwargs)
        inputs = storages_in([args, list(kwargs.values())])
        if kwargs.get("non_blocking") and any(each in PLACES for each in inputs):
            current_scope().say_once(UNORDERED)
        # A layer mixes devices only if the program does; other code of torch's may do so unawares.
        mixes = len(devices_of(inputs)) > 1 and (
            not _called_by_torch() or _caller().startswith("torch.nn.modules.")
        )
        if mixes or any(map(has_holes, inputs)):
            with OperatorMode(refuses_mixing=mixes):
                result = _run(func, args, kwargs, inputs)
        else:
            result = _run(func, args, kwargs, inputs)
        made = func in _EMPTY and kwargs.get("out") is None
        if made and (place_of(result) is not None or not _called_by_torch()):
            with torch._C.DisableTorchFunction():
                leave_unwritten(result)
        return result
