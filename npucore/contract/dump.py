"""What crosses the dump hooks: finished dumps, a kernel's fault, and a callback's records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from npucore.contract.findings import Finding
from npucore.numerics.dtypes import Array

MAX_EXTRA_TENSORS = 128
# A name's UTF-8 bytes, and the NUL that would end them in C.
MAX_NAME_BYTES = 1024
_ND = 2


class DumpType(IntEnum):
    OPERATOR = 1
    EXCEPTION = 2
    ARGS_EXCEPTION = 3
    OP_OVERFLOW = 4
    AIC_ERR_DETAIL_DUMP = 5


@dataclass(frozen=True, kw_only=True)
class WrittenDump:
    """A dump file that is complete. `op_name` is its kernel or node."""

    type: DumpType
    path: Path
    op_name: str


DumpSink = Callable[[WrittenDump], object]


class TensorType(IntEnum):
    INPUT = 0
    OUTPUT = 1
    WORKSPACE = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class TensorInfo:
    """A tensor for a dump. One with no `data`, or with no elements, is left out."""

    type: TensorType
    data: Array | None
    # The graph engine's numbers. A `data_type` says what the bytes of `data` really are.
    data_type: int | None = None
    format: int = _ND
    # The shape defaults to that of `data`.
    shape: tuple[int, ...] | None = None
    origin_shape: tuple[int, ...] = ()
    # On the device; 0 for a tensor of the host.
    address: int = 0
    # The argument's place among the kernel's run-time arguments. A dump renumbers extra tensors.
    arg_index: int = 0
    is_tiling: bool = False
    # What the kernel calls the argument.
    name: str = ""


@dataclass(frozen=True, kw_only=True)
class FaultingCore:
    """`core_type` is 1 for a vector core and 0 for any other. `core_id` counts within the type."""

    name: str
    core_type: int
    core_id: int


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelFault:
    """A launch at its first error. `finding` is None if that was an exception in the kernel."""

    kernel_name: str
    source: str
    message: str
    finding: Finding | None
    device_id: int
    stream_id: int
    task_id: int
    cores: tuple[FaultingCore, ...]
    # The arguments as one block: addresses and values, each aligned to its size, up to 8 bytes.
    args: bytes
    # Read-only copies of the arguments' memory.
    tensors: tuple[TensorInfo, ...]


class ExceptionDumpMode(IntEnum):
    # The default dump alone.
    NONE = 0
    # The callbacks' records alone.
    OVERWRITE = 1
    # The records, and then the default dump.
    ADDITIONAL = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class ExceptionDumpInfo:
    """A callback's record, which becomes one file: `arguments`, then `extra_tensors`."""

    core_type: int = 0
    core_id: int = 0
    # With both of these, the source is saved beside the dump.
    kernel_name: str = ""
    source: str = ""
    # Starts the file's name, in place of "exception_info".
    display_name: str = ""
    arguments: Sequence[TensorInfo] = ()
    extra_tensors: Sequence[TensorInfo] = ()


ExceptionCallback = Callable[
    [KernelFault], tuple[ExceptionDumpMode, Sequence[ExceptionDumpInfo]] | None
]
