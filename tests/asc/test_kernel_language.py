import inspect
import io
import struct
import subprocess
import sys
import traceback

import numpy as np
import pytest

import npucore.asc as asc
from npucore.asc._source import reached_names
from npucore.contract.findings import KernelError
from npucore.device import Device
from npucore.machine.core import current_core
from npucore.support.errors import NotModelledError, UsageError

# These kernels hand their results out through closures, which pyasc would reject.
pytestmark = pytest.mark.filterwarnings("ignore:warning.not-portable")

WRAPPED = asc.ConstExpr(7)


@pytest.fixture(autouse=True)
def device():
    with Device("Ascend910B1", check="error") as made:
        yield made


def typed(values):
    return [(type(value).__name__, value) for value in values]


def line_of(function, text):
    lines, first = inspect.getsourcelines(function.fn)
    return first + next(n for n, line in enumerate(lines) if text in line)


class Inner(asc.Struct):
    scale = asc.Field(asc.float32, 0.5)


class Tiling(asc.Struct):
    flag = asc.Field(asc.int8, 1)
    total = asc.Field(asc.int64)
    inner = asc.StructField(Inner)


def test_run_time_values_follow_c_and_constants_follow_python():
    seen = []

    @asc.jit
    def kernel(n, c: asc.ConstExpr[int]):
        seen.extend([n / 2, c / 2, WRAPPED / 2, 0.5 * n, 1.0 / n, n < 0 and c < 0, not n])

    kernel[1](-7, -7)
    expected = [("Int32", -3), ("float", -3.5), ("float", 3.5), ("Int32", 0), ("Int32", 0)]
    assert typed(seen) == [*expected, ("Bit", 1), ("Bit", 0)]


def test_host_scalars_get_pyascs_types():
    seen = []

    @asc.jit
    def kernel(a, b, c, *, d=np.uint16(3)):  # noqa: B008
        seen.extend([a, b, c, d])

    kernel[1](True, 0.25, c=np.int64(2**40))
    assert typed(seen) == [("Int8", 1), ("Float32", 0.25), ("Int64", 2**40), ("UInt16", 3)]


def test_only_run_time_blocks_make_variables_run_time():
    seen = []

    @asc.jit
    def kernel(n, flag: asc.ConstExpr[bool]):
        a = b = c = d = 0
        if n > 0:
            a = 7
        if flag:
            b = 7
        for _ in range(2):
            c = 7
        for _ in asc.static_range(2):
            d = 7
        seen.extend([a / 2, b / 2, c / 2, d / 2])

    kernel[1](1, True)
    assert typed(seen) == [("Int32", 3), ("float", 3.5), ("Int32", 3), ("float", 3.5)]


def test_range_is_cs_and_iterate_is_a_loop():
    seen = []

    class Tiles:
        def iterate(self):
            return [10, 11]

    @asc.jit
    def kernel():
        for i in range(3, 0, -1):
            seen.append(i)
        for i in range(1, 6, 3):
            seen.append(i)
        with Tiles().iterate() as tile:
            seen.append(tile)

    kernel[1]()
    assert typed(seen) == [("Int32", 1), ("Int32", 4), ("int", 10), ("int", 11)]


def test_helpers_methods_and_the_site():
    seen = []

    @asc.jit
    def halve(x, c: "asc.ConstExpr[int]"):
        seen.append(current_core().site[1])
        return x / 2, c

    class Op:
        __step = 5

        @asc.jit
        def run(self, n):
            seen.extend([*halve(7, 3), current_core().site[1], n + self.__step])

    before = set(globals())
    Op().run[1](1)
    lines = line_of(halve, "append"), line_of(Op.run, "extend")
    assert seen == [lines[0], 3, 3, lines[1], 6]
    assert set(globals()) == before


def test_a_struct_has_cs_layout_and_each_core_its_own_copy():
    seen = []

    @asc.jit
    def kernel(tiling):
        tiling.total = tiling.total + 1
        tiling.inner.scale = tiling.inner.scale * 3
        seen.extend([tiling.total, tiling.inner.scale])

    tiling = Tiling(total=9)
    kernel[2](tiling)
    assert typed(seen) == [("Int64", 10), ("Float32", 1.5)] * 2
    assert tiling.pack() == struct.pack("<b7xqf4x", 1, 9, 0.5)
    with pytest.raises(UsageError, match="did you mean total"):
        Tiling(totl=1)
    with pytest.raises(UsageError, match="needs a value for its field total"):
        Tiling()


def test_arrays_are_checked(capsys):
    @asc.jit
    def kernel(index):
        values = asc.array(asc.int8, 2)
        values[0] = asc.number(300, asc.int32)
        asc.printf("%d", values[index])

    kernel[1](0)
    assert capsys.readouterr().out.strip() == "44"
    for index, kind in ((1, "uninitialized"), (2, "out-of-bounds"), (-1, "out-of-bounds")):
        with pytest.raises(KernelError) as raised:
            kernel[1](index)
        (finding,) = raised.value.findings
        assert (finding.kind, finding.locations[0].line) == (kind, line_of(kernel, "printf"))


def test_options_and_declarations_reach_the_launch():
    specs = []

    @asc.jit(auto_sync=False, debug=True)
    def kernel(x, scratch, n, tiling):
        specs.append(current_core().launch.spec)

    kernel.set_arg_info_list(x="input", scratch=("Workspace", "inout"))
    arguments = np.zeros(2), np.zeros(8, np.uint8), 3, Inner()
    kernel[1](*arguments)
    kernel[1, None](*arguments, auto_sync=True, kernel_type=asc.runtime.config.KernelType.AIC_ONLY)
    assert [(s.mode, s.auto_sync) for s in specs] == [("AIV_ONLY", False), ("AIC_ONLY", True)]
    assert [(a.kind, a.role, a.value) for a in specs[0].arguments] == [
        ("tensor", "input", None),
        ("workspace", "inout", None),
        ("scalar", None, struct.pack("<i", 3)),
        ("tiling", None, struct.pack("<f", 0.5)),
    ]


@asc.jit
def idle(count, size: asc.ConstExpr[int]):
    pass


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: idle[1](1), "missing a required argument: 'size'"),
        (lambda: idle[1](1, sise=2), "did you mean size"),
        (lambda: idle[1](2**31, 2), "np.int64"),
        (lambda: idle[1]("a", 2), "ConstExpr"),
        (lambda: idle[1](1, 2.0), r"ConstExpr\[int\]"),
        (lambda: idle[0](1, 2), "block count"),
        (lambda: idle[1, "first"](1, 2), "stream"),
        (lambda: idle[1](1, 2, opt_level=0), "opt_level"),
        (lambda: idle[1](1, 2, kernel_type="aiv_only"), "did you mean AIV_ONLY"),
        (lambda: asc.jit(autosync=True)(idle.fn), "did you mean auto_sync"),
        (lambda: asc.jit(lambda: None), "made with def"),
        (lambda: idle.set_arg_info_list(count="inptu"), "did you mean input"),
        (lambda: exec("@asc.jit\ndef typed_in(): pass"), "define the kernel in a file"),
    ],
)
def test_a_wrong_call_names_its_cause(attempt, message):
    with pytest.raises(UsageError, match=message):
        attempt()


def test_an_exception_shows_the_users_lines_and_the_core():
    @asc.jit
    def divide(n):
        return 1 // int(n)

    @asc.jit
    def kernel():
        divide(asc.get_block_idx() - 1)

    with pytest.raises(ZeroDivisionError) as raised:
        kernel[2]()
    frames = traceback.extract_tb(raised.tb)
    assert [frame.line for frame in frames] == [
        "kernel[2]()",
        "divide(asc.get_block_idx() - 1)",
        "return 1 // int(n)",
    ]
    assert "AIV_1" in raised.value.__notes__[0]


def test_breakpoint_stops_in_the_kernel(tmp_path):
    script = tmp_path / "stop.py"
    script.write_text(
        "import npucore.asc as asc\n@asc.jit\ndef kernel(n):\n    breakpoint()\n    n += 1\n"
        "kernel[1](41)\n"
    )
    command = [sys.executable, script]
    done = subprocess.run(
        command, input="p n * 100\nc\n", capture_output=True, text=True, check=True
    )
    assert "4100" in done.stdout
    assert "kernel()" in done.stdout


def test_printf_escapes_what_the_code_page_lacks(monkeypatch):
    @asc.jit
    def kernel():
        asc.printf("é \u5e73")

    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    kernel[1]()
    stream.seek(0)
    assert stream.read() == "é \\u5e73\n"


def test_printf_keeps_each_cores_output_together(capsys):
    @asc.jit
    def kernel():
        asc.printf("%s %d:", "core", asc.get_block_idx())
        turns = 0
        while turns < 20:
            turns += 1
        asc.printf(" %f %x 100%%\\n", 0.5, -1)

    kernel[2]()
    rest = "0.500000 ffffffffffffffff 100%\n"
    assert capsys.readouterr().out == f"core 0: {rest}core 1: {rest}"


@pytest.mark.parametrize("call", [("%d",), ("%d", 1, 2), ("%d", 0.5), ("%q", 1)])
def test_printf_refuses_a_mismatch(call):
    @asc.jit
    def kernel():
        asc.printf(*call)

    with pytest.raises(KernelError, match="bad-parameter: printf"):
        kernel[1]()


@pytest.mark.parametrize(
    ("soc", "l1", "l0c"), [("Ascend910B1", 2**19 - 128, 2**17), ("Ascend910A", 2**20, 2**18)]
)
def test_properties(soc, l1, l0c):
    seen = []

    @asc.jit
    def kernel():
        seen.extend(map(asc.property, (asc.TOTAL_L1_SIZE, asc.TOTAL_L0C_SIZE, asc.ONE_BLK_SIZE)))

    with Device(soc):
        kernel[1]()
    assert seen == [l1, l0c, 32]


def test_what_is_not_modelled_says_so():
    @asc.jit
    def kernel():
        asc.inline("int x;")

    with pytest.raises(NotModelledError, match="C"):
        kernel[1]()


def test_reached_names_follow_helpers_and_aliases():
    say = asc.printf

    @asc.jit
    def helper():
        say("")

    @asc.jit
    def kernel(queue):
        helper()
        queue.enque(asc.get_block_idx())

    assert reached_names(kernel) == {"printf", "enque", "get_block_idx"}
