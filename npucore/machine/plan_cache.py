"""The plans that a launch keeps. Nothing else in the machine or its instructions is cached."""

import os
from collections.abc import Hashable
from dataclasses import replace
from math import prod

from npucore.machine.plans import Operands, Plan, SpanSlot
from npucore.machine.registers import RegisterFile
from npucore.support.errors import UsageError

CACHE_VARIABLE = "NPUCORE_CACHE"
# A cache that reaches this size starts again, so a kernel that never repeats costs no memory.
MOST_ENTRIES = 4096
# The plans that one line keeps, for different registers or overlaps.
_MOST_VARIANTS = 8
# The offsets that the kept plans may list in all. Each tile of a convolution lists thousands.
_MOST_OFFSETS = 1 << 23


class PlanCache:
    """The plans of a launch. Their keys have no offsets, and its cores share them."""

    def __init__(self, launch: object) -> None:
        setting = os.environ.get(CACHE_VARIABLE, "").strip().lower() or "on"
        if setting not in ("on", "off"):
            raise UsageError(f"{CACHE_VARIABLE} must be on or off, not {setting!r}")
        self._enabled = setting == "on"
        self._plans: dict[Hashable, list[Plan]] = {}
        self._offsets = 0

    def find(self, key: Hashable, registers: RegisterFile, operands: Operands) -> Plan | None:
        for plan in self._plans.get(key, ()):
            fits = True
            for register, value in plan.expects:
                fits = fits and registers[register] is value
            for condition in plan.conditions:
                fits = fits and condition.holds(operands)
            if fits:
                return plan
        return None

    def keep(self, key: Hashable, plan: Plan) -> Plan:
        """Keep a new plan if it is general and there is room. Otherwise it is not repeatable."""
        offsets = _listed_offsets(plan)
        if not self._enabled or self._offsets + offsets > _MOST_OFFSETS:
            return replace(plan, repeatable=False)
        if plan.general:
            if len(self._plans) >= MOST_ENTRIES:
                self._plans, self._offsets = {}, 0
            self._offsets += offsets
            self._plans[key] = [plan, *self._plans.get(key, ())][:_MOST_VARIANTS]
        return plan


def _listed_offsets(plan: Plan) -> int:
    spans = (each for step in plan.steps for each in step.arguments if type(each) is SpanSlot)
    return sum(prod(span.shape) for span in spans if span.layout and span.layout.strides is None)
