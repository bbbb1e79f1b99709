"""How fast a SoC works, as far as its backend can say."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from math import inf
from typing import Any

from npucore.contract.hardware import Pipe, Soc, Space
from npucore.support.errors import UsageError, did_you_mean

_DELAYS = ("issue_cycles", "scalar_cycles", "message_cycles")
_TABLES = ("cube_k", "vector", "paths", "latency")


@dataclass(frozen=True, kw_only=True)
class Rates:
    """The figures from which times are estimated. Rates are per cycle, and delays in cycles."""

    clock_mhz: float
    # Bytes to and from the whole chip: of the memory behind the L2 cache, and of that cache.
    memory_rate: float
    l2_rate: float
    l2_size: int = 0
    # The m, n and k that the cube multiplies at once in float16, and the k of other dtypes.
    cube: tuple[int, int, int] = (16, 16, 16)
    cube_k: Mapping[str, float] = field(default_factory=dict)
    # The bytes of each operand that the vector unit takes at once.
    vector_bytes: float = 256
    # Elements, for the vector instructions that are slower: by `name` or `name:dtype`.
    vector: Mapping[str, float] = field(default_factory=dict)
    # Bytes that one core moves, by (source, destination). Other paths move `vector_bytes`.
    paths: Mapping[tuple[Space, Space], float] = field(default_factory=dict)
    # From the end of an instruction's work to its result. Its pipe goes on meanwhile.
    latency: Mapping[Pipe, float] = field(default_factory=dict)
    # What the scalar unit spends to issue an instruction, and on a load or store of its own.
    issue_cycles: float = 1
    scalar_cycles: float = 1
    # From one core's flag to another core.
    message_cycles: float = 0
    # The unfinished instructions that a pipe holds before the scalar unit must wait.
    queue_depth: int = 32

    def __post_init__(self) -> None:
        names = ("clock_mhz", "memory_rate", "l2_rate", "vector_bytes", "queue_depth")
        rates = {name: [getattr(self, name)] for name in names}
        rates |= {name: [*getattr(self, name).values()] for name in ("cube_k", "vector", "paths")}
        for name, values in (rates | {"cube": [*self.cube]}).items():
            if not all(_is_figure(value) and value > 0 for value in values):
                raise ValueError(f"{name} takes only numbers above 0")
        delays = {name: [getattr(self, name)] for name in (*_DELAYS, "l2_size")}
        for name, values in (delays | {"latency": [*self.latency.values()]}).items():
            if not all(map(_is_figure, values)):
                raise ValueError(f"{name} takes only numbers from 0 up")
        if len(self.cube) != len("mnk"):
            raise ValueError("cube takes three numbers: m, n and k")


def rates_from_table(table: Mapping[str, Any], soc: Soc) -> Rates:
    """The SoC's rates, from the contents of a backend's `rates.toml`."""
    row = {key: value for key, value in table.items() if key != "socs"}
    for key, value in table.get("socs", {}).get(soc.name, {}).items():
        row[key] = {**row.get(key, {}), **value} if isinstance(value, Mapping) else value
    known = [each.name for each in fields(Rates)]
    for key in row.keys() - known:
        raise ValueError(f"there is no figure called {key!r}{did_you_mean(key, known)}")
    for key in _TABLES:
        if not isinstance(row.setdefault(key, {}), Mapping):
            raise ValueError(f"{key} must be a table")
    clock = int(soc.device.get("CUBE_FREQ", 0)) or row.get("clock_mhz")
    if clock is None:
        raise UsageError(
            f"no time can be estimated on {soc.name}, which has no clock; "
            "give its platform file a cube_freq in [AICoreSpec], in MHz"
        )
    # The table gives these for each AI core, as the vendor's platform files do.
    cores = int(soc.device.get("AICORE_CNT", 0)) or 1
    for key in ("memory_rate", "l2_rate"):
        if key not in row:
            raise ValueError(f"{key} is missing")
        row[key] *= cores
    row |= {
        "clock_mhz": clock,
        "paths": {_path(ends): rate for ends, rate in row["paths"].items()},
        "latency": {_pipe(pipe): cycles for pipe, cycles in row["latency"].items()},
    }
    if "cube" in row:
        row["cube"] = tuple(row["cube"])
    row.setdefault("l2_size", int(soc.device.get("L2_SIZE", 0)))
    return Rates(**row)


def _path(ends: str) -> tuple[Space, Space]:
    source, _, destination = ends.partition(">")
    if not {source, destination} <= Space.__members__.keys():
        raise ValueError(f"{ends!r} is no path, as 'GM>UB' is")
    return Space[source], Space[destination]


def _pipe(name: str) -> Pipe:
    if name not in Pipe.__members__:
        raise ValueError(f"{name!r} is no pipe{did_you_mean(name, Pipe.__members__)}")
    return Pipe[name]


def _is_figure(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < inf
