"""Random arguments to each basic `asc` call end in a result, a finding or a clear error."""

import runpy
from typing import get_type_hints

import numpy as np
import pytest
from call_kit import SOCS, faults, public_calls, run, unseeded

from npucore import asc
from npucore.contract.operands import Access
from npucore.support.errors import NotModelledError, UsageError

SEEDS = runpy.run_path(__file__.replace("test_random_calls", "valid_calls"))["SEEDS"]
# Helpers that pyasc's kernels never call, and classes that they get or subclass but do not make.
NOT_CALLED = {"GlobalAddress", "Struct", "at", "get_field", "of"}
ONLY_ON_A_CARD = {"get_program_counter()", "get_system_cycle()"}


@pytest.fixture(autouse=True)
def files_go_to_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_public_call_has_a_case():
    assert set(unseeded(asc, [case for case, _ in SEEDS])) <= NOT_CALLED


def test_each_case_starts_out_valid_on_some_soc():
    def is_valid(outcome):
        # The cases fill no tensor, and order no pipes.
        kinds = {finding.kind for finding in outcome.findings}
        return outcome.error is None and kinds <= {"uninitialized", "not-portable", "race"}

    invalid = {
        case
        for case, cube in SEEDS
        if not any(is_valid(run(case, soc, cube=cube)) for soc in reversed(SOCS))
    }
    assert invalid == ONLY_ON_A_CARD
    assert all(isinstance(run(case).error, NotModelledError) for case in invalid)


@pytest.mark.parametrize("count", [2 * len(SEEDS), pytest.param(6000, marks=pytest.mark.slow)])
def test_mutated_calls_end_well(count):
    assert faults(SEEDS, count, seed=count) == {}


def test_every_annotation_can_be_read_when_a_call_fails():
    for callees in public_calls(asc).values():
        for callee in callees:
            for form in getattr(callee, "forms", [callee]):
                assert isinstance(get_type_hints(getattr(form, "function", form)), dict)


@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        ("ub.f16.get_value(1.5)", TypeError, "get_value: index must be an integer, not 1.5"),
        ("ub.f16[[1]]", TypeError, "LocalTensor[...]: start must be an integer or a slice"),
        ("ceildiv(number(9, int32), None)", TypeError, "ceildiv: y must be an integer, not None"),
        ("ceildiv(number(9, int32), 2**32)", UsageError, "0 in the type of x"),
        ("for i in range(0, 8, [1]): pass", UsageError, "asc.range: a number is needed"),
        ("for i in static_range(0, 8.0): pass", TypeError, "static_range takes integers"),
        ("for i in static_range(0, 8, 0): pass", UsageError, "cannot be 0"),
        ("ub.f16.set_value(number(3, int32), 'one')", TypeError | UsageError, "str"),
        ("data_copy(ub.f16, gm.f16, DataCopyParams(1, None))", TypeError, "block_len"),
    ],
)
def test_an_error_names_the_argument(case, kind, words):
    outcome = run(case)
    assert outcome.fault == ""
    assert isinstance(outcome.error, kind)
    assert words in str(outcome.error)


@pytest.mark.parametrize(
    "case",
    [
        "abs(ub.f16[2**70], ub.f16, 8)",
        "gather(ub.f16, ub.f16, ub.u32[2**70], 0, 8)",
        (
            "mrg_sort(ub.f32, MrgSortSrcList(float32, ub.f32, ub.f32, ub.f32, ub.f32[2**64]), "
            "MrgSort4Info([8, 8, 8, 8], False, 15, 1))"
        ),
        "gm.f16.get_value(2**64 - 1)",
        "dump_acc_chk_point(gm.f16, 0, 2**64 - 1, 8)",
        "dump_tensor(gm.f16[-2**40], 0, 2**31)",
    ],
)
def test_a_far_address_is_out_of_bounds(case):
    outcome = run(case)
    assert outcome.error is None
    assert "out-of-bounds" in {finding.kind for finding in outcome.findings}


def test_an_error_of_ours_is_not_put_down_to_the_arguments(monkeypatch):
    monkeypatch.delattr(Access, "load")
    outcome = run("dump_tensor(gm.f16, 0, 8)")
    assert isinstance(outcome.error, AttributeError)
    assert outcome.fault.startswith("AttributeError at ascendc/printing.py")


def test_a_write_past_an_array_would_be_seen():
    def overrun(address):
        data = address.region.storage.data
        np.lib.stride_tricks.as_strided(data, (data.size + 1,))[-1] = 0

    assert run("overrun(address)", names={"overrun": overrun}).fault == "wrote outside the arrays"


def test_an_arrays_length_may_be_a_numpy_integer():
    assert run("assert array(int32, np.uint8(3), 7)[2] == 7").error is None
