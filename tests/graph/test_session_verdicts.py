"""Which overflows and constants a session reports, and how often it asks float32."""

from unittest.mock import Mock

import numpy as np
import pytest
from graph.session_kit import FP16, Recorder, floats, session_on

from npucore.graph import GraphBuilder, _verdicts

pytestmark = [
    pytest.mark.filterwarnings("ignore::npucore.device.FindingWarning"),
    pytest.mark.filterwarnings("ignore:the constant"),
]


@pytest.fixture
def comparisons(monkeypatch):
    spy = Mock(wraps=_verdicts.check_pair)
    monkeypatch.setattr(_verdicts, "check_pair", spy)
    return spy


def blamed_at_each_step(soc, formula, steps):
    builder = GraphBuilder()
    builder.output("y", formula(builder, builder.input("x", np.float32, [1])))
    blamed = []
    listener = Recorder(lambda run: blamed.append([each.node for each in run.findings]))
    with session_on(soc, FP16, listener=listener) as session:
        session.add_graph(1, builder.build())
        for x in steps:
            session.run_graph(1, [floats(x)])
    return blamed


def scaled_log(builder, x):
    return builder.op("Mul", builder.op("Log", x), x + 2.0, name="scale")


def test_a_harmless_inf_is_excused_with_one_comparison(comparisons):
    assert blamed_at_each_step("Ascend310P3", scaled_log, [1, 0, 0, 0]) == [[]] * 4
    assert comparisons.call_count == 1


def test_an_excused_node_is_still_blamed_for_a_real_overflow(comparisons):
    blamed = blamed_at_each_step("Ascend310P3", scaled_log, [0, 9000, 20000, 0])
    assert blamed == [[], ["scale"], ["scale"], []]
    assert comparisons.call_count == 2


def test_a_constant_is_blamed_in_the_steps_that_it_spoils(comparisons):
    def masked(builder, x):
        return builder.op("Exp", builder.op("Mul", x, -3e38, name="mask"))

    assert blamed_at_each_step("Ascend910B1", masked, [1, 0, 0, 1]) == [[], ["mask"], ["mask"], []]
    assert comparisons.call_count == 1


def test_a_constant_is_not_blamed_for_an_inf_that_float32_has_too():
    def clipped_log(builder, x):
        return builder.op("Log", builder.op("Min", x, 1e30))

    assert blamed_at_each_step("Ascend910B1", clipped_log, [0]) == [[]]
