"""Small kernels, by what pyasc 1.1.1 makes of them. test_real_pyasc.py holds it to each.

A case is the body of a kernel. Any lines above `---` stand before the kernel, and any below `===`
take the place of its launch. A warning names the lines that end in `# here`.
"""

import textwrap

_HEADER = """
import dataclasses, enum, math, typing
import numpy as np
import asc
from asc.language.core.struct import Field, Struct, StructField

UB, SIZES, TABLE = asc.TPosition.VECCALC, (1, 2, 3), {1: 2}

@asc.jit
def same(a):
    return a

@asc.jit
def shifted(a, by: asc.ConstExpr[int]):
    return a + by

@asc.jit
def guarded(a, skip: asc.ConstExpr[bool]):
    if skip:
        return a
    return max(a, 1)

class Tiling(Struct):
    rows = Field(asc.uint32)
    columns = Field(asc.int32, default=4)
"""
_KERNEL = """
@asc.jit
def kernel(out, n, x, tiling, on: asc.ConstExpr[bool], off: asc.ConstExpr[bool]):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(out)
    a = n + 1
{body}
    gm.set_value(0, a)

ARGUMENTS = [np.zeros(24, np.int32), 3, 1.5, Tiling(rows=2), True, False]
"""


def script(case):
    before, _, rest = case.rpartition("\n---\n")
    body, _, launch = rest.partition("\n===\n")
    future = "from __future__ import annotations\n"
    kernel = _KERNEL.format(body=textwrap.indent(body, "    "))
    text = (
        _HEADER + before.replace(future.strip(), "") + kernel + (launch or "kernel[1](*ARGUMENTS)")
    )
    return future * (future in case) + text + "\n"


def helper(text):
    return f"@asc.jit\ndef {text}\n---\n"


def alone(signature, body, launch):
    """A case with a kernel of its own."""
    return f"{helper(f'other({signature}):{body}')}pass\n===\n{launch}"


def on_cores(kernel_type):
    return f"kernel[1](*ARGUMENTS, kernel_type=asc.runtime.config.KernelType.{kernel_type})"


def multiply(fields):
    return f"""
b = asc.LocalTensor(asc.half, asc.TPosition.A2, 0, 256)
c = asc.LocalTensor(asc.half, asc.TPosition.B2, 0, 256)
d = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 256)
asc.init_const_value(b, asc.InitConstValueParams(1, 1, 0, 1.0))
asc.init_const_value(c, asc.InitConstValueParams(1, 1, 0, 1.0))
asc.pipe_barrier(asc.PipeID.PIPE_ALL)
asc.mmad(d, b, c, asc.MmadParams({fields}))  # here
===
{on_cores("AIC_ONLY")}"""


TILE = "t = asc.LocalTensor(asc.half, UB, 0, 64)\nasc.duplicate(t, 1.0, 64)\n"
# No core takes this branch.
NEVER = "if n > 9:\n "
ITERATE = (
    "kind = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, asc.float32)\n"
    "if n > 9:\n mm = asc.adv.Matmul(kind, kind, kind)\n "
)
AUTO = "t = asc.LocalTensorAuto(asc.int32, 8)\nif n > 1:\n asc.duplicate(t, 1, 8)\n"
MODE_AND_MASK = "sel_mode=asc.SelMode.VSEL_CMPMASK_SPR, mask=[1, 0], repeat_times=1"
SELECT = f"asc.select(t, t, t, t, {MODE_AND_MASK}, repeat_params=asc.BinaryRepeatParams())"
OUTER = "@asc.jit\ndef outer(a):\n return same(a)\n---\n"
MODE = "class Mode(enum.Enum):\n FAST = 1\n SAFE = 2\n---\n"
NESTED = "class Outer(Struct):\n inner = StructField(Tiling, Tiling(rows=1))\n---\n"
SCALER = """
class Scaler:
    def __init__(self, by):
        self.by = by
    @property
    def wide(self):
        return self.by > 1
    def apply(self, value):
        for _ in range(2):
            value = value * self.by if self.wide and self.by in SIZES else value
        return value
"""

# Each with words of the warning.
REJECTED = [
    # Names and scopes.
    ("if n > 1:  # here\n b = n\nelse:\n b = a\na = b  # here", "first bound inside"),
    ("for i in range(n):  # here\n pass\na = i  # here", "first bound inside"),
    ("for i in range(n):\n if i > 0:\n  a = b  # here\n b = i", "no earlier line"),
    (NEVER + "a = nowhere  # here", "not defined"),
    ("b = 0\nfor i in range(n):  # here\n b += i", "from a Python int to a run-time scalar"),
    ("if n > 1:  # here\n a = 0", "from a run-time scalar to a Python int"),
    ("b = None\nif n > 1:  # here\n b = gm[1:]", "which is None"),
    ("b = [n]\nif n > 1:  # here\n b = [a]", "which is a Python list"),
    ("i = 0\nfor i in range(n):  # here\n pass", "rebinds i"),
    ("for i in range(n):  # here\n a = i", "to its index"),
    ("for n in range(3):  # here\n pass", "to its index"),
    (AUTO + NEVER + "asc.data_copy(gm, t, 8)  # here", "written in another run-time block"),
    (alone("mask", "  # here\n pass", "other[1](np.zeros(8, bool))"), "the bool type"),
    (
        "q = asc.TQue(UB, 1)\n" + NEVER + "q.deque(asc.half)  # here\n"
        "===\nkernel[1](*ARGUMENTS, insert_sync=True)",
        "last alloc_tensor",
    ),
    ("b = 0\nfor i in range(n):  # here\n b += 1\na = b", "starts as a Python int"),
    ("b = 0\nif n > 1:  # here\n b = 2\na = b", "starts as a Python int"),
    ("b = 1\nif n > 1:  # here\n b = 1", "starts as a Python int"),
    ("b = 0\nif n > 1:  # here\n b = 1\nelif n > 2:\n b = 2\nelse:\n b = 3", "to a run-time"),
    ("if n > 1:  # here\n a = asc.get_sub_block_idx()", "both int32 and int64"),
    ("for i in range(n):  # here\n a = x", "both int32 and float32"),
    (TILE + "if n > 1:  # here\n t = t.reinterpret_cast(asc.int16)", "LocalTensor(int16)"),
    ("q = asc.TQue(UB, 1)\nif n > 1:  # here\n q = asc.TQue(UB, 2)", "TQue(VECCALC, 2)"),
    ("b = [n]\nif n > 1:  # here\n b[0] = n + 2\na = b[0] + 1  # here", "another block"),
    (
        "b = gm[0:]\nif n > 1:  # here\n b.set_global_buffer(out)\nb.get_value(0)  # here",
        "another block",
    ),
    ("b = asc.GlobalTensor()\n" + NEVER + "b.get_value(0)  # here", "no buffer yet"),
    (ITERATE + "with mm.iterate():  # here\n  b = n\n a = b  # here", "first bound inside"),
    # Statements.
    ("for i in range(n):\n break  # here", "`break`"),
    ("for i in asc.static_range(2):\n continue  # here", "`continue`"),
    (NEVER + "return  # here", "`return`"),
    ("for i in range(n):  # here\n pass\nelse:\n pass", "`else`"),
    ("for i in SIZES:  # here\n a += i", "anything but range"),
    ("for i in reversed(range(3)):  # here\n pass", "reversed"),
    (NEVER + "for i in asc.static_range(n):  # here\n  pass", "run-time bound"),
    ("def inner():  # here\n pass", "nested function"),
    ("try:  # here\n pass\nfinally:\n pass", "this statement"),
    (NEVER + "raise ValueError  # here", "this statement"),
    ("import math  # here", "this statement"),
    ("b = c = n  # here", "a = b = c"),
    ("if off:\n b = c = n  # here", "a = b = c"),
    ("[b, c] = n, n  # here", "this assignment"),
    (NEVER + "b, c = SIZES  # here", "unpacking"),
    ("(b,) = (n,)  # here\na = n + b  # here", "tuple of one"),
    ("tiling.columns += 1  # here", "attribute"),
    ("assert n == 3  # here", "`assert`"),
    ("assert len(SIZES)  # here", "`assert`"),
    (NEVER + "assert off  # here", "which is false"),
    (NEVER + "with gm:  # here\n  pass", "`with`"),
    ("for i in asc.static_range(40):\n if i == 30:\n  a = min(a, n)  # here", "built-in min"),
    # Expressions.
    ("b = [k for k in SIZES]  # here", "comprehension"),
    ("b = {1: n}  # here", "dict"),
    ("a = shifted(*(n, 1))  # here", "`*`"),
    ("if 0 < n < 9:  # here\n pass", "chained"),
    ("if 1 in SIZES:  # here\n pass", "`in`"),
    ("if n > 0 and n < 9 and a > 0:  # here\n pass", "over two"),
    ("if on and off:  # here\n pass", "two constants"),
    ("if not off:  # here\n pass", "`not`"),
    ("if 1 < 2.0:  # here\n pass", "a Python int and a Python float"),
    ("if on == None:  # here\n pass", "None"),
    ("if 'wide' == 1:  # here\n pass", "a Python str and a Python int"),
    (MODE + "if Mode.FAST == Mode.SAFE:  # here\n print()", "between a Python Mode"),
    ("if x:  # here\n pass", "as a condition"),
    ("if n > 1 and x:  # here\n pass", "as a condition"),
    ("if SIZES:  # here\n pass", "as a condition"),
    ("a = min(n, 2)  # here", "built-in min"),
    ("print(end='')  # here", "built-in print"),
    ("a = guarded(n, off)", "built-in max"),
    ("a = int(x)  # here", "int()"),
    ("a = SIZES[n - 2]  # here", "run-time index"),
    (NEVER + "a = SIZES[3]  # here", "IndexError"),
    ("b = n if n > 1 else x  # here", "int32 and float32"),
    ("b = gm if n > 1 else gm[1:]  # here\nb.set_value(1, a)", "gives a GlobalTensor"),
    ("b = asc.int8 if on else asc.int16  # here", "gives a Python DataType"),
    (NEVER + "b = 1 + out  # here", "GlobalAddress"),
    (NEVER + "b = gm[1:4]  # here", "stop"),
    (NEVER + "gm[0] = n  # here", "assignment to an item"),
    ("b = asc.DataCopyParams()\na = n + b.block_len  # here", "attribute block_len"),
    # Types.
    ("a = tiling.rows + 1  # here", "run-time uint32"),
    ("if tiling.rows > 1:  # here\n a = n", "run-time uint32"),
    ("a = gm.get_value(tiling.rows)  # here", "uint32 to uint64 as offset"),
    ("b = gm[tiling.rows :]  # here", "uint32 as the start"),
    ("b = tiling.rows.cast(asc.float32)  # here", "uint32 to float32"),
    ("b = asc.array(asc.int32, 4, 0)\na = b[tiling.rows]  # here", "index into an array"),
    ("b = n.cast(asc.float16)  # here", "int32 to float16"),
    ("b = x * asc.get_sub_block_idx()  # here", "int64 to float32"),
    ("a = (-x).cast(asc.int32)  # here", "`-`"),
    ("a = n & 0xFFFFFFFF  # here", "does not fit int32"),
    ("b = asc.number(-1, asc.uint32)  # here", "does not fit uint32"),
    ("a = n + np.int32(2)  # here", "NumPy int32"),
    (NEVER + "a = n**2  # here", "`**`"),
    (NEVER + "b = x % 2  # here", "`%`"),
    (NEVER + "a = ~n  # here", "`~`"),
    ("b = asc.LocalTensor(asc.bfloat16, UB, 0, 16)  # here", "bfloat16"),
    # Calls of asc.
    (TILE + "asc.muls(t, t, n, 64)  # here", "int32 to float16 as scalar of muls"),
    (TILE + NEVER + "asc.abs(t, t, 1, 200, asc.UnaryRepeatParams())  # here", "does not fit int8"),
    (TILE + NEVER + "asc.abs(t, t, 128 / 2)  # here", "a Python float as count"),
    (TILE + "a = same(t).get_size() + 0  # here", "get_size"),
    (NEVER + "asc.TQue(UB, 2 if on else 1)  # here", "run-time scalar as depth"),
    (NEVER + "asc.TQue(UB)  # here", "this form of TQue"),
    ("asc.LocalTensor(asc.half, addr=512)  # here", "this form of LocalTensor"),
    (NEVER + "asc.ListTensorDesc(data=out)  # here", "this form of ListTensorDesc"),
    (
        TILE + NEVER + "asc.whole_reduce_max(t, t, 64, 1, 1, 1, 8, is_set_mask=True)  # here",
        "is_set_mask=",
    ),
    (
        TILE + NEVER + "asc.mul_cast(t.reinterpret_cast(asc.int8), t, t, 64, True)  # here",
        "this form of mul_cast",
    ),
    (TILE + "if n > 8:  # here\n " + SELECT + "\n" + NEVER + SELECT + "  # here", "another block"),
    (
        NEVER + "asc.trans_data_to_5hd([0] * 16, [0] * 16, asc.TransDataTo5HDParams())  # here",
        "these addresses",
    ),
    (NEVER + "asc.sync_all(is_aiv_only=False)  # here", "is_aiv_only=False"),
    (NEVER + "asc.SliceInfo(0, 0, 0, 1)  # here", "0 as end_index"),
    ("asc.ShapeInfo([2, 8])  # here", "a Python list as shape"),
    ("asc.TPipe()\n" + NEVER + "asc.TPipe()  # here", "second TPipe"),
    ("b = asc.GlobalTensor()\nb.set_global_buffer(gm.get_phy_addr())  # here", "get_phy_addr"),
    (
        NEVER
        + "b = asc.ListTensorDesc()\n b.init(out)  # here\n b.get_data_ptr(0, asc.half)  # here",
        "overwrites it",
    ),
    (
        helper("f(mm, bias):\n mm.set_bias(bias)  # here") + ITERATE + "f(mm, gm)",
        "through a helper",
    ),
    ("a = n + asc.get_tiling_key()  # here", "does not have"),
    ("if off:\n asc.add_up()  # here", "does not exist"),
    (
        "PARAMS = asc.UnaryRepeatParams()\n---\n" + TILE + "asc.abs(t, t, 1, 1, PARAMS)  # here",
        "from the host",
    ),
    # Helpers.
    ("a = shifted(n, 1)  # here\nb = shifted(x, 1)  # here", "float32 as argument a"),
    (TILE + "same(t)  # here\nsame(t.reinterpret_cast(asc.int16))  # here", "LocalTensor(int16)"),
    ("same(asc.TQue(UB, 1))  # here\nsame(asc.TQue(UB, 2))  # here", "TQue(VECCALC, 2)"),
    ("same(asc.float32)  # here", "argument a"),
    ("same(asc.LocalMemAllocator())  # here", "LocalMemAllocator"),
    (NEVER + "shifted(n, n)  # here", "argument by"),
    (
        OUTER.replace("same(a)", "same(a)  # here") + "a = outer(a)\na = same(a)  # here",
        "lost its result types",
    ),
    (helper("f(a):\n return asc.half  # here") + "f(n)", "as a result"),
    (helper("f(a):\n if a > 9:\n  f(a - 1)  # here") + "f(n)", "calls itself"),
    (helper("f(*rest):\n pass") + "f(n)  # here", "*args"),
    (
        helper("f(b: asc.ConstExpr):\n b.get_value(0)  # here") + "f(gm)",
        "another block or function",
    ),
    # Annotations, defaults, globals and closures.
    ("from __future__ import annotations\n---\npass", "is a string"),
    (helper("f(b: 'int'):  # here\n pass") + "f(n)", "is a string"),
    (helper("f(b: typing.Optional[int]):  # here\n pass") + "f(n)", "not a class"),
    (helper("f(b: asc.int32):  # here\n pass") + "f(n)", "not a class"),
    (helper("f(b: asc.ConstExpr[list[int]]):  # here\n pass") + "f([1])", "cannot test"),
    (alone("n=3", "\n b = n + 1  # here", "other[1]()"), "its default"),
    ("b = math.sqrt(2.0)  # here", "plain Python function math.sqrt"),
    ("def f(b):\n return b\n---\nif off:\n a = f(n)  # here", "plain Python function f"),
    ("a = TABLE.get(1)  # here", "plain Python function TABLE.get"),
    (
        (
            "def make(size):\n @asc.jit\n def f(b):\n  return b + size  # here\n"
            " return f\nf = make(2)\n---\na = f(n)"
        ),
        "enclosing function",
    ),
    (
        "class Holder:\n @asc.jit\n def f():  # here\n# A comment.\n  pass\n---\nHolder.f()",
        "indented less",
    ),
    (
        "STEPS = np.arange(3)\n"
        + helper("f(b):\n return b + int(STEPS[1])")
        + "f(n)\nf(n)\nf(n)  # here",
        "two copies",
    ),
    # Methods and Structs.
    (
        SCALER
        + "    def low(self, value):\n        return int(value)  # here\n---\na = Scaler(2).low(n)",
        "int()",
    ),
    (
        SCALER
        + "    def each(self, n):\n        for _ in range(n):  # here\n"
        + "            pass\n---\nScaler(2).each(n)",
        "range()",
    ),
    (SCALER + "---\nif Scaler(2).wide:\n a = min(a, n)  # here", "built-in min"),
    (
        "class Op:\n @asc.jit\n def run(self, b):\n  return b\n---\na = Op().run(n)  # here",
        "jit method",
    ),
    (
        (
            "class Wide(Tiling):\n depth = Field(asc.int32)\n---\npass\n===\n"
            "ARGUMENTS[3] = Wide(rows=1, depth=1)\nkernel[1](*ARGUMENTS)"
        ),
        "inherits",
    ),
    (
        (
            "class Own(asc.Struct):  # here\n rows = Field(asc.int32)\n---\npass\n===\n"
            "ARGUMENTS[3] = Own(rows=1)\nkernel[1](*ARGUMENTS)"
        ),
        "asc.Struct",
    ),
    # Launches.
    ("pass\n===\nkernel[np.int64(1)](*ARGUMENTS)", "number of blocks"),
    ("pass\n===\nkernel[1](*ARGUMENTS, tiling_key=1)", "tiling_key"),
    (alone("arrays", "  # here\n pass", "other[1]([np.zeros(8)])"), "the list"),
    (alone("flag", "  # here\n pass", "other[1](np.True_)"), "the bool"),
    (alone("size", "  # here\n pass", "other[1](asc.ConstExpr(3))"), "a ConstExpr for size"),
]

# Each with words of the warning, and a pattern in the C++ that shows it to be true.
MISCOMPILED = [
    (
        "c = asc.adv.get_mm_config(asc.adv.MatmulBatchParams(True, 1, True))  # here\n"
        + ITERATE.replace("kind, kind, kind", "kind, kind, kind, matmul_config=c")
        + "mm.end()",
        "drops its arguments",
        r"MatmulConfig \w+\{1,0,0,0,0,0,0,0,",
    ),
    (multiply("16, 16, 16"), "drops all fields", r"MmadParams \w+;"),
    ("a = n * 0.5  # here", "cuts 0.5 to 0", r"SetValue\(\w+, c0_i32\)"),
    ("a += 2.5  # here", "cuts 2.5 to 2", r"_n \+ c3_i32"),
    ("if n < 2.5:  # here\n a = n", "cuts 2.5 to 2", r"_n < c2_i32"),
    ("if -2.5 < n:  # here\n a = n", "cuts -2.5 to -2", r"_n > cm2_i32"),
    ("a = 1.0 / n  # here", "integer division", r"c1_i32 / \w+_n"),
    ("a = n / 2.0  # here", "integer division", r"_n / c2_i32"),
    ("a = 3.0 * n / a  # here", "integer division", r"int32_t \w+ = v\d+ / v\d+"),
    ("a = x * (1 / n)  # here", "drops the fraction", r"c1_i32 / \w+_n"),
    ("a = n * x  # here", "cuts a run-time float32", r"static_cast<int32_t>\(\w+_x\)"),
    ("if n >= x:  # here\n a = n", "cuts a run-time float32", r"static_cast<int32_t>\(\w+_x\)"),
    ("a = (n > 1) * n  # here", "int32 to int1", r"static_cast<bool>\(\w+_n\)"),
    ("a = (n > 1) + (n > 2)  # here", "in one bit", r"bool \w+ = \w+ \+ "),
    ("a = n * 2**30  # here", "does not fit int32", r"int32_t \w+ = \w+_n \* c1073741824_i32"),
    ("for i in range(n, 0, -1):  # here\n a += i", "counts down", r"< c0_i32; \w+ \+= cm1_i32"),
    ("while a < 9:  # here\n a += 1", "tests the value", r"bool \w+ = \w+ < c9_i32;[^}]*while"),
    (
        "b = n\nfor i in range(3):\n b = b + n  # here\na = b",
        "confuses n with b",
        r"= (\w+) \+ \1;",
    ),
    (
        "b = gm\nfor i in range(3):\n b = gm[1:]  # here\nb.set_value(1, n)",
        "confuses gm with b",
        r"(\w+) = (\w+)\[c1_i32\];\s+\2 = \1;",
    ),
    (
        "b = n * 5\nfor i in range(n):  # here\n a, b = b, a",
        "gives a the value that b had",
        r"(\w+) = \w+_n \* c5_i32;.*\{\s+\w+ = \1;\s+\}",
    ),
    (
        "b = [7]\nif n > 9:  # here\n b[0] = 5\na = b[0]  # here",
        "once, as it compiled",
        r"SetValue\(\w+, c5_i32\)",
    ),
    ("a = Tiling(rows=1).columns  # here", "no default value", r"\A(?!.*c4_i32)"),
    (
        NESTED + "b = Outer()\nb.inner.columns = n  # here\na = b.inner.columns",
        "a copy of the inner",
        r"Tiling (\w+) = \w+\.inner;\s+\1\.columns = \w+_n;\s+Tiling",
    ),
    (
        ITERATE + "b = n + 2\n with mm.iterate():\n  b = b + 5  # here\n  gm.set_value(1, b)",
        "before the loop",
        r"_n \+ c7_i32",
    ),
    (
        ITERATE
        + "with mm.iterate():  # here\n  a = n * 5\n gm.set_value(1, a)  # here\n a = n + 1",
        "before an earlier block",
        r"\A(?!.*c5_i32)",
    ),
    (
        helper(
            "f(b, size: asc.ConstExpr[int]):\n if b > 1:  # here\n  size = 7\n return size  # here"
        )
        + "a = f(n, 5)",
        "before an earlier block",
        r"SetValue\(\w+, c5_i32\)",
    ),
    ("a = shifted(n, 1)  # here\na = shifted(a, 5)  # here", "by=1, not 5", r"_n \+ c2_i32"),
    (
        "for i in asc.static_range(20):\n a = shifted(a, i // 19)  # here",
        "by=0, not 1",
        r"_n \+ c1_i32",
    ),
    (
        helper("f(b):\n return 7 if b else 5  # here") + "a = f(2)",
        "lowest bit",
        r"SetValue\(\w+, c5_i32\)",
    ),
    (
        helper("f(b, flag):\n return b * flag  # here") + "a = f(n, True)",
        "makes it -1",
        r"_n \* cm1_i32",
    ),
    ("if out.dtype is asc.int32:  # here\n a = n * 5", "different objects", r"\A(?!.*c5_i32)"),
    ("if isinstance(n, int):  # here\n a = n * 5", "neither an int", r"\A(?!.*c5_i32)"),
    ("asc.printf(f'{n}')  # here", "text of a Python object", r"PlainValue\(dtype=int32"),
    (
        TILE + "p = asc.UnaryRepeatParams()\np.dst_rep_stride = 77  # here\nasc.abs(t, t, 1, 1, p)",
        "ignores assignment",
        r"\A(?!.*c77_i32)",
    ),
    (
        TILE + NEVER + SELECT.replace("t, sel", "src1=t, sel") + "  # here",
        "drops src1 and mask",
        r"Select[^(]*\((\w+, ){4}\w+\)",
    ),
    (
        NEVER + "asc.ListTensorDesc(out).init(out)  # here",
        "unless data is named",
        r"ListTensorDesc \w+;",
    ),
    ("asc.TensorDesc(asc.half).get_dim()  # here", "float32", r"TensorDesc<float>"),
    (
        SCALER
        + "    def low(self, n):\n        return 7 if n > 9 else 5  # here\n"
        + "---\na = Scaler(2).low(n)",
        "as true",
        r"SetValue\(\w+, c7_i32\)",
    ),
    (
        "STEP = 5\n---\na = n * STEP\n===\nkernel[1](*ARGUMENTS)\nSTEP = 7\nkernel[1](*ARGUMENTS)",
        "when the global STEP was 5",
        r"_n \* c5_i32",
    ),
]

PORTABLE = [
    # What a constant removes.
    "if off:\n print(min(n, 1))\n for i in SIZES:\n  break",
    "if on:\n b = n\nelse:\n b = max(n, 1)\na = b",
    "if out.dtype.sizeof() == 2:\n print()",
    "if out.dtype != asc.int32:\n print()",
    "if len(SIZES) == 2:\n print()",
    "if len(SIZES) == 3:\n return\nprint()",
    "if len(SIZES) == 3:\n b = n\nif n > 1:\n b = a\na = b",
    "if TABLE[1] + SIZES[-1] != 5:\n print()",
    "if isinstance(gm, asc.LocalTensor):\n print()",
    "if float(np.finfo(np.float16).max) < 1.0:\n print()",
    "for i in asc.static_range(0):\n print()",
    "for i in asc.static_range(3):\n if i == 5:\n  print()\n b = SIZES[i]\na = b + i",
    "b = 0\nfor i in asc.static_range(400):\n b += 1\nif b != 400:\n print()",
    "a = guarded(n, on)",
    # Scopes and statements.
    "for i in asc.static_range(3, 0, -1):\n a += i",
    "b = 0\nif n > 1:\n b = 2\nelse:\n b = 3\na = b",
    "if n > 1:\n a = x\nelse:\n a = x * x",
    "b = asc.number(0, asc.int32)\nfor i in range(n):\n b += i\na = b",
    "b = asc.number(2, asc.int32)\nfor i in range(n):\n if b:\n  b -= 1\na = b",
    "for i in range(n):\n a = i + 0",
    "for _ in range(n):\n for _ in range(n):\n  a += 1",
    AUTO + "else:\n asc.duplicate(t, 2, 8)\nasc.data_copy(gm[16:], t, 8)",
    "b = x * n\n===\nARGUMENTS[2] = np.float64(3)\nkernel[1](*ARGUMENTS)",
    "for i in range(n):\n if gm.get_value(i) == 0:\n  a = i",
    "b = n + 0\nfor i in range(3):\n b = b + n\na = b",
    "b = n * 5\nfor i in range(n):\n a, b = b + 0, a + 0",
    "for i in range(n):\n b = i\nfor i in range(n):\n b = 1.5",
    "b = gm[0:]\nfor i in range(n):\n b = b[1:]\nb.set_value(0, n)",
    "b = asc.GlobalTensor()\nfor i in range(n):\n b.set_global_buffer(out + i)\n b.set_value(1, i)",
    "b = [gm, gm[1:]]\nb.append(gm[2:])\nfor i in asc.static_range(len(b)):\n b[i].set_value(1, n)",
    "b, c = n, a\nb, c = c, b\nd: int = b + c",
    "assert on, 'needed'\nasc.static_assert(len(SIZES) == 3)",
    "while gm.get_value(0) > 5:\n pass",
    ITERATE + "with mm.iterate() as i:\n  b = i + n\n  gm.set_value(1, b)",
    # Expressions and types.
    TILE
    + NEVER
    + "b = [t.get_phy_addr()] * 16\n asc.trans_data_to_5hd(b, b, asc.TransDataTo5HDParams())",
    "a = n + tiling.rows",
    "if n:\n a = n",
    "if tiling.rows:\n a = n",
    "if (n > 0 and n < 9) and on:\n a = n",
    "if (on) & (off == False):\n a = n",
    "if not n > 1:\n a = n",
    "if 2.0 > 1:\n a = n",
    "a = n if n < 2 else 2",
    "a = n * 2.0",
    "a = n // 2.0 + n / 2 + 10000 // n",
    "if n > 2.5:\n a = n",
    "if n <= 2.5:\n a = n",
    "if x < n:\n a = n",
    "b = 1.0 / n.cast(asc.float32) + x * n + (n // 2).cast(asc.float32)",
    "a = n * (n > 1) + (n > 2).cast(asc.int32)",
    "b = -x",
    "a = n & 0x7FFFFFFF",
    "b = asc.get_sub_block_idx() + 2**40",
    "if tiling.rows.cast(asc.int64) > 1:\n a = n",
    "for i in range(tiling.rows):\n a += i",
    "gm.set_global_buffer(out + tiling.rows, tiling.rows)",
    "b = asc.array(asc.int32, 4, 0)\nb[n] += 1\na = b[n] + len(b)",
    "b = math.pi * float(np.float32(2))\nasc.printf(f'{b:.1f} %d %s', n, 'text')",
    TILE + "asc.muls(t, t, x, n)\na = t[16:].get_size()",
    # Helpers, annotations, defaults and globals.
    "a = shifted(n, 1)\na = shifted(a, 1)",
    TILE + "same(t)\nsame(t[16:])",
    OUTER + "a = same(a)\na = outer(a)\na = same(a)",
    helper("f(b, *, by=3):\n return b + by, b") + "a, b = f(n)\na = f(a, by=n)[0]",
    helper("f(b: int | float, c: typing.Any) -> 'int':\n return b") + "a = f(n, n)",
    helper("f(g: asc.ConstExpr, b):\n return g(b)") + "a = f(same, n)",
    helper("f(b):\n b.columns = b.columns + 1") + "f(tiling)",
    "from __future__ import annotations\n" + alone("n", "\n pass", "other[1](3)"),
    alone("n=3", "\n b = n + 1", "other[1](4)"),
    "STEP = asc.ConstExpr(2)\n---\na = n * STEP",
    (
        "STEP = 5\n---\na = n * STEP\n===\nkernel[1](*ARGUMENTS, always_compile=True)\nSTEP = 7\n"
        "kernel[1](*ARGUMENTS, always_compile=True)"
    ),
    "pass\n===\nkernel[1, None](*ARGUMENTS, debug=True, opt_level=1, verify_sync=True)",
    # Methods and Structs.
    SCALER + "---\na = Scaler(2).apply(n)",
    SCALER + "---\nif Scaler(1).wide:\n print()",
    SCALER
    + alone(
        "n, scaler: asc.ConstExpr",
        "\n if scaler.apply(1) == 1:\n  print()",
        "other[1](3, Scaler(2))",
    ),
    (
        "@dataclasses.dataclass\nclass Pair:\n low: int\n high: int = 2\n---\n"
        "b = Pair(n)\na = b.low + b.high"
    ),
    MODE + "if Mode.FAST is Mode.SAFE:\n print()",
    "class Holder:\n @asc.jit\n def f(b):\n  return b\n---\na = Holder.f(n)",
    "b = Tiling(rows=n, columns=n)\nb.columns = b.columns + 1\na = b.columns",
]
