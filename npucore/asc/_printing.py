"""Printing values and tensors from a kernel."""

import re
from enum import IntEnum
from typing import Annotated

from npucore.asc._binder import bound
from npucore.asc._scalars import to_run_time
from npucore.ascendc import printing
from npucore.contract.operands import Pointer

__all__ = ["dump_acc_chk_point", "dump_tensor", "printf"]

_ESCAPE = re.compile(r"""\\([nrt"'\\])""")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}

# pyasc pastes text into a C++ string, so "\\n" is a line break too.
Text = Annotated[str, lambda text: _ESCAPE.sub(lambda at: _ESCAPED.get(at[1], at[1]), text)]
Real = Annotated[float, lambda number: float(to_run_time(number))]

dump_tensor = bound(printing.dump_tensor)
dump_acc_chk_point = bound(printing.dump_acc_chk_point)


@bound
def printf(desc: Text, *params: int | IntEnum | Real | Text | Pointer) -> None:
    """Print `params` by the conversions %d, %i, %u, %x, %f, %s and %p in `desc`."""
    printing.printf(desc, *params)
