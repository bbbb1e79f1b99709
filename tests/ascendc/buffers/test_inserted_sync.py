import numpy as np
import pytest
from kernel_kit import V100, V200, V220, findings_of, kinds, noise

from npucore import asc
from npucore.asc._jit.options import CompileOptions, kernel_mode
from npucore.device import Device
from npucore.support.errors import NotModelledError

F32 = asc.float32


@asc.jit
def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def fresh(length):
    return asc.LocalTensorAuto(F32, length)


@asc.jit
def square_plus(x, z, turns):
    for i in range(turns):
        first, second = fresh(1024), fresh(1024)
        asc.data_copy(first, in_gm(x)[i * 1024], 1024)
        asc.mul(second, first, first, 1024)
        asc.add(second, second, first, 1024)
        asc.data_copy(in_gm(z)[i * 1024], second, 1024)


@pytest.mark.parametrize("soc", [V100, V220])
def test_each_call_has_its_own_memory_and_each_turn_reuses_it(soc):
    x = noise(80 * 1024, np.float32)
    z = np.zeros_like(x)
    assert findings_of(lambda: square_plus[1](x, z, 80), soc) == []
    np.testing.assert_array_equal(z, x * x + x)


@pytest.mark.filterwarnings("ignore:.*(of the enclosing function|the plain Python function)")
def test_unrolled_turns_get_their_own_memory():
    seen = []

    @asc.jit
    def kernel():
        for _ in range(2):
            for _ in asc.static_range(3):
                seen.append(int(asc.LocalTensorAuto(F32, (2, 8)).get_phy_addr()))

    kernel[1]()
    assert seen == [0, 64, 128] * 2


def test_reuse_without_inserted_sync_is_not_guessed():
    x = noise(2048, np.float32)
    with pytest.raises(NotModelledError, match="insert_sync=False"):
        square_plus[1](x, x.copy(), 2, insert_sync=False)


def test_the_users_flags_and_enques_are_deleted():
    @asc.jit
    def kernel(x, z):
        queue = asc.TQue(asc.TPosition.VECIN, 1)
        asc.TPipe().init_buffer(queue, 1, 32)
        asc.data_copy(queue.alloc_tensor(F32), in_gm(x), 8)
        asc.wait_flag(asc.HardEvent.MTE2_V, 3)
        asc.set_flag(asc.HardEvent.V_MTE3, 2)
        tile = queue.deque(F32)
        asc.data_copy(in_gm(z), tile, 8)
        queue.free_tensor(tile)

    x, z = noise(8, np.float32), np.zeros(8, np.float32)
    assert "deadlock" in kinds(findings_of(lambda: kernel[1](x, z)))
    # A VECIN queue orders nothing before a copy out.
    (gap,) = findings_of(lambda: kernel[1](x, z, insert_sync=True))
    assert (gap.kind, [place.pipe for place in gap.locations]) == ("not-portable", ["MTE2", "MTE3"])
    np.testing.assert_array_equal(z, x)


@pytest.mark.parametrize(
    ("soc", "names", "cube_only", "mode"),
    [
        (V220, {"mmad"}, True, "AIV_ONLY"),
        (V220, {"register_matmul"}, False, "MIX_AIC_1_2"),
        (V220, {"register_matmul"}, True, "AIC_ONLY"),
        (V100, {"register_matmul"}, False, "AIC_ONLY"),
        (V200, {"register_matmul"}, False, "AIC_ONLY"),
    ],
)
def test_the_default_kernel_type(soc, names, cube_only, mode):
    options = CompileOptions(matmul_cube_only=cube_only)
    assert kernel_mode(options, frozenset(names), Device(soc).chip.rules) == mode
