import numpy as np
import pytest
from kernel_kit import findings_of, lines, marked

from npucore import asc
from npucore.asc.alias import install_alias
from npucore.device import current_device

ALL = asc.PipeID.PIPE_ALL


@asc.jit
def at(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def double(target, source):
    tile, start = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 8), 8 * asc.get_block_idx()
    asc.data_copy(tile, at(source)[start:], 8)  # read
    asc.pipe_barrier(ALL)
    asc.muls(tile, tile, 2.0, 8)
    asc.pipe_barrier(ALL)
    asc.data_copy(at(target)[start:], tile, 8)  # write
    asc.pipe_barrier(ALL)


@asc.jit
def output_first(out, x):
    at(x)
    double(out, x)


@asc.jit
def output_last(x, out):
    at(x)
    double(out, x)


@asc.jit
def twice(x, out):
    at(x)
    double(out, x)
    double(out, x)


def ones(count=16):
    return np.ones(count, np.float32)


def test_an_output_before_its_input_is_overwritten_by_the_copy_back():
    x = ones()
    (found,) = findings_of(lambda: output_first[2](x, x))
    assert (found.kind, found.severity) == ("not-portable", "warning")
    assert "copies x back last, so what this line writes to out is lost" in found.message
    assert lines(found) == marked(double, "# write")
    assert (x == 2).all()


def test_the_order_is_that_of_the_parameters():
    x = ones()
    assert findings_of(lambda: output_last[2](out=x, x=x)) == []
    assert len(findings_of(lambda: output_first[2](x=x, out=x))) == 1


def test_a_read_does_not_see_a_write_through_the_other_argument():
    x = ones()
    (found,) = findings_of(lambda: twice[2](x, x))
    assert "this read of x does not see what was written to out" in found.message
    assert lines(found) == marked(double, "# write") | marked(double, "# read")


@pytest.mark.parametrize(("start", "count"), [(7, 1), (8, 0)])
def test_views_count_only_where_a_write_lies_in_both(start, count):
    x = ones(32)
    assert len(findings_of(lambda: output_first[1](x[:16], x[start:]))) == count


def test_two_inputs_may_be_one_array():
    @asc.jit
    def kernel(out, left, right):
        at(out)
        double(out, left)
        double(out + 8, right)

    x = ones()
    assert findings_of(lambda: kernel[1](ones(), x, x)) == []


def test_device_memory_is_not_copied():
    def launch():
        memory = current_device().memory
        block = memory.allocate(64).view(np.float32)
        memory.write(block, ones())
        output_first[2](block, block)
        twice[2](block, block)

    assert findings_of(launch) == []


@pytest.mark.slow
@pytest.mark.parametrize(("place", "count"), [("cpu", 1), ("npu", 0)])
def test_torch_tensors_are_copied_unless_they_are_on_the_npu(place, count):
    undo = install_alias()
    try:
        import torch
        import torch_npu  # noqa: F401

        def launch():
            x = torch.ones(16, device=place)
            output_first[2](x, x.view(2, 8))

        assert len(findings_of(launch)) == count
    finally:
        undo()
