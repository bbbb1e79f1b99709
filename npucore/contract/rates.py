"""How fast a SoC works, as far as its backend can say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf

from npucore.contract.hardware import Pipe, Space

_DELAYS = ("issue_cycles", "scalar_cycles", "message_cycles")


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


def _is_figure(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < inf
