"""The registers that hold what the last kernel left."""

import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, kinds

from npucore import asc
from npucore.asc.runtime.config import KernelType

P, F16 = asc.TPosition, asc.float16


@asc.jit
def kernel(body: asc.ConstExpr):
    body()


def run(*steps, soc=V220, **options):
    def body():
        for step in steps:
            step()

    # The steps are plain Python, which is not meant for pyasc.
    found = findings_of(lambda: kernel[1](body, **options), soc)
    return kinds(each for each in found if "pyasc" not in each.message)


def tile():
    return asc.LocalTensor(F16, P.VECCALC, 0, 128)


def counted():
    asc.duplicate(tile(), 1.0, 128)


def masked():
    asc.duplicate(tile(), 1.0, 128, 1, 1, 8)


def under_the_register():
    asc.duplicate(tile(), 1.0, 128, 1, 1, 8, is_set_mask=False)


def counted_under_the_register():
    asc.adds(tile(), tile(), 1.0, 128, is_set_mask=False)


@pytest.mark.parametrize("soc", [V100, V200, V220])
@pytest.mark.parametrize("use", [under_the_register, counted_under_the_register])
def test_the_mask_must_be_set_before_it_is_used(soc, use):
    assert run(use, soc=soc) == ["uninitialized"]
    assert run(counted, use, soc=soc) == []
    assert run(asc.init_soc_state, asc.reset_mask, use, soc=soc) == []


@pytest.mark.parametrize("start", [asc.init_soc_state, asc.TPipe])
@pytest.mark.parametrize(("soc", "sets_mask"), [(V100, False), (V200, False), (V220, True)])
def test_only_some_generations_initialise_the_mask(start, soc, sets_mask):
    assert run(start, under_the_register, soc=soc) == ["uninitialized"] * (not sets_mask)


def test_a_call_with_a_mask_depends_on_the_mode():
    assert run(masked) == ["not-portable"]
    for start in (asc.init_soc_state, asc.TPipe, asc.set_mask_norm, counted):
        assert run(start, masked) == []
    assert run(lambda: asc.duplicate(asc.LocalTensorAuto(F16, 128), 1.0, 128, 1, 1, 8)) == []
    assert run(masked, soc=V100) == run(masked, soc=V200) == []


def unfold():
    image, matrix = asc.LocalTensor(F16, P.A1, 0, 256), asc.LocalTensor(F16, P.A2, 0, 256)
    asc.load_data(matrix, image, asc.LoadData3DParamsV2((0,) * 4, 4, 4, 16, 16, 16))


def test_unfolding_depends_on_the_boundary():
    cube = {"kernel_type": KernelType.AIC_ONLY}
    assert run(unfold, **cube) == ["not-portable"]
    for start in (asc.init_soc_state, asc.TPipe, lambda: asc.set_load_data_boundary(0)):
        assert run(start, unfold, **cube) == []


@pytest.mark.parametrize("soc", [V100, V200, V220])
def test_a_new_pipe_turns_the_atomic_mode_off(soc):
    @asc.jit
    def store(address):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(address)
        asc.set_atomic_add(asc.float32)
        asc.TPipe()
        ones = asc.LocalTensor(asc.float32, P.VECOUT, 0, 8)
        asc.duplicate(ones, 1.0, 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(gm, ones, 8)

    y = np.full(8, 5, np.float32)
    assert findings_of(lambda: store[1](y), soc) == []
    assert y.tolist() == [1] * 8
