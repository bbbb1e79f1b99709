"""The words of the instruction tables are declared, and a wrong one is refused."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import npucore
from npucore import asc
from npucore.backend import Atomic, BackendError, Feature, Op, Pipe, hookimpl
from npucore.cli.main import main
from npucore.contract.instruction_set import CHOICES, FORMS
from npucore.device import Device
from npucore.numerics.rounding import Rounding
from npucore.plugins import registry

FEATURES = "instructions/features.toml"


@pytest.mark.parametrize(
    ("name", "word", "problem"),
    [
        ("reduce_sum", "acumulator", "unknown word 'acumulator'; did you mean accumulator?"),
        ("add", "accumulator", "'accumulator' does not apply to add; it applies to reduce_sum"),
        ("add", "half", "unknown word 'half'; did you mean float16?"),
        ("add", "float16:rint", "must have the form type or type>type"),
        (
            "cast",
            "float32>flaot16:rint",
            "'flaot16' in 'float32>flaot16:rint'; did you mean float16",
        ),
        ("cast", "float32>float16:rnit", "did you mean rint?"),
        ("cast", "float32>float16", "must have the form type>type:rounding"),
        ("mmad", "unit_flag", "did you mean unit-flag?"),
        ("init_const_value", "float16:LOA", "did you mean L0A?"),
        ("fixpipe", "float32>float16:F32F16", "did you mean F322F16?"),
        ("whole_reduce_max", "only-indx", "did you mean only-index?"),
        ("register_matmul", "batch-BSNG", "did you mean batch-BSNGD?"),
        ("get_value", "xyz", "use GM, UB, L1"),
        ("icache_preload", "AIW<8", "'AIW' in 'AIW<8'"),
        ("icache_preload", "AIV<many", "use a whole number"),
    ],
)
def test_a_wrong_word_is_refused_with_its_file_and_key(edited, tmp_path, name, word, problem):
    backend = edited(base="v220")
    (tmp_path / "trial/instructions/more.toml").write_text(f'{name} = "{word}"', "utf-8")
    with registry().registered(backend), pytest.raises(BackendError) as caught:
        Device("Trial1")
    assert f"more.toml: {name}: " in str(caught.value)
    assert problem in str(caught.value)


def test_verify_fails_on_a_misspelt_feature(edited):
    with registry().registered(edited((FEATURES, "accumulator", "acumulator"), base="v220")):
        done = CliRunner().invoke(main, ["backends", "verify", "trial"])
    assert done.exit_code == 3
    assert "did you mean accumulator?" in " ".join(done.output.split())


class Lists:
    def __init__(self, rows, ops=()):
        self.rows, self.ops = rows, ops

    @hookimpl
    def npucore_instruction_set(self):
        return {name: frozenset(row.split()) for name, row in self.rows.items()}

    @hookimpl
    def npucore_ops(self):
        return self.ops


def test_the_hook_is_checked_too():
    message = "npucore_instruction_set: reduce_sum: unknown word 'acumulator'"
    with (
        registry().registered(Lists({"reduce_sum": "acumulator"})),
        pytest.raises(BackendError, match=message),
    ):
        Device("Ascend910B1")


def test_a_feature_may_share_a_row_with_types():
    with registry().registered(Lists({"reduce_sum": "int16 accumulator"})):
        chip = Device("Ascend310P3").chip
    assert chip.offers(Feature.ACCUMULATOR, "reduce_sum")
    assert chip.variants["reduce_sum"] == {"float16", "float32", "int16"}


def test_an_added_instruction_keeps_variants_of_its_own():
    plugin = Lists({"blend": "float16:soft scalar"}, [Op("blend", print, Pipe.V)])
    with registry().registered(plugin):
        assert Device("Ascend910B1").chip.variants["blend"] == {"float16:soft", "scalar"}


@pytest.mark.parametrize(
    ("name", "wanted", "hint"),
    [
        ("reduce_sum", "int16", "float16, float32"),
        ("whole_reduce_max", "int16", "float16, float32"),
        ("whole_reduce_max", "only-index", "index-value, value-index"),
        ("dump_tensor", "L0A", "GM, L0C, L1, UB"),
        ("register_matmul", "atomic-max", "atomic-add"),
    ],
)
def test_a_hint_lists_types_for_a_type_and_modes_for_a_mode(name, wanted, hint):
    instructions = Device("Ascend310P3").chip.instructions
    assert instructions.alternatives(name, wanted) == f"here [[{name}]] takes {hint}"


def test_the_choices_are_those_of_the_calls():
    assert set(CHOICES["rounding"]) == {"none", *Rounding}
    assert set(CHOICES["atomic"]) == {f"atomic-{each}" for each in Atomic}
    assert set(CHOICES["quant_mode"]) == set(asc.QuantModes.__members__)
    assert set(CHOICES["deq_scale"]) == set(asc.DeqScale.__members__)
    assert set(CHOICES["barrier"]) == set(asc.MemDsbT.__members__)


def test_what_is_declared_is_listed_by_a_backend_and_asked_by_the_core():
    sets = [Device(soc).chip.instructions for soc in ("Ascend910B1", "Ascend310P3")]
    listed = {name for each in sets for name in each.variants}
    assert {name for feature in Feature for name in feature.instructions} | set(FORMS) <= listed
    source = "".join(p.read_text("utf-8") for p in Path(npucore.__file__).parent.rglob("*.py"))
    assert set(re.findall(r"\bFeature\.([A-Z0-9_]{2,})", source)) == set(Feature.__members__)
