import inspect
import runpy
from operator import attrgetter
from pathlib import Path

import pytest
from kernel_kit import V100, V200, V220, run_plain

from npucore import asc
from npucore.device import Device
from npucore.support.errors import NotModelledError

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "list_calls.py"))


def test_the_page_is_up_to_date():
    written = GENERATOR["PAGE"].read_text(encoding="utf-8")
    assert written == GENERATOR["page"](), "run python tools/list_calls.py"


@pytest.mark.parametrize("name", GENERATOR["NOT_MODELLED"])
def test_a_call_listed_as_not_modelled_says_so(name):
    call = attrgetter(name)(asc)
    parameters = inspect.signature(call).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    with pytest.raises(NotModelledError):
        run_plain(lambda: call(*[None] * len(needed)))


@pytest.mark.parametrize("soc", [V100, V200, V220])
def test_every_instruction_has_a_row(soc):
    calls = GENERATOR["public_calls"]()
    shown = {*calls, *(call.removeprefix("adv.") for call in calls), *GENERATOR["FORMS"]}
    methods = {"get_value", "set_value", "list_tensor_desc"}
    assert Device(soc).chip.variants.keys() - shown <= methods
