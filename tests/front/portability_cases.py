"""Kernel bodies, each with words of the warning that its `# here` lines get, or with none.

Each was put through the front end, passes and C++ emitter of pyasc 1.1.1, which rejects or
miscompiles those with a warning and compiles the others.
"""

import textwrap

PREAMBLE = """
import math

@asc.jit
def shifted(a, by: asc.ConstExpr[int]):
    return a + by

@asc.jit
def ignoring(a, unused):
    return a

@asc.jit
def guarded(a, skip: asc.ConstExpr[bool]):
    if skip:
        return a
    return max(a, 1)

class Tiling(Struct):
    rows = Field(asc.uint32)

SIZES = (1, 2, 3)

@asc.jit
def kernel(out, n, x, tiling, on: asc.ConstExpr[bool], off: asc.ConstExpr[bool]):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(out)
    a = n + 1
"""


def module_text(body):
    return PREAMBLE + textwrap.indent(f"{body}\ngm.set_value(0, a)\n", "    ")


TRAPS = [
    ("if n > 1:  # here\n b = n\nelse:\n b = a\na = b  # here", "does not see"),
    ("for i in range(n):  # here\n pass\na = i  # here", "does not see"),
    ("for i in range(n):\n if i > 0:\n  a = b  # here\n b = i", "no earlier line"),
    ("b = 0\nfor i in range(n):  # here\n b += i", "from a Python int to a run-time scalar"),
    ("if n > 1:  # here\n a = 0", "from a run-time scalar to a Python int"),
    ("b = None\nif n > 1:  # here\n b = gm[1:]", "which is None"),
    ("i = 0\nfor i in range(n):  # here\n pass", "rebinds i"),
    ("b = 0\nfor i in range(n):  # here\n b += 1\na = b", "starts as a Python int"),
    ("b = 0\nif n > 1:  # here\n b = 2\na = b", "starts as a Python int"),
    ("if n > 1:  # here\n a = asc.get_sub_block_idx()", "both int32 and int64"),
    ("for i in range(n):  # here\n a = x", "both int32 and float32"),
    ("a = tiling.rows + 1  # here", "run-time uint32"),
    ("b = n\nfor i in range(3):\n b = b + n  # here\na = b", "confuses n with b"),
    ("while a < 9:  # here\n a += 1", "tests the value"),
    ("for i in range(n):\n break  # here", "`break`"),
    ("for i in asc.static_range(2):\n continue  # here", "`continue`"),
    ("if n > 9:\n return  # here", "`return`"),
    ("for i in range(n):  # here\n pass\nelse:\n pass", "`else`"),
    ("for i in SIZES:  # here\n a += i", "anything but range"),
    ("for i in reversed(range(3)):  # here\n pass", "reversed"),
    ("def inner():  # here\n pass", "nested function"),
    ("try:  # here\n pass\nfinally:\n pass", "this statement"),
    ("b = c = n  # here", "a = b = c"),
    ("tiling.rows += 1  # here", "attribute"),
    ("b = [k for k in SIZES]  # here", "comprehension"),
    ("a = shifted(*(n, 1))  # here", "`*`"),
    ("assert n == 3  # here", "`assert`"),
    ("if 0 < n < 9:  # here\n pass", "chained"),
    ("if 1 in SIZES:  # here\n pass", "`in`"),
    ("if n > 0 and n < 9 and a > 0:  # here\n pass", "over two"),
    ("if on and off:  # here\n pass", "two constants"),
    ("if not off:  # here\n pass", "`not`"),
    ("if 1 < 2.0:  # here\n pass", "constant float"),
    ("if on == None:  # here\n pass", "None"),
    ("if x:  # here\n pass", "as a condition"),
    ("if tiling.rows > 1:  # here\n a = n", "run-time uint32"),
    ("a = min(n, 2)  # here", "built-in min"),
    ("print(end='')  # here", "built-in print"),
    ("a = guarded(n, off)", "built-in max"),
    ("a = int(x)  # here", "int()"),
    ("b = math.sqrt(x)  # here", "sqrt()"),
    ("a = SIZES[n - 2]  # here", "run-time index"),
    ("a = n * 0.5  # here", "cuts 0.5 to 0"),
    ("b = n.cast(asc.float16)  # here", "int32 to float16"),
    ("b = x * asc.get_sub_block_idx()  # here", "int64 to float32"),
    ("a = (-x).cast(asc.int32)  # here", "`-`"),
    ("b = n if n > 1 else x  # here", "int32 and float32"),
    ("b = gm if n > 1 else gm[1:]  # here\nb.set_value(1, a)", "gives a GlobalTensor"),
    ("b = asc.int8 if on else asc.int16  # here", "gives a Python DataType"),
    ("a = shifted(n, 1)  # here\na = shifted(a, 2)  # here", "by=1, not 2"),
    ("for i in asc.static_range(2):\n a = shifted(a, i)  # here", "by=0, not 1"),
    ("a = shifted(n, 1)  # here\nb = shifted(x, 1)  # here", "rejects float32"),
    ("a = ignoring(n, asc.float32)  # here", "argument unused"),
    ("for i in range(n, 0, -1):  # here\n a += i", "counts down"),
    ("a = n * 2**30  # here", "does not fit int32"),
]

PORTABLE = [
    "if off:\n print(min(n, 1))\n for i in SIZES:\n  break",
    "if on:\n b = n\nelse:\n b = max(n, 1)\na = b",
    "if out.dtype.sizeof() == 2:\n print()",
    "if len(SIZES) == 2:\n print()",
    "if len(SIZES) == 3:\n return\nprint()",
    "if len(SIZES) == 3:\n b = n\nif n > 1:\n b = a\na = b",
    "for i in asc.static_range(0):\n print()",
    "for i in asc.static_range(3):\n if i == 5:\n  print()\n b = SIZES[i]\na = b + i",
    "for i in asc.static_range(3, 0, -1):\n a += i",
    "b = 0\nfor i in asc.static_range(40):\n b += 1\nif b != 40:\n print()",
    "a = guarded(n, on)",
    "a = shifted(n, 1)\na = shifted(a, 1)",
    "b = 0\nif n > 1:\n b = 2\nelse:\n b = 3\na = b",
    "if n > 1:\n a = x\nelse:\n a = x * x",
    "a = n + tiling.rows",
    "if n:\n a = n",
    "b = asc.number(0, asc.int32)\nfor i in range(n):\n b += i\na = b",
    "b = n + 0\nfor i in range(3):\n b = b + n\na = b",
    "for i in range(n):\n b = i\nfor i in range(n):\n b = 1.5",
    "if (n > 0 and n < 9) and on:\n a = n",
    "if (on) & (off == False):\n a = n",
    "if not n > 1:\n a = n",
    "a = n if n < 2 else 2",
    "a = n * 2.0",
    "if tiling.rows.cast(asc.int64) > 1:\n a = n",
    "for i in range(tiling.rows):\n a += i",
    "assert on, 'needed'",
    "while gm.get_value(0) > 5:\n pass",
]
