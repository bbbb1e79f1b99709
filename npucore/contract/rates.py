"""How fast a SoC works, as far as its backend can say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from npucore.contract.hardware import Soc


@dataclass(frozen=True, kw_only=True)
class Rates:
    """The figures from which times are estimated."""

    clock_mhz: float


def rates_from_table(table: Mapping[str, Any], soc: Soc) -> Rates:
    """The SoC's rates, from the contents of a backend's `rates.toml`."""
    return Rates(clock_mhz=table["clock_mhz"])
