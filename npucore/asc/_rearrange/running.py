"""Handing translated arguments to the running core."""

from typing import Any

from npucore.machine.core import current_core


def run(name: str, *operands: object) -> Any:
    """Run an instruction. A core that skips it gives None."""
    core = current_core()
    return core.ops[name](core, *operands)
