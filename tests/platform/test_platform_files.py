import pytest

from npucore import platform
from npucore.contract.hardware import KernelMode, Space
from npucore.machine.chip import Chip
from npucore.plugins import registry
from npucore.support.errors import UsageError

BOARD = """\
# A made-up part.
[version]
SoC_version=Board7
AIC_version=AIC-C-220

[SoCInfo]
ai_core_cnt=4
cube_core_cnt=4
vector_core_cnt=6
memory_type=

[AICoreSpec]
ub_size=4096
l1_size=8192
l0_a_size=1024
l0_b_size=1024
l0_c_size=2048
bt_size=64

[AICoreintrinsicDtypeMap]
9=Intrinsic_vadd|float16
10=Intrinsic_vadd|float32,int32
"""


@pytest.fixture
def save(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "my board.ini"
        path.write_bytes(text.encode(encoding))
        return str(path)

    return write


def test_the_files_figures_shape_the_machine(save):
    soc = platform.find_soc(save(BOARD))
    chip = Chip(soc, registry())
    assert (soc.name, soc.backend) == ("Board7", "v220")
    assert chip.memory_map.sizes[Space.UB] == 4096
    plan = chip.hooks.npucore_plan_cores(soc=soc, mode=KernelMode.MIX_AIC_1_2, blocks=1)
    assert plan.resident_blocks == 3


def test_a_file_without_an_arch_takes_its_generations(save):
    path = save(BOARD)
    assert platform.get_npu_arch(path) == 2201
    assert platform.query(path)["device"]["NPU_ARCH"] is None


def test_of_two_rows_the_first_key_in_text_order_wins(save):
    assert platform.get_instruction_info(save(BOARD), 0, "Intrinsic_vadd") == "float32,int32"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BOARD,
        BOARD.replace("\n", "\r\n"),
        BOARD.replace("\n", "\r"),
        BOARD.replace("\n", " \n\n"),
        BOARD.replace("\nl", "\n\t l"),
        BOARD.replace("=", " = ").replace("|", " | ").replace(",", ", "),
        BOARD.replace("[SoCInfo]", "[ socinfo ]").replace("ub_size", "UB_SIZE"),
        BOARD.replace("4096", "4096  # for a test"),
        BOARD.rstrip(),
        BOARD.replace("[SoCInfo]", "[SoCInfo]  # the chip"),
        BOARD + "[DEFAULT]\nl2_size=512\n",
    ],
)
def test_the_way_a_file_is_saved_changes_nothing(save, text):
    clean = platform.query(save(BOARD))
    assert platform.query(save(text)) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "SoC_version in .version. is missing"),
        ("x=1\n" + BOARD, "line 1: expected a .section."),
        (BOARD.replace("ub_size=", "ub_size "), "line 13"),
        (BOARD.replace("4096", "4096\nub_size=64"), "line 14: 'ub_size' is given twice"),
        (BOARD + "[aicorespec]\nub_size=64\n", "section 'aicorespec' is given twice"),
        (BOARD.replace("[AICoreSpec]\n", "[AICoreSpec] "), "line 12: expected"),
        (BOARD.replace("[AICoreSpec]\n", "[AICoreSpec "), "line 12: expected"),
        (BOARD.replace("Board7", '"Board7"'), "SoC_version in .version. is in quotes"),
        (BOARD.replace("Intrinsic_vadd|float16", '"Intrinsic_vadd|float16"'), "row '9'"),
        (BOARD.replace("4096", "4K"), "ub_size in .AICoreSpec. must be a whole number"),
        (BOARD.replace("4096", "-1"), "must be a whole number"),
        (BOARD.replace("4096", str(1 << 40)), "above the limit"),
        (BOARD.replace("Board7", "Board\x1b[2J"), "control character"),
        (BOARD.replace("C-220", "M-300"), "no installed backend models AIC_version 'AIC-M-300'"),
        (BOARD.replace("vadd|float16", "vadd"), "row '9'"),
        (BOARD + "#" * (1 << 20), "bytes at most"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_is_refused_with_its_cause(save, text, message):
    with pytest.raises(UsageError, match=message):
        platform.find_soc(save(text))


def test_another_encoding_is_named(save):
    with pytest.raises(UsageError, match="not UTF-8"):
        platform.find_soc(save(BOARD, "utf-16"))


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path, str(tmp_path / "absent.ini")):
        with pytest.raises(UsageError, match="there is no platform file"):
            platform.find_soc(path)


def test_a_missing_size_is_not_guessed(save):
    soc = platform.find_soc(save(BOARD.replace("ub_size=4096", "")))
    with pytest.raises(UsageError, match="no value for AICORE_UB_SIZE"):
        Chip(soc, registry())
