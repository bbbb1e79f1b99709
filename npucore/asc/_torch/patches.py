"""The changes to torch that make "npu" a device."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from multiprocessing.reduction import ForkingPickler
from typing import Any
from unittest.mock import patch

import torch
from torch.multiprocessing.reductions import reduce_storage
from torch.overrides import _get_current_function_mode_stack, _pop_mode, _push_mode
from torch.utils._pytree import tree_leaves

from npucore.asc._torch import npu
from npucore.asc._torch.placement import CardMode
from npucore.asc._torch.places import (
    NPU,
    ON_HOST,
    PLACES,
    UNSURE,
    card_id,
    mark,
    names_card,
    place_of,
    refuse_mixing,
    storage_of,
    tensors_in,
)
from npucore.asc._torch.unwritten import USES, report_read
from npucore.contract.findings import Severity
from npucore.memory.shadow import forget

_CpuGenerator = torch.Generator
# These act on where a tensor really is, so they must not be told "npu".
_INSIDERS = ("torch", "npucore")


def patch_torch(changes: ExitStack) -> None:
    """Add the device. Closing `changes` takes all of it back but the name, which torch keeps."""
    if torch._C._get_privateuse1_backend_name() != NPU:
        torch.utils.rename_privateuse1_backend(NPU)
    sys.modules["torch.npu"] = npu
    changes.callback(sys.modules.pop, "torch.npu", None)
    replacements = [
        (torch, "npu", npu),
        (torch, "Generator", _Generator),
        (torch, "get_default_device", _with_card_id(torch.get_default_device)),
        (torch, "from_numpy", _on_host(torch.from_numpy)),
        (torch, "load", _loading_to_card(torch.load)),
        (torch, "save", _checking_first(torch.save)),
        (torch.testing, "assert_close", _comparing_as_on_card(torch.testing.assert_close)),
        (torch.Tensor, "npu", _tensor_to_card),
        (torch.Tensor, "is_npu", property(lambda tensor: place_of(tensor) is not None)),
        (torch.Tensor, "is_cpu", _as_scripts_see("is_cpu", lambda place: False)),
        (torch.Tensor, "device", _as_scripts_see("device", lambda place: torch.device(NPU, place))),
        # torch leaves our mode while it runs a call, and `backward` calls the program's own code.
        (torch.autograd, "_engine_run_backward", _card_mode()(torch.autograd._engine_run_backward)),
        (torch.Tensor, "get_device", _get_device),
        (torch.nn.Module, "npu", lambda module, device=None: module.to(f"{NPU}:{card_id(device)}")),
        (threading.Thread, "start", _starting_in_mode(threading.Thread.start)),
    ]
    if hasattr(torch, "accelerator"):
        # Renaming makes torch think that it has an accelerator, whose C++ hooks it would call.
        replacements.append((torch._C, "_accelerator_getAccelerator", lambda: None))
    for owner, name, value in replacements:
        changes.enter_context(patch.object(owner, name, value, create=True))
    ForkingPickler.register(torch.UntypedStorage, _send)
    changes.callback(ForkingPickler.register, torch.UntypedStorage, reduce_storage)
    changes.enter_context(_card_mode())


@contextmanager
def _card_mode() -> Iterator[None]:
    mode = CardMode()
    _push_mode(mode)
    try:
        yield
    finally:
        # The script may have left modes of its own above ours.
        stack = [_pop_mode() for _ in _get_current_function_mode_stack()]
        for other in reversed(stack):
            if other is not mode:
                _push_mode(other)


def _starting_in_mode(start: Callable[[Any], None]) -> Callable[[Any], None]:
    """torch keeps its modes per thread, so each new thread enters ours."""

    def start_in_mode(thread: Any) -> None:
        run = thread.run

        def run_in_mode() -> None:
            del thread.run
            with _card_mode():
                run()

        if thread.ident is None:
            thread.run = run_in_mode
        start(thread)

    return start_in_mode


def _send(storage: Any) -> Any:
    """Let a tensor on the card arrive on the card of another process, in shared memory."""
    forget(storage)  # the other process may write it unseen
    reduced = reduce_storage(storage)
    return (_receive, (*reduced, PLACES[storage])) if storage in PLACES else reduced


def _receive(rebuild: Callable[..., Any], arguments: tuple[Any, ...], place: int) -> Any:
    return mark(rebuild(*arguments), place)


def _tensor_to_card(
    tensor: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any
) -> Any:
    return tensor.to(torch.device(NPU, card_id(device)), non_blocking=non_blocking, **kwargs)


def _get_device(tensor: Any) -> int:
    place = place_of(tensor)
    return -1 if place is None else place


def _as_scripts_see(name: str, on_card: Callable[[int], object]) -> property:
    real = getattr(torch.Tensor, name)

    def read(tensor: Any) -> object:
        place = place_of(tensor)
        reader = sys._getframe(1).f_globals.get("__name__", "")
        if reader.partition(".")[0] in _INSIDERS:
            return real.__get__(tensor)
        if place is not None:
            return on_card(place)
        value = real.__get__(tensor)
        return UNSURE if value == UNSURE and storage_of(tensor) not in ON_HOST else value

    return property(read)


def _with_card_id(get_default_device: Callable[[], Any]) -> Callable[[], Any]:
    def get() -> Any:
        place = place_of(torch.empty(0))
        return get_default_device() if place is None else torch.device(NPU, place)

    return get


def _on_host(from_numpy: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """No mode sees this call."""

    def make(array: Any, /) -> Any:
        tensor = from_numpy(array)
        ON_HOST.add(storage_of(tensor))
        return tensor

    return make


def _loading_to_card(load: Callable[..., Any]) -> Callable[..., Any]:
    def load_to(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not names_card(map_location):
            return load(f, map_location, *args, **kwargs)
        place = card_id(map_location)
        return load(f, lambda storage, _: mark(storage, place), *args, **kwargs)

    return load_to


def _checking_first(save: Callable[..., None]) -> Callable[..., None]:
    @wraps(save)
    def checked(obj: Any, *args: Any, **kwargs: Any) -> None:
        for tensor in tensors_in(tree_leaves(obj)):
            report_read(tensor, "torch.save copies", Severity.WARNING)
        save(obj, *args, **kwargs)

    return checked


def _comparing_as_on_card(assert_close: Callable[..., None]) -> Callable[..., None]:
    """torch's own code sees no card, and takes an error from within for a bug in torch."""

    @wraps(assert_close)
    def compare(actual: Any, expected: Any, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        if kwargs.get("check_device", True) and isinstance(actual, torch.Tensor):
            refuse_mixing("assert_close", [actual, expected], [])
        for tensor in tensors_in(tree_leaves([actual, expected])):
            report_read(tensor, USES, Severity.ERROR)
        assert_close(actual, expected, *args, **kwargs)

    return compare


class _AnyGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _CpuGenerator)


class _Generator(_CpuGenerator, metaclass=_AnyGenerator):  # type: ignore[misc,valid-type]
    """`torch.Generator`, giving a CPU generator for the card."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return _CpuGenerator("cpu" if names_card(device) else device)
