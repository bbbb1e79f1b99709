"""What the hooks say about one SoC, gathered once per device."""

from collections.abc import Callable
from typing import Any, NamedTuple

from npucore.contract.features import Feature
from npucore.contract.hardware import CoreRules, MemoryMap, Soc
from npucore.contract.instruction_set import InstructionSet
from npucore.contract.instructions import Op
from npucore.plugins import Registry
from npucore.support.errors import BackendError


class Lack(NamedTuple):
    """Something that a SoC does not have."""

    message: str
    available_on: tuple[str, ...]


class Chip:
    """A SoC with its rules, its memory map and its table of instructions."""

    def __init__(self, soc: Soc, registry: Registry) -> None:
        self.soc = soc
        self.registry = registry
        self.hooks: Any = registry.hooks(soc)
        self.rules: CoreRules = self._answer("npucore_core_rules")
        self.memory_map: MemoryMap = self._answer("npucore_memory_map")
        # pluggy lists the latest plugin's answer first, and that one should win.
        answers = reversed(self.hooks.npucore_ops(soc=soc))
        # The ops that the backend and the plugins add, or put in the place of built-in ones.
        self.ops: dict[str, Op] = {op.name: op for ops in answers for op in ops}
        self.instructions = InstructionSet(
            self.hooks.npucore_instruction_set(soc=soc),
            self.ops,
            [kind.name for kind in self.rules.kinds],
        )
        self.variants = self.instructions.variants

    def has(self, name: str, variant: str | None = None) -> bool:
        """Whether the SoC has this instruction, or this variant of it."""
        return name in self.variants and (variant is None or variant in self.variants[name])

    def offers(self, feature: Feature, name: str) -> bool:
        """Whether the instruction has this feature on the SoC."""
        return feature in self.instructions.features.get(name, ())

    def lack(self, what: str, available: Callable[["Chip"], bool]) -> Lack:
        """That this SoC lacks `what`, and the installed SoCs on which `available` holds."""
        having = self.socs_where(available)
        # Only an edited platform file lacks what the SoC of its own name has.
        names = [
            f"the stock {name} (not this edited one)" if name == self.soc.name else name
            for name in having
        ]
        where = f"these SoCs have it: {', '.join(names)}" if names else "no installed SoC has it"
        return Lack(f"{self.soc.name} lacks {what}; {where}", tuple(having))

    def socs_where(self, available: Callable[["Chip"], bool]) -> list[str]:
        having = []
        for soc in self.registry.socs():
            try:
                if available(Chip(soc, self.registry)):
                    having.append(soc.name)
            except BackendError:
                continue  # another backend's fault must not hide this finding
        return having

    def _answer(self, hook: str) -> Any:
        answer = getattr(self.hooks, hook)(soc=self.soc)
        if answer is None:
            raise BackendError(f"backend {self.soc.backend} does not answer {hook}")
        return answer
