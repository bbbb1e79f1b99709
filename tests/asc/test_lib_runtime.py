import ctypes

import numpy as np
import pytest

from npucore.asc.lib import runtime as rt
from npucore.asc.lib.runtime.support import MemcpyKind, MemoryType
from npucore.asc.runtime import config
from npucore.device import Device
from npucore.support.errors import NotModelledError, UsageError

pytestmark = pytest.mark.usefixtures("device")


def pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


def test_data_goes_to_the_device_and_back():
    sent, received = np.arange(8, dtype=np.int32), np.zeros(4, np.int32)
    first, second = rt.copy_data_to_device(pointer(sent), 32), rt.malloc(16)
    rt.memcpy(second, 16, rt.Memory(first.value + 16), 16, MemcpyKind.RT_MEMCPY_DEVICE_TO_DEVICE)
    rt.copy_data_from_device(pointer(received), second, 16)
    assert received.tolist() == [4, 5, 6, 7]
    rt.free(first)
    with pytest.raises(UsageError, match="already freed"):
        rt.free(first)


def test_faulty_copies_are_refused(device):
    host, handle = np.zeros(64, np.uint8), rt.malloc(32)
    to_device = MemcpyKind.RT_MEMCPY_HOST_TO_DEVICE
    for arguments, cause in [
        ((handle, 64, pointer(host), 64, to_device), "which has 32"),
        ((handle, 8, pointer(host), 16, to_device), "from 1 to dst_nbytes"),
        ((pointer(host), 8, handle, 8, to_device), "is a device address"),
        ((handle, 8, None, 8, to_device), "is null"),
        ((handle, 8, host, 8, to_device), "pass a ctypes pointer"),
        ((handle, 8, ctypes.create_string_buffer(4), 8, to_device), "source has 4"),
        ((b"abcd", 4, handle, 4, MemcpyKind.RT_MEMCPY_DEVICE_TO_HOST), "immutable"),
    ]:
        with pytest.raises(UsageError, match=cause):
            rt.memcpy(*arguments)
    with pytest.raises(UsageError):
        rt.copy_data_to_device(None, 8)
    assert device.memory.used == 32


def test_each_device_has_its_own_memory(device):
    handle = rt.malloc(8)
    rt.set_device(1)
    assert rt.current_device() == 1
    with pytest.raises(UsageError, match="not allocated on this device"):
        rt.free(handle)
    rt.reset_device()
    assert device.memory.is_valid(handle)
    rt.reset_device(0)
    assert not device.memory.is_valid(handle)
    with pytest.raises(UsageError) as refusal:
        rt.set_device(rt.device_count())
    assert refusal.value.status == 107001


def test_a_destroyed_stream_is_refused():
    default, extra = rt.current_stream(), rt.create_stream()
    assert rt.current_stream().value == default.value != extra.value
    rt.synchronize(extra)
    rt.destroy_stream(extra)
    rt.reset_device()
    for stream in (extra, default):
        with pytest.raises(UsageError, match="destroyed"):
            rt.synchronize(stream)
    rt.synchronize(rt.current_stream())


def test_device_info_counts_cores():
    module, count = rt.DeviceModuleType, rt.DeviceInfoType.INFO_TYPE_CORE_NUM
    assert rt.device_info(module.RT_MODULE_TYPE_AICORE, count) == 24
    assert rt.device_info(module.RT_MODULE_TYPE_VECTOR_CORE, count) == 48
    with pytest.raises(NotModelledError, match="PCIE"):
        rt.device_info(module.RT_MODULE_TYPE_PCIE, count)


def test_the_npu_backend_says_once_that_there_is_no_card(capsys):
    config.set_platform(config.Backend.NPU)
    config.set_platform("NPU")
    assert capsys.readouterr().err.count("no card is in use") == 1
    assert rt.is_model()
    assert rt.get_soc_version() is config.Platform.Ascend910B1
    with pytest.raises(UsageError, match="did you mean Model"):
        config.set_platform("model")


def test_what_needs_a_binary_or_a_card_is_not_modelled():
    with pytest.raises(NotModelledError, match="compiled binary"):
        rt.register_device_binary_kernel(b"elf", rt.magic_elf_value(rt.CoreType.AiCore))
    with pytest.raises(NotModelledError, match="RT_MEMORY_L1"):
        rt.malloc(8, MemoryType.RT_MEMORY_L1)


def test_resetting_a_device_spares_the_streams_of_other_devices():
    default, extra = rt.current_stream(), rt.create_stream()
    with Device():
        own = rt.create_stream()
        rt.reset_device()
    rt.synchronize(extra)
    assert rt.current_stream().value == default.value
    with pytest.raises(UsageError, match="destroyed"):
        rt.synchronize(own)
