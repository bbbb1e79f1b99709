"""The five kinds of dump, as kernel launches write them."""

import csv
import re
import struct
import subprocess
import sys
import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_kit import V100, V200, V220

from npucore import asc, dump
from npucore.asc.runtime.config import KernelType
from npucore.backend import (
    DumpType,
    ExceptionDumpInfo,
    ExceptionDumpMode,
    TensorInfo,
    TensorType,
    hookimpl,
)
from npucore.contract.dump_config import DumpConfig, Scene
from npucore.contract.findings import KernelError
from npucore.device import Device
from npucore.plugins import registry
from npucore.support.errors import UsageError

NONE, OVERWRITE, ADDITIONAL = ExceptionDumpMode
N = 64
RAMP = np.arange(2 * N, dtype=np.float16)


def view(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def square(x: asc.GlobalAddress, z: asc.GlobalAddress, shift: int):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * N)
    z_gm.set_global_buffer(z + asc.get_block_idx() * (N + shift))
    tile = asc.LocalTensor(x_gm.dtype, asc.TPosition.VECIN, 0, N)
    asc.data_copy(tile, x_gm, N)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.mul(tile, tile, tile, N)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, tile, N)


class Tiling(asc.Struct):
    step = asc.Field(dtype=asc.int32, default=0)


@asc.jit
def mixed(arrays, total, unused, scratch, tiling: Tiling):
    lists = asc.ListTensorDesc(data=arrays, length=0xFFFFFFFF, shape_size=0xFFFFFFFF)
    first, second = view(lists.get_data_ptr(0, asc.int32)), view(lists.get_data_ptr(1, asc.int32))
    tile = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 8)
    for source, target in ((first, second), (view(total), view(total)), (first, view(scratch))):
        asc.data_copy(tile, source, 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.adds(tile, tile, tiling.step, 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(target, tile, 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


mixed.set_arg_info_list(scratch="workspace")


@pytest.fixture(autouse=True)
def _quiet(monkeypatch):
    for name in ("ASCEND_DUMP_SCENE", "ASCEND_DUMP_PATH", "ASCEND_WORK_PATH", "NPU_COLLECT_PATH"):
        monkeypatch.delenv(name, raising=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def files(folder, pattern="*"):
    return sorted(p for p in folder.rglob(pattern) if p.is_file() and p.suffix != ".py")


def only(folder, pattern="*"):
    (path,) = files(folder, pattern)
    return path


def run(config, x=RAMP, soc=V220, check=None):
    with Device(soc, dump=config, check=check):
        square[2](x, np.zeros_like(x), 0)


def overrun(folder, scene, soc=V220):
    """The second block writes 16 elements past the end."""
    config = DumpConfig(scene=scene, scene_path=folder)
    with Device(soc, dump=config), pytest.raises(KernelError, match="out-of-bounds"):
        square[2](RAMP, np.zeros_like(RAMP), 16)


def test_an_operator_dump_has_the_vendors_path_and_observed_roles(tmp_path):
    run(tmp_path, RAMP.reshape(2, N))
    path = only(tmp_path)
    name = path.relative_to(tmp_path).as_posix()
    assert re.fullmatch(r"\d{14}/0/square\.square\.\d+\.0\.\d{16}", name)
    x, z = dump.read_dump(path).tensors
    assert (x.role, x.arg_index, z.role, z.arg_index) == ("input", 0, "output", 1)
    np.testing.assert_array_equal(z.logical(), (RAMP * RAMP).reshape(2, N), strict=True)


def test_an_input_is_dumped_as_it_was_before_the_launch(tmp_path):
    shared = RAMP.copy()
    with Device(dump=tmp_path):
        square[2](shared, shared, 0)
    x, z = dump.read_dump(only(tmp_path)).tensors
    assert (x.raw(), z.raw()) == (RAMP.tobytes(), (RAMP * RAMP).tobytes())


def test_lists_tiling_workspaces_and_arguments_both_read_and_written(tmp_path):
    a, b, total, unused, scratch = (np.full(8, v, np.int32) for v in (1, 2, 3, 4, 5))
    with Device(dump=tmp_path):
        mixed[1]([a, b], total, unused, scratch, Tiling(step=10))
    tensors = dump.read_dump(only(tmp_path)).tensors
    assert [(t.role, t.arg_index, struct.unpack_from("<i", t.raw())[0]) for t in tensors] == [
        ("input", 0, 1),
        ("input", 1, 3),
        ("input", 2, 4),
        ("input", 4, 10),
        ("output", 0, 11),
        ("output", 1, 13),
        ("workspace", 3, 11),
    ]
    assert tensors[3].input_type == 7


def test_an_untouched_argument_called_workspace_is_no_input(tmp_path):
    @asc.jit
    def idle(x, workspace):
        pass

    with Device(dump=tmp_path):
        idle[1](RAMP, np.zeros(32, np.uint8))
    assert [t.role for t in dump.read_dump(only(tmp_path)).tensors] == ["input", "workspace"]


def test_a_declared_role_wins(tmp_path):
    declared = asc.jit(square.fn)
    declared.set_arg_info_list(z="inout")
    with Device(dump=tmp_path):
        declared[2](RAMP, np.ones_like(RAMP), 0)
    assert dump.read_dump(only(tmp_path)).inputs[1].stored().tolist() == [1] * 2 * N


@pytest.mark.parametrize("mode", ["input", "output"])
def test_the_mode_selects(tmp_path, mode):
    run(DumpConfig(path=tmp_path, launches=True, mode=mode))
    assert [tensor.role for tensor in dump.read_dump(only(tmp_path)).tensors] == [mode]


def test_statistics(tmp_path):
    run(DumpConfig(path=tmp_path, launches=True, data="stats"), np.full(2 * N, 3, np.float16))
    (row,) = csv.DictReader(only(tmp_path, "*.csv").read_text().splitlines())
    assert (row["Input/Output"], float(row["Max Value"])) == ("Output", 9)


@pytest.mark.parametrize("check", ["error", "off"])
@pytest.mark.parametrize(("soc", "unit"), [(V220, "AIV"), (V100, "AIC")])
def test_an_overflow_is_dumped_with_its_status(tmp_path, check, soc, unit):
    config = DumpConfig(path=tmp_path, overflow=True)
    run(config, soc=soc, check=check)
    assert not files(tmp_path)
    x = RAMP.copy()
    x[N + 1] = 300
    run(config, x, soc, check)
    (record,) = dump.decode_overflow(dump.read_dump(only(tmp_path, "Opdebug.*")).outputs[0].raw())
    assert (record.unit, record.status, record.block_id, record.core_id) == (unit, 0x20, 1, 1)
    operator = dump.read_dump(only(tmp_path, f"square.square.{record.task_id}.0.*"))
    assert operator.inputs[0].raw() == x.tobytes()
    assert operator.outputs[0].stored()[N + 1] >= 65504


def test_a_cast_has_a_status_bit_of_its_own(tmp_path):
    @asc.jit
    def narrow():
        wide = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, N)
        half = asc.LocalTensor(asc.float16, asc.TPosition.VECIN, 512, N)
        asc.duplicate(wide, 1e6, N)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.cast(half, wide, asc.RoundMode.CAST_NONE, N)

    with Device(dump=DumpConfig(path=tmp_path, overflow=True)):
        narrow[1]()
    data = dump.read_dump(only(tmp_path, "Opdebug.*")).outputs[0].raw()
    assert dump.decode_overflow(data)[0].status == 0x100


def test_a_product_that_overflows_is_the_cubes(tmp_path):
    @asc.jit(kernel_type=KernelType.AIC_ONLY)
    def product(x):
        staged = asc.LocalTensor(asc.bfloat16, asc.TPosition.A1, 0, 256)
        a = asc.LocalTensor(asc.bfloat16, asc.TPosition.A2, 0, 256)
        b = asc.LocalTensor(asc.bfloat16, asc.TPosition.B2, 0, 256)
        c = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 256)
        asc.data_copy(staged, view(x), 256)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.load_data(a, staged, asc.LoadData2DParams(0, 1, 0, 0, 0, False, 0))
        asc.load_data(b, staged, asc.LoadData2DParams(0, 1, 0, 0, 0, False, 0))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.mmad(c, a, b, asc.MmadParams(16, 16, 16))

    with Device(dump=DumpConfig(path=tmp_path, overflow=True)):
        product[1](np.full(256, 1e30, ml_dtypes.bfloat16))
    (record,) = dump.decode_overflow(dump.read_dump(only(tmp_path, "Opdebug.*")).outputs[0].raw())
    assert (record.unit, record.status) == ("AIC", 0x400)


def test_an_exception_dump_holds_memory_as_the_fault_found_it(tmp_path):
    overrun(tmp_path, Scene.NORM)
    path = only(tmp_path)
    name = path.relative_to(tmp_path).as_posix()
    assert re.fullmatch(r"extra-info/data-dump/0/square\.square\.\d+\.\d{17}", name)
    read = dump.read_dump(path)
    (z,) = read.outputs
    assert (z.dtype_name, z.original_shape) == ("DT_FLOAT16", ())
    assert z.stored().tolist() == [*(RAMP * RAMP)[:N], *[0] * N]
    assert read.dfx_message.startswith("out-of-bounds")
    assert "def square" in (path.parent / "square_host.py").read_text()


def test_an_args_exception_dump_has_no_types_and_no_name(tmp_path):
    overrun(tmp_path, Scene.BRIEF)
    path = only(tmp_path)
    assert re.fullmatch(r"exception_info\.0\.\d+\.\d{17}", path.name)
    read = dump.read_dump(path)
    assert (read.op_name, [tensor.dtype for tensor in read.tensors]) == ("", [0, 0])
    assert read.inputs[0].raw() == RAMP.tobytes()


def test_a_sound_launch_leaves_no_exception_dump(tmp_path):
    run(DumpConfig(scene=Scene.BRIEF, scene_path=tmp_path))
    assert not list(tmp_path.iterdir())


@asc.jit
def raises(x):
    raise ZeroDivisionError


@asc.jit
def hangs(x):
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)


@pytest.mark.parametrize(("kernel", "error"), [(raises, ZeroDivisionError), (hangs, KernelError)])
def test_what_ends_a_launch_is_dumped_with_the_checks_off(tmp_path, kernel, error):
    config = DumpConfig(scene=Scene.DETAIL, scene_path=tmp_path)
    with Device(dump=config, check="off"), pytest.raises(error):
        kernel[1](RAMP)
    core = dump.read_core(only(tmp_path))
    assert (core.vector_cores, list(core.local_memory)) == ((0,), [25])


def test_a_race_found_after_the_cores_have_finished_is_dumped(tmp_path):
    config = DumpConfig(scene=Scene.DETAIL, scene_path=tmp_path)
    with Device(dump=config), pytest.raises(KernelError, match="cross-core-race"):
        square[2](RAMP, np.zeros_like(RAMP), -N)
    core = dump.read_core(only(tmp_path))
    assert (core.vector_cores, core.local_memory) == ((0, 1), {})


def test_a_failure_to_write_never_hides_the_fault(tmp_path, caplog):
    (blocked := tmp_path / "file").touch()
    with Device(dump=blocked):
        with pytest.raises(KernelError, match="out-of-bounds"):
            square[2](RAMP, np.zeros_like(RAMP), 16)
        assert caplog.text.count("was not dumped: cannot create") == 2
        with pytest.raises(UsageError, match="cannot create"):
            square[2](RAMP, np.zeros_like(RAMP), 0)


def answering(mode, *records):
    return lambda fault: (mode, records)


def named(name, **fields):
    return ExceptionDumpInfo(display_name=name, **fields)


def with_callbacks(folder, *callbacks, scene=Scene.BRIEF):
    """The first part of each file's name."""
    with ExitStack() as stack:
        for callback in callbacks:
            dump.register_exception_callback(callback)
            stack.callback(dump.unregister_exception_callback, callback)
        overrun(folder, scene)
    return [path.name.partition(".")[0] for path in files(folder)]


DEFAULT = "exception_info"


@pytest.mark.parametrize(
    ("callbacks", "expected"),
    [
        ([lambda fault: None], [DEFAULT]),
        ([answering(NONE, named("a"))], [DEFAULT]),
        ([answering(OVERWRITE, named("a"))], ["a"]),
        ([answering(ADDITIONAL, named("a"))], ["a", DEFAULT]),
        ([answering(NONE, named("a")), answering(OVERWRITE, named("b"))], ["a", "b"]),
        ([answering(ADDITIONAL, named("a")), answering(OVERWRITE, named("a"))], [*"aa", DEFAULT]),
        ([answering(OVERWRITE, named("a"))] * 2, ["a"]),
        ([answering(OVERWRITE)], [DEFAULT]),
        ([answering(OVERWRITE, named("a"), named("b"))], [DEFAULT]),
        ([answering(3, named("a"))], [DEFAULT]),
        ([lambda fault: "nonsense"], [DEFAULT]),
        ([lambda fault: 1 / 0, answering(ADDITIONAL, named("a"))], ["a", DEFAULT]),
        ([lambda fault: sys.exit(0)], [DEFAULT]),
        *(([answering(OVERWRITE, named(bad))], []) for bad in ("a/b", "a\\b", "a..b", "a\n")),
        ([answering(OVERWRITE, named("a", kernel_name="k" * 1023))], ["a"]),
        ([answering(OVERWRITE, named("a", kernel_name="é" * 512))], []),
    ],
)
def test_the_rules_for_callbacks(tmp_path, callbacks, expected):
    assert with_callbacks(tmp_path, *callbacks) == expected


def test_callbacks_run_for_args_exceptions_only(tmp_path):
    assert with_callbacks(tmp_path, answering(OVERWRITE, named("a")), scene=Scene.NORM) == [
        "square"
    ]


@pytest.mark.parametrize(("count", "kept"), [(128, 126), (129, 0)])
def test_extra_tensors(tmp_path, count, kept):
    extra = TensorInfo(type=TensorType.OUTPUT, data=np.zeros(4, np.uint8), data_type=3, shape=(1,))
    extras = [replace(extra, data=None), replace(extra, data=np.zeros(0)), *[extra] * (count - 2)]

    def callback(fault):
        (core,) = fault.cores
        assert struct.unpack("<QQi", fault.args) == (*(t.address for t in fault.tensors), 16)
        ids = {"core_type": core.core_type, "core_id": core.core_id}
        return OVERWRITE, [named("a", arguments=fault.tensors, extra_tensors=extras, **ids)]

    with_callbacks(tmp_path, callback)
    added = dump.read_dump(only(tmp_path, "a.0.*.1.1.*")).tensors[2:]
    assert [(t.arg_index, t.dtype_name) for t in added] == [
        (4 + i, "DT_INT32") for i in range(kept)
    ]


def test_a_plugin_offers_a_callback_and_a_sink(tmp_path):
    heard = []

    class Plugin:
        @hookimpl
        def npucore_exception_callback(self, soc):
            return answering(ADDITIONAL, named(soc.name))

        @hookimpl
        def npucore_dump_sink(self):
            return lambda written: heard.append(written) or 1 / 0

    with registry().registered(Plugin()):
        overrun(tmp_path, Scene.BRIEF)
        assert [written.path for written in heard] == files(tmp_path)
        run(tmp_path)
    assert heard[0].path.name.startswith(V220)
    assert [w.type for w in heard] == [DumpType.ARGS_EXCEPTION] * 2 + [DumpType.OPERATOR]


@pytest.mark.parametrize(
    ("soc", "bitmaps", "chip", "number", "memories"),
    [(V220, (0, 0, 2, 0), 5, 26, [4]), (V200, (2, 0, 0, 0), 4, 1, [1, 2, 3, 4, 5])],
)
def test_the_core_file_as_another_reader_sees_it(tmp_path, soc, bitmaps, chip, number, memories):
    overrun(tmp_path, Scene.DETAIL, soc)
    path = only(tmp_path)
    assert re.fullmatch(r"square\.0\.\d+\.\d{17}\.core", path.name)
    squares = (RAMP * RAMP)[N:].tobytes()
    with path.open("rb") as file:
        elf = ELFFile(file)
        assert (elf.elfclass, elf["e_type"], elf["e_machine"]) == (64, "ET_CORE", 0x1029)
        section = elf.get_section_by_name
        assert struct.unpack("<4Q2I", section(".ascend.devtbl").data()) == (*bitmaps, 0, chip)
        assert section(".ascend.kernel_info").data() == b"\x06\0\0\0square"
        table = section(".ascend.auxinfo.global")
        assert table["sh_entsize"] == 232
        address, size, index, kind, _, rank, _, length = struct.unpack_from(
            "<QQIHHIIQ", table.data(), 232
        )
        x = elf.get_section(index)
        assert (size, kind, rank, length) == (RAMP.nbytes, 2, 1, 2 * N)
        assert (x.name, x["sh_addr"], x.data()) == (".ascend.global", address, RAMP.tobytes())
        assert elf.get_section(x["sh_link"]).name == table.name
        rows = list(struct.iter_unpack("<Q4I", section(f".ascend.auxinfo.local.{number}").data()))
        assert [row[3] for row in rows] == memories
        assert elf.get_section(rows[memories.index(4)][1]).data().startswith(squares)
    core = dump.read_core(path)
    assert core.local_memory[number]["UB"].tobytes().startswith(squares)
    assert [block.kind for block in core.global_memory] == ["args", "input", "output"]
    assert (core.kernel_name, core.details["soc"]) == ("square", soc)
    assert (core.details["generator"], core.details["format"]) == ("npucore", 1)


def test_a_damaged_core_file_is_refused_or_read(tmp_path):
    overrun(tmp_path, Scene.DETAIL)
    whole = only(tmp_path).read_bytes()
    for length in (0, 10, 64, len(whole) - 1):
        (short := tmp_path / f"short{length}").write_bytes(whole[:length])
        with pytest.raises(UsageError, match="no usable core file"):
            dump.read_core(short)

    @settings(max_examples=100, derandomize=True, deadline=None, database=None)
    @given(st.integers(-900, 1500), st.integers(0, 255))
    def damage(place, value):
        data = bytearray(whole)
        data[place] = value
        (path := tmp_path / f"{place}-{value}").write_bytes(data)
        with suppress(UsageError):
            assert sum(b.data.size for b in dump.read_core(path).global_memory) < len(whole)

    damage()


def test_a_run_without_dumps_loads_none_of_their_code():
    script = (
        "import sys\n"
        "from npucore.device import Device\n"
        "from npucore.contract.launch import LaunchSpec\n"
        "Device().launch(LaunchSpec(kernel='k', site=('k', 1)), lambda core: None)\n"
        "print([name for name in sys.modules if name.startswith('npucore.dump.')])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout == "['npucore.dump.plugin']\n"
