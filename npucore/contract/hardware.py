"""The descriptions of a chip that a backend hands to the core."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum

from npucore.contract.library import MatmulRules, VectorLibrary

BLOCK_BYTES = 32
FRACTAL_ROWS = 16
MAX_BLOCKS = 65535


def blocks_of(start: int, stop: int) -> range:
    """The numbers of the blocks that these bytes lie in."""
    return range(start // BLOCK_BYTES, -(-stop // BLOCK_BYTES))


class Pipe(IntEnum):
    S = 0
    V = 1
    M = 2
    MTE1 = 3
    MTE2 = 4
    MTE3 = 5
    FIX = 6


PipePair = tuple[Pipe, Pipe]


class Space(StrEnum):
    """A physical memory. BT is the bias table and FB the fixpipe buffer."""

    GM = "GM"
    UB = "UB"
    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    L0C = "L0C"
    BT = "BT"
    FB = "FB"


class Position(StrEnum):
    """A logical place in a kernel's data flow. The backend says which memory it is."""

    GM = "GM"
    A1 = "A1"
    A2 = "A2"
    B1 = "B1"
    B2 = "B2"
    C1 = "C1"
    C2 = "C2"
    CO1 = "CO1"
    CO2 = "CO2"
    VECIN = "VECIN"
    VECOUT = "VECOUT"
    VECCALC = "VECCALC"


class KernelMode(StrEnum):
    """Which cores one block of a launch takes."""

    AIV_ONLY = "AIV_ONLY"
    AIC_ONLY = "AIC_ONLY"
    MIX_AIV_1_0 = "MIX_AIV_1_0"
    MIX_AIC_1_0 = "MIX_AIC_1_0"
    MIX_AIC_1_1 = "MIX_AIC_1_1"
    MIX_AIC_1_2 = "MIX_AIC_1_2"


class Register(StrEnum):
    """A setting that a core keeps from one kernel to the next."""

    ATOMIC_MODE = "atomic mode"
    MASK = "vector mask"
    MASK_MODE = "mask mode"
    LOAD_BOUNDARY = "load_data boundary"
    LOAD_PADDING = "load_data padding value"


class SaturationMode(IntEnum):
    """What arithmetic does with a result that its float type cannot hold."""

    SATURATE = 0
    INF_NAN = 1


# As the command line and `InferSession` spell them.
SATURATION_NAMES = {"saturate": SaturationMode.SATURATE, "inf-nan": SaturationMode.INF_NAN}


@dataclass(frozen=True, kw_only=True)
class BackendInfo:
    """A backend's name, hook version and generation."""

    name: str
    api_version: int
    default_soc: str
    npu_arch: int
    # The values of AIC_version that mark a vendor .ini file as this generation's.
    aic_versions: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Soc:
    """One chip's figures, as the strings that the vendor's queries give."""

    name: str
    backend: str
    # By query name, such as AICORE_CNT. A query with no answer has no entry.
    device: Mapping[str, str]
    # By core type (AI_CORE, VECTOR_CORE), then by intrinsic.
    instructions: Mapping[str, Mapping[str, str]]


@dataclass(frozen=True, kw_only=True, eq=False)
class CoreKind:
    """One type of core. Work for a pipe or memory that it lacks is skipped, as on the card."""

    name: str
    pipes: frozenset[Pipe]
    spaces: frozenset[Space]
    # The (source, destination) pairs that have event flags.
    events: frozenset[PipePair]
    # Conflicts, as (earlier pipe, later pipe), that the compiler orders under auto_sync.
    auto_synced: frozenset[PipePair] = frozenset()
    # How many ids of an event a TPipe takes for itself and leaves set.
    preset_events: Mapping[PipePair, int] = field(default_factory=dict)
    # Another kind's flags and barriers that the library does not drop here. Using one is a fault.
    unguarded_events: frozenset[PipePair] = frozenset()
    unguarded_barriers: frozenset[Pipe] = frozenset()
    # The registers that InitSocState, and so a TPipe, puts back to their defaults.
    initialized: frozenset[Register] = frozenset(Register)


@dataclass(frozen=True, kw_only=True)
class CoreSlot:
    """One of a block's cores. Its block index is `block * task_ratio + sub_block`."""

    kind: CoreKind
    # The core is called `{prefix}_{block index}`.
    prefix: str
    sub_block: int = 0
    task_ratio: int = 1


def core_name(slot: CoreSlot, block: int) -> str:
    """What findings call the core in this slot of a block, such as AIV_3."""
    return f"{slot.prefix}_{block * slot.task_ratio + slot.sub_block}"


@dataclass(frozen=True, kw_only=True)
class CorePlan:
    """The cores of each block, and how many blocks the chip can run at once."""

    slots: tuple[CoreSlot, ...]
    resident_blocks: int


@dataclass(frozen=True, kw_only=True)
class CoreRules:
    """What holds for every launch on a SoC."""

    # The number that `get_arch_version` gives, if the SoC has that call.
    arch_version: int = 0
    kinds: tuple[CoreKind, ...]
    event_ids: int
    # How many of the highest ids the system keeps: a kernel may get them only from its TPipe.
    system_event_ids: int = 0
    # Whether a kernel can print.
    prints: bool = True
    # Whether destroying a TPipe flushes the scalar cache.
    destroy_flushes: bool = False
    # Each mode that the SoC has, the default first, with the dtypes that it clamps.
    saturation: Mapping[SaturationMode, frozenset[str]]
    # The bytes in a line of the scalar unit's cache of global memory. 0 means no cache.
    cache_line: int = 0
    # In a core file: the driver's number for the chip, and the number of the first vector core.
    dump_chip_type: int = 0
    dump_vector_base: int = 0
    vector_library: VectorLibrary = field(default_factory=VectorLibrary)
    # Whether the reference promises that a copy of no bytes does nothing.
    skips_empty_copies: bool = True
    matmul: MatmulRules = field(default_factory=MatmulRules)


@dataclass(frozen=True, kw_only=True)
class FftsRoute:
    """Once each sender has set a flag in this mode, each receiver's counter gains 1."""

    mode: int
    # Names of core kinds.
    senders: str
    receivers: str
    # Whether these are the cores of the whole launch, or of one block.
    across_blocks: bool = False


@dataclass(frozen=True, kw_only=True)
class FftsStep:
    """One step of the hardware barrier: a set in `mode`, or with no mode a wait."""

    flag: int
    mode: int | None = None


@dataclass(frozen=True, kw_only=True)
class FftsRules:
    """The flags with which cores signal one another."""

    flags: int
    counter_limit: int
    # A message is `1 | mode << mode_shift | flag << flag_shift`.
    mode_shift: int
    flag_shift: int
    routes: tuple[FftsRoute, ...]
    # Kernel modes in which the card is not known to deliver messages.
    unscheduled: frozenset[KernelMode] = frozenset()
    # The barrier's steps by core kind: among cores of that kind alone, and among all.
    kind_barrier: Mapping[str, tuple[FftsStep, ...]] = field(default_factory=dict)
    mixed_barrier: Mapping[str, tuple[FftsStep, ...]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class MemoryMap:
    """A core's memories and the paths between them."""

    positions: Mapping[Position, Space]
    sizes: Mapping[Space, int]
    # In bytes. A memory with no entry takes any address.
    alignment: Mapping[Space, int]
    # The pipe that moves data, by (source, destination).
    paths: Mapping[tuple[Space, Space], Pipe]
    # The event that a queue at each position sets on enque. Freeing sets the reverse.
    queue_events: Mapping[Position, PipePair]
