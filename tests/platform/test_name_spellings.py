from npucore import platform
from npucore.asc.runtime.config import Platform
from npucore.device import Device


def test_a_platform_member_names_a_soc():
    assert Device(Platform.Ascend910B4_1).soc.name == "Ascend910B4-1"
    assert platform.get_device_info(Platform.Ascend910B1, "AICORE_CNT") == "24"


def test_an_intrinsic_is_spelt_as_on_the_command_line():
    for name in ("vadd", "VADD", "intrinsic_vadd"):
        types = platform.get_instruction_info("Ascend910B1", "AI_CORE", name)
        assert types == "float16,float32,int32,int16"
