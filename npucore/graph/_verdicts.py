"""Asks float32 which of a session's overflows and constants are faults, and keeps the answers."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from npucore.contract.errors import NpuError
from npucore.contract.findings import Finding, Severity
from npucore.graph._check import CheckResult, check_pair
from npucore.graph._engine import Overflow, Program, RunResult
from npucore.graph._pair import Pair

# The outputs that hold an Inf or a NaN, each with whether it holds a NaN.
_Damage = frozenset[tuple[str, bool]]


class Verdicts:
    """What `check` would say of a program's runs. It is asked only about new symptoms."""

    def __init__(self, program: Program) -> None:
        self._program = program
        device = program.device
        # Saturation turns a harmless Inf into a number, with which the next node may overflow.
        self._saturates = device.chip.rules.saturation[device.saturation_mode]
        self._blamed: set[str] = set()
        # Another magnitude at the same node may have another cause, so it is judged afresh.
        self._excused: dict[str, float] = {}
        self._harmful: dict[_Damage, tuple[Finding, ...]] = {}

    def judge(
        self, feeds: Mapping[str, Any], result: RunResult
    ) -> tuple[tuple[Overflow, ...], tuple[Finding, ...]]:
        """The overflows that are faults, and a finding for each constant that spoils an output."""
        doubtful = [
            each
            for each in result.overflows
            if self._saturates and each.node not in self._blamed and not self._is_excused(each)
        ]
        damage = self._damage(result.outputs)
        if doubtful or (damage and damage not in self._harmful):
            self._learn(self._check(feeds), doubtful, damage)
        faults = tuple(each for each in result.overflows if not self._is_excused(each))
        return faults, self._harmful[damage] if damage else ()

    def _is_excused(self, overflow: Overflow) -> bool:
        return self._excused.get(overflow.node) == overflow.magnitude

    def _damage(self, outputs: Mapping[str, Any]) -> _Damage:
        if not self._program.constants_out_of_range:
            return frozenset()
        return frozenset(
            (name, bool(np.isnan(array).any()))
            for name, value in outputs.items()
            for array in (value if isinstance(value, list) else [value])
            # bfloat16 has the kind V.
            if isinstance(array, np.ndarray) and array.dtype.kind in "fV"
            if not np.isfinite(array).all()
        )

    def _check(self, feeds: Mapping[str, Any]) -> CheckResult | None:
        program = self._program
        # The step itself succeeded, and must not fail because float32 cannot run it.
        with suppress(NpuError):
            pair = Pair(program.graph, feeds, program.precision, None, (), None, program=program)
            return check_pair(pair)
        return None

    def _learn(
        self, checked: CheckResult | None, doubtful: list[Overflow], damage: _Damage
    ) -> None:
        if checked is None or checked.failure:
            self._blamed.update(each.node for each in doubtful)
            self._harmful.setdefault(damage, ())
            return
        faulty = {each.node for each in checked.overflows}
        for each in doubtful:
            if each.node in faulty:
                self._blamed.add(each.node)
            else:
                self._excused[each.node] = each.magnitude
        of_constants = checked.findings[bool(checked.overflows) :]
        self._harmful[damage] = tuple(f for f in of_constants if f.severity is Severity.ERROR)
