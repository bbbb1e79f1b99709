import numpy as np
import pytest
from kernel_kit import V100, findings_of, in_ub, kinds, run_plain, without

from npucore import asc
from npucore.support.errors import UsageError

pytestmark = pytest.mark.filterwarnings("ignore:.*pyasc rejects")


@asc.jit
def describe(arrays, seen: asc.ConstExpr, extra=0):
    tensors, desc = asc.ListTensorDesc(), asc.TensorDesc(dtype=asc.int32)
    tensors.init(arrays)
    desc.set_shape_addr(4096)
    for i in range(tensors.get_size() + extra):
        tensors.get_desc(desc, i)
        shape = (desc.get_shape(0), desc.get_shape(1))
        seen.append((desc.get_index(), desc.get_dim(), shape, desc.get_data_obj().get_value(1)))


def faults_of(launch, *soc):
    """pyasc takes no list, and compiles few uses of a ListTensorDesc."""
    return kinds(without("not-portable", findings_of(launch, *soc)))


def test_a_list_gives_each_tensors_shape_and_data():
    seen = []
    describe[1]([np.full((2, 3), 7, np.int32), np.full((4, 1), 9, np.int32)], seen)
    assert seen == [(0, 2, (2, 3), 7), (1, 2, (4, 1), 9)]


@pytest.mark.filterwarnings("ignore:.*of the enclosing function")
def test_the_table_has_the_vendors_layout():
    words = []

    @asc.jit
    def kernel(arrays):
        table = asc.GlobalTensor()
        table.set_global_buffer(arrays)
        for i in range(5):
            words.append(int(table.get_value(i)))

    kernel[1]([np.zeros(3), np.zeros(5)])
    assert words == [40, 1, 3, (1 << 32) + 1, 5]


def test_mixed_ranks_have_addresses_but_no_shapes(capsys):
    @asc.jit
    def kernel(arrays):
        second = asc.GlobalTensor()
        tensors = asc.ListTensorDesc(data=arrays, length=40, shape_size=2)
        second.set_global_buffer(tensors.get_data_ptr(1, asc.int32))
        asc.printf("%d", second.get_value(0))

    arrays = [np.zeros((2, 2), np.int32), np.full(2, 4, np.int32)]
    assert faults_of(lambda: kernel[1](arrays)) == []
    assert capsys.readouterr().out.strip() == "4"
    assert "no shapes" in findings_of(lambda: describe[1](arrays, []))[0].message


def test_misuse_of_lists():
    array = np.ones((4, 4), np.int32)
    assert faults_of(lambda: describe[1]([array], [], 1)) == ["out-of-bounds"]
    assert faults_of(lambda: describe[1](array, [])) == ["bad-parameter"]
    assert faults_of(lambda: describe[1]([array], []), V100) == ["unsupported"]
    for wrong, words in (([], "empty"), ([1, 2], "list of numbers"), (["a"], r"arrays\[0\]")):
        with pytest.raises(UsageError, match=words):
            describe[1](wrong, [])


def test_dumps_print_flat_shaped_and_from_an_offset(capsys):
    @asc.jit
    def kernel(x):
        source, tile = asc.GlobalTensor(), asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 64, 16)
        source.set_global_buffer(x)
        asc.data_copy(tile, source, 16)
        asc.dump_tensor(tile, 5, 3, asc.ShapeInfo(asc.array(asc.uint32, [2, 2])))
        asc.dump_acc_chk_point(tile, 6, 8, 2)

    kernel[1](np.arange(16, dtype=np.float32))
    out = capsys.readouterr().out
    assert "desc=5, addr=0x40, data_type=float32, position=UB, dump_size=3" in out
    assert "[[0.000000,1.000000],\n[2.000000,-]]" in out
    assert "desc=6, addr=0x60" in out
    assert out.endswith("[8.000000, 9.000000]\n")


def test_a_dump_past_the_end_is_a_finding():
    found = run_plain(lambda x: asc.dump_tensor(x, 0, 9), np.zeros(8, np.int32))
    assert kinds(found) == ["out-of-bounds"]


def test_print_and_to_file_work_with_a_warning(tmp_path, capsys):
    def body(tile):
        tile.print(10)
        tile.to_file(str(tmp_path / "tile.bin"))

    values = np.arange(16, dtype=np.int32)
    assert set(kinds(in_ub(body, values))) == {"not-portable"}
    assert capsys.readouterr().out == "0000 : 0 1 2 3 4 5 6 7\n0008 : 8 9\n"
    assert (tmp_path / "tile.bin").read_bytes() == values.tobytes()


@pytest.mark.parametrize(("start", "expected"), [(8, []), (3, ["not-portable"])])
def test_only_an_on_chip_dump_must_be_aligned(start, expected):
    values = np.zeros(16, np.float32)
    assert kinds(in_ub(lambda x: asc.dump_acc_chk_point(x, 0, start, 4), values)) == expected
    assert run_plain(lambda x: asc.dump_acc_chk_point(x, 0, start, 4), values) == []
