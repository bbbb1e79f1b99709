"""Kernels under insert_sync, each with the pairs of pipes that pyasc's pass leaves unordered."""

import textwrap

_SCRIPT = """
import numpy as np
import asc

@asc.jit
def auto():
    return asc.LocalTensorAuto(asc.float32, 64)

@asc.jit(insert_sync=True)
def kernel(source, target, n):
    x, y = asc.GlobalTensor(), asc.GlobalTensor()
    x.set_global_buffer(source)
    y.set_global_buffer(target)
{}

kernel[1](np.ones(256, np.float32), np.zeros(256, np.float32), 2)
"""
_PAIR = "a, b = auto(), auto()\n"
_WORK = "asc.data_copy(a, x, 64)\nasc.abs(b, a, 64)\nasc.data_copy(y[64 * i :], b, 64)"
_QUEUES = """
pipe = asc.TPipe()
loaded, done = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
pipe.init_buffer(loaded, 1, 256)
pipe.init_buffer(done, 1, 256)
"""


def script(body):
    return _SCRIPT.format(textwrap.indent(body, "    "))


def _loop(body):
    return "for i in range(n):\n" + textwrap.indent(body, " ")


CASES = {
    "an input and an output": (_PAIR + "i = 0\n" + _WORK, set()),
    "tensors of a loop's own": (_loop(_PAIR + _WORK), set()),
    "a sum that stays": (
        "total = auto()\nasc.duplicate(total, 0.0, 64)\n"
        + _loop("a = auto()\nasc.data_copy(a, x, 64)\nasc.add(total, total, a, 64)")
        + "\nasc.data_copy(y, total, 64)",
        set(),
    ),
    "slices that are read": (
        _PAIR + "asc.data_copy(a, x, 64)\nasc.add(b, a, a[32:], 32)\nasc.data_copy(y, b, 32)",
        set(),
    ),
    "queues without enque": (
        _QUEUES
        + _loop(
            "a, b = loaded.alloc_tensor(asc.float32), done.alloc_tensor(asc.float32)\n"
            f"{_WORK}\nloaded.free_tensor(a)\ndone.free_tensor(b)"
        ),
        set(),
    ),
    "a copy into a slice": (
        _PAIR + "asc.data_copy(a[32:], x, 32)\nasc.abs(b, a[32:], 32)\nasc.data_copy(y, b, 32)",
        {("MTE2", "V")},
    ),
    "a result in a slice": (
        _PAIR + "asc.data_copy(a, x, 64)\nasc.abs(b[0:], a, 64)\nasc.data_copy(y, b, 64)",
        {("V", "MTE3")},
    ),
    "a slice from before the copy": (
        _PAIR + "c = a[32:]\nasc.data_copy(a, x, 64)\nasc.abs(b, c, 32)\nasc.data_copy(y, b, 32)",
        {("MTE2", "V")},
    ),
    "work in place": (
        "a = auto()\nasc.data_copy(a, x, 64)\nasc.abs(a, a, 64)\nasc.data_copy(y, a, 64)",
        {("MTE2", "V"), ("MTE2", "MTE3")},
    ),
    "tensors from before the loop": (
        _PAIR + _loop(_WORK),
        {("V", "MTE2"), ("MTE3", "V"), ("MTE2", "MTE2")},
    ),
    "a call that the pass overlooks": (
        _PAIR + "asc.data_copy(a, x, 64)\nasc.brcb(b, a, 1, asc.BrcbRepeatParams())\n"
        "asc.data_copy(y, b, 64)",
        {("V", "MTE3")},
    ),
    "flags that it deletes": (
        (
            "a, b = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 1024, 64), auto()\n"
            "asc.data_copy(a, x, 64)\nasc.set_flag(asc.HardEvent.MTE2_V, 0)\n"
            "asc.wait_flag(asc.HardEvent.MTE2_V, 0)\nasc.abs(b, a, 64)\nasc.data_copy(y, b, 64)"
        ),
        {("MTE2", "V")},
    ),
}
