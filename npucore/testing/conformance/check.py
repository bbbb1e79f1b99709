"""What a check is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from npucore.contract.hardware import Soc

# A sentence on each thing that is wrong.
Problems = Iterator[str]


class Inapplicable(Exception):  # noqa: N818 (it is no error)
    """The backend does not offer what a check is about."""


@dataclass(frozen=True)
class Check:
    title: str
    run: Callable[[Soc], Problems]
    # Whether the backend's default SoC stands for all, because the check takes long.
    default_soc_only: bool = False
    # The titles of checks that must not have failed, or this one would only repeat their failure.
    needs: tuple[str, ...] = ()
