"""Runs `asc` calls with mutated arguments, and judges how each one ends.

A case is a line of Python that starts as a valid call. It sees `asc`'s names, and:

- `ub.f16`, `a1.i8`, `co1.f32`, `gm.u8`, ...: a fresh tensor at that place, of that type;
- `pipe`, `que`, `buf`, `address`, `tensor_list`: objects that are ready for use;
- `freed`, `unset`: tensors that must not be used.

`faults(seeds, count, seed)` gives the cases that ended in anything but a result, a finding or a
clear error. `run(case, soc, cube=...)` repeats one.
"""

import ast
import dis
import inspect
import io
import random
import re
import signal
import traceback
import warnings
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path

import numpy as np
from kernel_kit import V100, V200, V220

from npucore import asc
from npucore.asc.runtime.config import KernelType
from npucore.contract.findings import KernelError
from npucore.device import Device, FindingWarning
from npucore.support.errors import NpuError

SOCS = (V100, V200, V220)
TENSOR_BYTES = 8192
SECONDS, SPARE_MEMORY = 3, 1 << 29
_GUARD_BYTES, _GUARD = 4096, 0xA5
_TYPES = {
    "f16": asc.half, "f32": asc.float32, "f64": asc.float64, "bf16": asc.bfloat16,
    "i8": asc.int8, "i16": asc.int16, "i32": asc.int32, "i64": asc.int64,
    "u8": asc.uint8, "u16": asc.uint16, "u32": asc.uint32, "u64": asc.uint64,
}  # fmt: skip
_PLACES = {
    "ub": "VECIN", "a1": "A1", "b1": "B1", "a2": "A2", "b2": "B2", "c2": "C2", "co1": "CO1",
    "gm": "GM",
}  # fmt: skip
_INTEGERS = [
    "-1", "0", "1", "2", "3", "7", "16", "17", "33", "64", "255", "256", "4095", "65535", "65536",
    "-4096", "True", "2**24", "2**31-1", "2**31", "-2**31", "2**32-1", "2**40", "2**63-1",
    "2**64-1", "2**70", "-2**70", "number(3,int32)", "number(-1,int64)", "np.int64(5)",
    "np.uint8(200)",
]  # fmt: skip
_MISFITS = [
    "None", "1.5", "8.0", "1e300", "float('nan')", "float('inf')", "'text'", "object()", "{}", "[]",
    "[1]", "[None,1]", "[-1,2**70]", "[1,2,3,4]", "(1.5,2)", "number(2.0,float32)", "np.ones(3)",
    "np.float32", "half", "void", "ub.f16", "gm.f16", "freed", "unset", "address", "que", "buf",
    "TPosition.GM", "HardEvent.V_S", "DataCopyParams()", "UnaryRepeatParams()", "DataCopyParams",
    "1j",
]  # fmt: skip


@dataclass(frozen=True)
class Outcome:
    findings: list
    error: BaseException | None
    # Why this ending is our fault, or "".
    fault: str


class _Place:
    def __init__(self, scope, position):
        self._scope, self._position = scope, asc.TPosition[position]

    def __getattr__(self, name):
        return self._scope.tensor(self._position, _TYPES[name])


class _Scope(dict):
    """The names of a case. Each is made on first use, since not every core has every memory."""

    def __init__(self, address, noisy):
        self._address, self._noisy, self._taken = address, noisy, {}

    def tensor(self, position, dtype):
        if position is asc.TPosition.GM:
            tensor = asc.GlobalTensor()
            start = self._address
            tensor.set_global_buffer(asc.GlobalAddress(start.region, start.offset, dtype.element))
            return tensor
        space = asc.LocalTensor(dtype, position).space
        # The start of UB is left to the pipe's buffers.
        first = 4 * TENSOR_BYTES * (position is asc.TPosition.VECIN)
        size = 512 if position is asc.TPosition.C2 else TENSOR_BYTES
        at = self._taken[space] = self._taken.get(space, first - size) + size
        tensor = asc.LocalTensor(dtype, position, at, size // dtype.sizeof())
        held = tensor.region.storage.data[at : at + size]
        held[:] = np.random.default_rng(at).integers(0, 256, held.size) if self._noisy else 0
        return tensor

    def __missing__(self, name):
        match name:
            case "pipe":
                made = asc.TPipe()
            case "que":
                made = asc.TQue(asc.TPosition.VECIN, 2)
                self["pipe"].init_buffer(made, 2, 1024)
            case "buf":
                made = asc.TBuf(asc.TPosition.VECCALC)
                self["pipe"].init_buffer(made, 1024)
            case "freed":
                made = self["que"].alloc_tensor(asc.half)
                self["que"].free_tensor(made)
            case "unset":
                made = asc.GlobalTensor()
            case _:
                made = _Place(self, _PLACES[name])
        self[name] = made
        return made


@asc.jit
def _kernel(address, tensor_list, body: asc.ConstExpr):
    body(address, tensor_list)


class _OverdueError(BaseException):
    pass


@contextmanager
def _bounded():
    """Limit processor time and memory. This needs Linux."""
    import resource

    def overdue(*_):
        raise _OverdueError(f"still running after {SECONDS} s")

    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    handler = signal.signal(signal.SIGPROF, overdue)
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_MEMORY, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.signal(signal.SIGPROF, handler)


@cache
def _names():
    return {name: getattr(asc, name) for name in dir(asc) if name[0] != "_"} | {"np": np}


def run(case, soc=V220, *, cube=False, noisy=False, names=None, kernel_type=None):
    """Run a case in a kernel on a vector or a cube core, with any further `names`."""
    code = compile(case, "<case>", "exec")
    memory = np.full((2, 2 * _GUARD_BYTES + 4 * TENSOR_BYTES), _GUARD, np.uint8)
    inside = memory[:, _GUARD_BYTES:-_GUARD_BYTES]
    inside[:] = 0
    first = []

    def body(address, tensor_list):
        scope = _Scope(address, noisy)
        scope.update(address=address, tensor_list=tensor_list)
        try:
            exec(code, _names() | (names or {}), scope)
        except BaseException as raised:
            first[:] = raised, raised.__traceback__
            raise

    usual = KernelType.AIC_ONLY if cube else KernelType.AIV_ONLY
    cores = kernel_type or usual
    options = {"kernel_type": cores, "matmul_cube_only": cores is KernelType.AIC_ONLY}
    options = options if soc == V220 else {}
    error = None
    with Device(soc) as device, warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", FindingWarning)
        try:
            with _bounded():
                _kernel[1](inside[0], [inside[1].view(np.float16)], body, **options)
        except KernelError:
            pass
        except (Exception, _OverdueError) as raised:
            error = raised
    fault = "" if error is None else _judge(case, error, *(first or (None, None)))
    inside[:] = _GUARD
    if (memory != _GUARD).any():
        fault = "wrote outside the arrays"
    return Outcome(list(device.findings), error, fault)


def _judge(case, error, first, trace):
    """An error is clear if it was raised on purpose, and names a call or struct of the case."""
    where, on_purpose = "after the call", isinstance(error, NpuError)
    if trace is not None:
        *_, (frame, line) = traceback.walk_tb(trace)
        while trace.tb_next:
            trace = trace.tb_next
        where = f"{'/'.join(Path(frame.f_code.co_filename).parts[-2:])}:{line}"
        ours = frame.f_globals.get("__name__", "").startswith("npucore")
        raised = dis.opname[frame.f_code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"
        if frame.f_code.co_filename == "<case>" and "<locals>" not in str(error):
            return ""  # Python's own word on the user's line, such as a missing argument
        on_purpose = error is not first or (ours and raised)
    if on_purpose and isinstance(error, NpuError | TypeError | AssertionError | IndexError):
        called = [_callee(node) for node in _calls(ast.parse(case))]
        text = " ".join([str(error), *getattr(error, "__notes__", ())])
        if "Tensor[...]" in text or any(re.search(rf"\b{name}\b", text) for name in called):
            return ""
        return f"names no call at {where}"
    return f"{type(error).__name__} at {where}"


def _calls(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def _callee(call):
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def public_calls(module):
    """Each function, class and method of a module, by its bare name."""
    found = {}
    for name in dir(module):
        value = getattr(module, name)
        is_class = inspect.isclass(value) and not issubclass(value, Enum)
        if name[0] != "_" and (is_class or inspect.isfunction(value)):
            found.setdefault(name, []).append(value)
            for key, method in inspect.getmembers(value, inspect.isroutine) if is_class else ():
                if key[0] != "_" and str(getattr(method, "__module__", "")).startswith(
                    "npucore.asc."
                ):
                    found.setdefault(key, []).append(method)
    return found


def unseeded(module, cases):
    """The names of the module's calls that no case makes."""
    made = {_callee(call) for case in cases for call in _calls(ast.parse(case))}
    return sorted(public_calls(module).keys() - made)


def signature_of(form):
    return getattr(form, "signature", None) or inspect.signature(form)


@cache
def _optional_parameters(name):
    callees = public_calls(asc).get(name, []) + public_calls(asc.adv).get(name, [])
    return sorted(
        {
            key
            for callee in callees
            for form in getattr(callee, "forms", [callee])
            for key, parameter in signature_of(form).parameters.items()
            if parameter.default is not parameter.empty
        }
    )


def _replacement(old, rng):
    """Mostly a value of the same sort, which gets past the first checks."""
    owner, _, member = (ast.unparse(old) if old else "0").rpartition(".")
    enumeration = _names().get(owner)
    if rng.random() < 0.35:
        text = rng.choice(_MISFITS if rng.random() < 0.85 else _INTEGERS)
    elif owner in _PLACES and member in _TYPES:
        place, dtype, start = map(rng.choice, (list(_PLACES), list(_TYPES), _INTEGERS))
        text = rng.choice([f"{place}.{member}", f"{owner}.{dtype}", f"{owner}.{member}[{start}]"])
    elif inspect.isclass(enumeration) and issubclass(enumeration, Enum):
        text = f"{owner}.{rng.choice(list(enumeration.__members__))}"
    elif isinstance(_names().get(member), asc.DataType):
        text = str(rng.choice(list(_TYPES.values())))
    else:
        text = rng.choice(_INTEGERS)
    return ast.parse(text, mode="eval").body


def mutate(case, rng):
    """The case with one to three arguments changed, dropped or added."""
    tree = ast.parse(case)
    calls = _calls(tree)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        call = rng.choices(calls, [len(call.args) + len(call.keywords) + 0.5 for call in calls])[0]
        given = {keyword.arg for keyword in call.keywords}
        optional = [key for key in _optional_parameters(_callee(call)) if key not in given]
        roll, at = rng.random(), rng.randrange(len(call.args) + len(call.keywords) or 1)
        if optional and (roll < 0.25 or not (call.args or call.keywords)):
            call.keywords.append(ast.keyword(rng.choice(optional), _replacement(None, rng)))
        elif roll > 0.98 or not (call.args or call.keywords):
            call.args.append(_replacement(None, rng))
        elif at >= len(call.args):
            keyword = call.keywords[at - len(call.args)]
            keyword.value = _replacement(keyword.value, rng)
        elif roll > 0.95:
            del call.args[at]
        else:
            values = call.args
            if getattr(values[at], "elts", None) and rng.random() < 0.6:
                values, at = values[at].elts, rng.randrange(len(values[at].elts))
            values[at] = _replacement(values[at], rng)
    return ast.unparse(tree)


def faults(seeds, count, seed=0, **options):
    """Run `count` mutations, taking the `(case, cube)` seeds in turn. Gives cases by fault."""
    rng, found = random.Random(seed), {}
    for number in range(count):
        valid, cube = seeds[number % len(seeds)]
        case, soc, noisy = mutate(valid, rng), rng.choice((*SOCS, V220)), rng.random() < 0.3
        outcome = run(case, soc, cube=cube, noisy=noisy, **options)
        if outcome.fault:
            report = f"{case}  # {soc}{', noisy' * noisy}: {outcome.error}"
            found.setdefault(outcome.fault, []).append(report)
    return found
