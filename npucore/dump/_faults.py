"""The three dumps of a kernel's fault: exception, args exception and error detail."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from npucore.contract.dump import (
    MAX_EXTRA_TENSORS,
    DumpType,
    ExceptionDumpInfo,
    ExceptionDumpMode,
    KernelFault,
    TensorInfo,
)
from npucore.contract.launch import LaunchView
from npucore.dump._arguments import role_of, typed, untyped
from npucore.dump._callbacks import consult
from npucore.dump._core_file import CoreFile, GlobalBlock, write_core
from npucore.dump._names import dump_path, millisecond_stamp
from npucore.dump._sinks import announce, only_logged, warn
from npucore.dump._tensor import DumpTensor
from npucore.dump._writer import write_dump
from npucore.numerics.dtypes import Array
from npucore.support.files import atomic_write

_DEFAULT_NAME = "exception_info"
# The version of the JSON in a core file. The sections around it are the vendor's.
_DETAILS_FORMAT = 1


class FaultWriter:
    """Writes the files of one fault into `folder`."""

    def __init__(self, fault: KernelFault, launch: LaunchView, folder: Path) -> None:
        self._fault = fault
        self._launch = launch
        self._folder = folder

    def exception(self) -> None:
        fault, name = self._fault, self._fault.kernel_name
        tensors = [typed(replace(info, origin_shape=())) for info in fault.tensors]
        self._write(DumpType.EXCEPTION, self._path(name, name, fault.task_id), name, tensors)
        self._save_source(name, fault.source)

    def args_exception(self) -> None:
        fault, offered = self._fault, []
        with only_logged("no plugin's exception callback is called"):
            offered = self._launch.hooks.npucore_exception_callback(soc=self._launch.soc)
        mode, records = consult(fault, reversed(offered))
        if mode is not ExceptionDumpMode.NONE:
            for record in records:
                with only_logged("an exception callback's record was not dumped"):
                    self._record(record)
        if mode is not ExceptionDumpMode.OVERWRITE:
            path = self._path(_DEFAULT_NAME, fault.stream_id, fault.task_id)
            self._write(DumpType.ARGS_EXCEPTION, path, "", map(untyped, fault.tensors))
            self._save_source(fault.kernel_name, fault.source)
        elif not records:
            warn("no exception dump: a callback answered OVERWRITE, and no record is left")

    def detail(
        self, buffers: Mapping[str, Mapping[str, Array]], summary: Sequence[Mapping[str, Any]]
    ) -> None:
        """`buffers` holds the memories of each core that was still running, by its name."""
        fault, rules = self._fault, self._launch.rules
        args = GlobalBlock(kind="args", address=0, shape=(), data=np.frombuffer(fault.args, "u1"))
        core = CoreFile(
            kernel_name=fault.kernel_name,
            device_id=fault.device_id,
            chip_type=rules.dump_chip_type,
            cube_cores=tuple(each.core_id for each in fault.cores if not each.core_type),
            vector_cores=tuple(each.core_id for each in fault.cores if each.core_type),
            global_memory=(args, *map(_block, fault.tensors)),
            local_memory={
                each.core_id + each.core_type * rules.dump_vector_base: buffers[each.name]
                for each in fault.cores
                if each.name in buffers
            },
            details={
                "generator": "npucore",
                "format": _DETAILS_FORMAT,
                "kernelName": fault.kernel_name,
                "soc": self._launch.soc.name,
                "fault": fault.message,
                "cores": [each.name for each in fault.cores],
                "arguments": summary,
                "source": fault.source,
            },
        )
        path = self._path(fault.kernel_name, fault.stream_id, fault.task_id, suffix=".core")
        write_core(path, core)
        announce(self._launch, DumpType.AIC_ERR_DETAIL_DUMP, path, fault.kernel_name)

    def _record(self, record: ExceptionDumpInfo) -> None:
        extras = record.extra_tensors
        if len(extras) > MAX_EXTRA_TENSORS:
            warn(f"all {len(extras)} extra tensors are dropped: the limit is {MAX_EXTRA_TENSORS}")
            extras = ()
        tensors = [untyped(info) for info in record.arguments if info.data is not None]
        tensors += [
            typed(replace(info, arg_index=index, origin_shape=()))
            for index, info in enumerate(extras, len(record.arguments))
            if info.data is not None and np.size(info.data)
        ]
        ids = (self._fault.stream_id, self._fault.task_id, record.core_type, record.core_id)
        path = self._path(record.display_name or _DEFAULT_NAME, *ids)
        self._write(DumpType.ARGS_EXCEPTION, path, "", tensors)
        self._save_source(record.kernel_name, record.source)

    def _path(self, *parts: str | int, suffix: str = "") -> Path:
        # Two records, or two processes, may ask for one name within a millisecond.
        for moment in count(time.time_ns() // 1000, 1000):
            path = dump_path(self._folder, *parts, millisecond_stamp(moment), suffix=suffix)
            if not path.exists():
                break
        return path

    def _write(self, kind: DumpType, path: Path, name: str, tensors: Iterable[DumpTensor]) -> None:
        write_dump(path, name, tensors, dfx_message=self._fault.message, whole_format_words=True)
        announce(self._launch, kind, path, self._fault.kernel_name)

    def _save_source(self, kernel: str, source: str) -> None:
        if kernel and source:
            with atomic_write(dump_path(self._folder, f"{kernel}_host", suffix=".py")) as file:
                file.write(source.encode())


def _block(info: TensorInfo) -> GlobalBlock:
    data = np.asarray(info.data)
    return GlobalBlock(
        kind="tiling" if info.is_tiling else role_of(info),
        address=info.address,
        shape=data.shape,
        data=data.reshape(-1).view(np.uint8),
    )
