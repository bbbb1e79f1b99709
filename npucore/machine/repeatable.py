"""On-chip work whose instruction is made once, and issued many times."""

from npucore.contract.findings import Site
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.operands import Access


class Repeatable:
    """What `Core.repeat` takes. It has one instruction for each line that does this work."""

    def __init__(
        self,
        name: str,
        site: Site,
        pipe: Pipe,
        flow: Flow,
        reads: tuple[Access, ...],
        writes: tuple[Access, ...],
    ) -> None:
        self.instruction = Instruction(
            name, site, pipe, flow, print, reads, writes, None, False, None
        )
