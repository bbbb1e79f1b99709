"""On-chip work whose instruction is made once, and issued many times."""

from copy import copy

from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.operands import Access


class Repeatable:
    """What `Core.repeat` takes. It has one instruction for each line that does this work."""

    __slots__ = ("_by_site", "instruction", "regions", "sound", "views")

    def __init__(
        self,
        name: str,
        site: Site,
        pipe: Pipe,
        flow: Flow,
        reads: tuple[Access, ...],
        writes: tuple[Access, ...],
    ) -> None:
        self.instruction = first = Instruction()
        first.name, first.site, first.pipe, first.flow = name, site, pipe, flow
        first.reads, first.writes = reads, writes
        first.atomic, first.chained, first.reused = None, False, True
        self._by_site = {site: first}
        accesses = reads + writes
        self.views = tuple([access.view for access in accesses if access.view is not None])
        self.sound = len(self.views) == len(accesses)
        self.regions = tuple({access.region for access in accesses})

    def move_to(self, site: Site) -> Instruction:
        """Make the instruction of this line the current one."""
        if site not in self._by_site:
            self._by_site[site] = other = copy(self.instruction)
            other.site = site
        self.instruction = self._by_site[site]
        return self.instruction
