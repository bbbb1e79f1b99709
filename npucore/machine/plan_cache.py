"""The machine's only cache: a launch's plans, and each core's calls with their places on chip."""

import os
from collections.abc import Callable, Hashable
from math import prod
from typing import Any, NamedTuple

from npucore.contract.findings import Site
from npucore.contract.hardware import Space
from npucore.contract.instructions import Instruction
from npucore.contract.operands import Pointer
from npucore.machine.context import Context
from npucore.machine.decoder import DATA, Decoder
from npucore.machine.plans import Action, Operands, Plan, Registers, Slot, SpanSlot, Work
from npucore.support.errors import UsageError

CACHE_VARIABLE = "NPUCORE_CACHE"
# A cache that reaches this size starts again, so a kernel that never repeats costs no memory.
MOST_ENTRIES = 4096
# The plans that one line keeps, for different registers or overlaps.
_MOST_VARIANTS = 8
_GM = Space.GM
# The offsets that the kept plans may list in all. Each tile of a convolution lists thousands.
_MOST_OFFSETS = 1 << 23


class Unfinished(NamedTuple):
    """A step that needs a scalar or an address in global memory, which each run fills in."""

    step: Work | Action
    arguments: list[Any]
    gaps: tuple[tuple[int, Slot], ...]


class PlacedPlan(NamedTuple):
    """A plan whose on-chip operands have their addresses."""

    expects: Registers
    sets: Registers
    steps: tuple[Instruction | Unfinished, ...]


class PlanCache:
    """The plans of a launch. Their keys have no offsets, and its cores share them."""

    def __init__(self, launch: object) -> None:
        setting = os.environ.get(CACHE_VARIABLE, "").strip().lower() or "on"
        if setting not in ("on", "off"):
            raise UsageError(f"{CACHE_VARIABLE} must be on or off, not {setting!r}")
        self._enabled = setting == "on"
        self._plans: dict[Hashable, list[Plan]] = {}
        self._offsets = 0

    def plan(self, core: Context, decode: Callable[..., None], operands: Operands) -> Plan:
        """The plan for `decode(decoder, *operands)` at the core's current line."""
        parts: list[Hashable] = [decode, core.site, core.kind]
        for value in operands:
            if isinstance(value, Pointer):
                parts += value.element, value.region.storage.space
            else:
                parts.append(value.dtype if isinstance(value, DATA) else value)
        key = tuple(parts)
        variants = self._plans.get(key, ())
        for plan in variants:
            if _fits(plan, core, operands):
                return plan
        plan = Decoder(core, operands).decode(decode)
        offsets = _listed_offsets(plan)
        if not self._enabled or self._offsets + offsets > _MOST_OFFSETS:
            return plan._replace(general=False, repeatable=False)
        if plan.general:
            self._offsets += offsets
            if len(self._plans) >= MOST_ENTRIES:
                self._plans, self._offsets = {}, 0
            self._offsets += offsets
            self._plans[key] = [plan, *variants][:_MOST_VARIANTS]
        return plan


def place(plan: Plan, site: Site, operands: Operands) -> PlacedPlan:
    """Give a plan the on-chip addresses of a call."""
    steps: list[Instruction | Unfinished] = []
    for step in plan.steps:
        arguments, gaps = list(step.arguments), []
        for index, value in enumerate(arguments):
            if type(value) is SpanSlot and value.space is not _GM:
                arguments[index] = value.place(operands)
            elif isinstance(value, Slot):
                gaps.append((index, value))
        if isinstance(step, Work) and not (gaps or step.binds):
            steps.append(step.instruction(site, step.effect, arguments))
        else:
            steps.append(Unfinished(step, arguments, tuple(gaps)))
    return PlacedPlan(plan.expects, plan.sets, tuple(steps))


def _listed_offsets(plan: Plan) -> int:
    spans = (each for step in plan.steps for each in step.arguments if type(each) is SpanSlot)
    return sum(prod(span.shape) for span in spans if span.layout and span.layout.strides is None)


def _fits(plan: Plan, core: Context, operands: Operands) -> bool:
    for register, value in plan.expects:
        if core.read(register) is not value:
            return False
    for condition in plan.conditions:  # noqa: SIM110
        if not condition.holds(operands):
            return False
    return True
