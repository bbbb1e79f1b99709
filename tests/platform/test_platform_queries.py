import json

import pytest
from click.testing import CliRunner

from npucore import platform
from npucore.cli.main import main
from npucore.platform import CoreType, DeviceInfo, LocalMemory, NpuArch, catalog
from npucore.support.errors import UsageError

KIB = 1024


def npucore(*arguments):
    return CliRunner().invoke(main, arguments)


@pytest.mark.parametrize("key", [DeviceInfo.VECTOR_CORE_CNT, 3, "vector_core_cnt"])
def test_a_query_is_named_by_member_number_or_name(key):
    assert platform.get_device_info("Ascend910B3", key) == "40"


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        (platform.get_device_info, ("Ascend910A", "BT_SIZE"), "no value for BT_SIZE"),
        (platform.get_device_info, ("Ascend910B1", "MEMORY_TYPE"), "no value for MEMORY_TYPE"),
        (platform.get_device_info, ("Ascend910B1", 17), "unknown device query 17"),
        (platform.get_device_info, ("Ascend910B1", "AICORE_COUNT"), "did you mean AICORE_CNT"),
        (platform.get_instruction_info, ("Ascend910B1", 2, "Intrinsic_vadd"), "core type 2"),
        (platform.get_instruction_info, ("Ascend910A", 1, "Intrinsic_vadd"), "for VECTOR_CORE"),
        (platform.get_local_memory_size, ("Ascend910A", "HBM"), "no value for MEMORY_SIZE"),
        (platform.find_soc, ("Ascend910PremumA",), "did you mean Ascend910PremiumA"),
        (platform.find_soc, ("",), "`npucore socs` lists them"),
        (platform.find_soc, (910,), "not by 910"),
        (catalog.backend_default_soc, ("v2200",), "did you mean v2"),
    ],
)
def test_a_question_without_an_answer_is_an_invalid_parameter(call, arguments, message):
    with pytest.raises(UsageError, match=message) as caught:
        call(*arguments)
    assert caught.value.status == 100000


def test_each_core_type_has_its_own_instruction_table():
    answers = [platform.get_instruction_info("Ascend910B1", c, "Intrinsic_vcmp") for c in CoreType]
    assert answers == ["float16,float32,int16", "float16,float32"]


def test_a_soc_can_lack_a_value_that_its_generation_has():
    assert platform.query("Ascend910B2C", "MEMORY_SIZE")["device"] == {"MEMORY_SIZE": None}


def test_local_memory_sizes():
    sizes = [platform.get_local_memory_size("Ascend910B4", memory) for memory in LocalMemory]
    assert sizes == [64 * KIB, 64 * KIB, 128 * KIB, 512 * KIB, 96 << 20, 192 * KIB, 32 << 30]


def test_plain_910b_is_of_the_first_generation():
    archs = [platform.get_npu_arch(soc) for soc in ("Ascend910B", "Ascend310P3", "Ascend910B1")]
    assert archs == [NpuArch.DAV_1001, NpuArch.DAV_2002, NpuArch.DAV_2201]


@pytest.mark.parametrize("spelling", ["ascend910b4-1", " ASCEND910B4-1 ", "Ascend910B4_1"])
def test_a_name_is_found_however_it_is_spelled(spelling):
    assert platform.find_soc(spelling).name == "Ascend910B4-1"


def test_pyascs_platforms_come_first():
    names = catalog.platform_names()
    assert (names[0], names[11], len(names)) == ("Ascend910B1", "Ascend910_9392", 22)
    assert set(names) == {soc.name for soc in platform.installed_socs()}


def test_backends_and_socs_list_the_same_chips():
    backends = json.loads(npucore("backends", "--json").stdout)
    assert {row["backend"]: len(row["socs"]) for row in backends} == {
        "v100": 5,
        "v200": 4,
        "v220": 13,
    }
    assert json.loads(npucore("socs", "--json").stdout) == [
        {"soc": soc, "backend": row["backend"]} for row in backends for soc in row["socs"]
    ]


def test_piped_listings_are_plain_rows():
    assert ["Ascend910B", "v100", "30", "0", "262144", "-"] in [
        line.split() for line in npucore("socs").stdout.splitlines()
    ]
    assert npucore("backends").stdout.splitlines()[2].split()[:2] == ["v200", "npucore-v200"]


def test_info_gives_all_queries_with_null_for_no_value():
    device = json.loads(npucore("info", "Ascend910B1", "--json").stdout)["device"]
    assert (len(device), device["AICORE_CNT"], device["VEC_FREQ"]) == (17, "24", None)


def test_info_picks_one_key():
    assert npucore("info", "ascend310p1", "aicore_cnt").stdout == "10\n"
    assert json.loads(npucore("info", "Ascend910B1", "bcnt0", "--json").stdout)["instructions"] == {
        "AI_CORE": {"Intrinsic_bcnt0": "uint64"},
        "VECTOR_CORE": {"Intrinsic_bcnt0": "uint64"},
    }


def test_info_refuses_an_unknown_key_in_one_line():
    result = npucore("info", "Ascend910B1", "L1_SIZ")
    assert result.exit_code == 2
    assert result.stderr.endswith("did you mean L1_SIZE?\n")
    assert result.stderr.count("\n") == 1
