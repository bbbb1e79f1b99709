"""Tensors that `multiprocessing` sends to another process. torch shares their memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage

from npucore.asc._torch.places import PLACES, mark
from npucore.memory.shadow import forget


@contextmanager
def sending_places() -> Iterator[None]:
    """Let a tensor on the card arrive on the card."""
    ForkingPickler.register(torch.UntypedStorage, _reduce)
    try:
        yield
    finally:
        ForkingPickler.register(torch.UntypedStorage, reduce_storage)


def _reduce(storage: Any) -> Any:
    forget(storage)  # the other process may write it unseen
    reduced = reduce_storage(storage)
    return (_rebuild, (*reduced, PLACES[storage])) if storage in PLACES else reduced


def _rebuild(rebuild: Callable[..., Any], arguments: tuple[Any, ...], place: int) -> Any:
    return mark(rebuild(*arguments), place)
