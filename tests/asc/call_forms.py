"""Small kernels that each make one call of asc's, in every form and with many sorts of operand.

The call stands in a branch that no core takes, so npucore must judge it by reading alone.
"""

import ast
import inspect
import re
import runpy
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from pathlib import Path

from npucore import asc
from npucore.asc._portability import signatures

HEADER = """
import numpy as np
import asc
from asc.language.basic.common import pop_stack_buffer
P, ND = asc.TPosition, asc.CubeFormat.ND
HALF, FLOAT = (asc.adv.MatmulType(P.GM, ND, dtype) for dtype in (asc.half, asc.float32))
ARGUMENTS = [np.zeros(8, dtype) for dtype in ("f2", "f4", "i4", "u8", "u1")] + [3]
"""
KERNEL = """
@asc.jit
def case{number}(p_half, p_float32, p_int32, p_uint64, p_uint8, n):
    if n > 100:
{body}
case{number}[1](*ARGUMENTS)
"""
_NUMBERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
# What a case may name. Each is made only where it is needed.
_SETUP = {
    **{f"r_{name}": f"n.cast(asc.{name})" for name in (*_NUMBERS, "float32")},
    "r_half": "n.cast(asc.int16).cast(asc.half)",
    "r_bit": "n > 200",
    **{f"t_{name}": f"asc.LocalTensor(asc.{name}, P.VECIN, 0, 64)"
       for name in (*_NUMBERS, "half", "float32")},
    **{f"g_{name}": f"asc.GlobalTensor(); g_{name}.set_global_buffer(p_{name})"
       for name in ("half", "float32", "int32", "uint64", "uint8")},
    "pipe": "asc.TPipe()",
    "que": "asc.TQue(P.VECIN, 1)",
    "buf": "asc.TBuf(P.VECCALC)",
    "matmul": "asc.adv.Matmul(HALF, HALF, FLOAT)",
}  # fmt: skip
_OBJECTS = {
    "TPipe": "pipe", "TQue": "que", "TQueBind": "que", "TBuf": "buf", "Matmul": "matmul",
    "LocalTensor": "t_half", "GlobalTensor": "g_half", "MatmulType": "HALF", "TBufHandle": "que",
    "Array": "asc.array(asc.int32, [2, 8, 1, 1])", "ListTensorDesc": "asc.ListTensorDesc()",
    "ShapeInfo": "asc.ShapeInfo(asc.array(asc.int32, [2, 8]))",
    "VdeqInfo": "asc.VdeqInfo([1.0] * 16, [0] * 16, [True] * 16)",
    "address": "p_half", "None": "None", "str": "'text'", "any": "True", "flag": "False",
    "bit": "False", "only_bit": "False", "False": "False", "bool8": "False",
    "half": "1.0", "float32": "1.0", "=": "1.0",
}  # fmt: skip
_LENGTHS = {"uint64": 2, "SliceInfo": 2} | dict.fromkeys(("local", "float32", "int16", "any"), 16)
# What stands in for an argument, by its sort.
NUMBERS = [
    "r_int32", "r_int64", "r_uint32", "r_uint64", "r_int8", "r_uint8", "r_uint16", "r_float32",
    "r_half", "r_bit", "0", "1", "-1", "200", "300", "70000", "2**31", "2.0", "True",
]  # fmt: skip
TENSORS = ["t_half", "t_float32", "t_int32", "t_int16", "t_uint8", "t_uint32"]
OTHERS = ["(1, 1, 1, 1)"]


def script(bodies):
    return HEADER + "".join(
        KERNEL.format(number=number, body=_with_setup(body)) for number, body in enumerate(bodies)
    )


def _with_setup(body):
    words = dict.fromkeys(re.findall(r"(?<![.\w])\w+\b(?!=)", body))
    lines = [f"{word} = {_SETUP[word]}" for word in words if word in _SETUP]
    return "\n".join(" " * 8 + line for line in [*lines, *body.splitlines()])


def _sample(kind, chosen):
    """An argument of a kind that signatures.txt names."""
    head, _, detail = kind.removesuffix("]").partition("[")
    if head in ("list", "sequence"):
        item = _sample(detail, chosen)
        return f"[{item}] * {_LENGTHS.get(detail, 4)}"
    if head in ("local", "tensor", "global", "dtype"):
        name = detail.split()[0] if detail else "half"
        name = chosen[name[1:]].rpartition("_")[2] if name[0] == "=" else name
        return {"global": "g_", "dtype": "asc."}.get(head, "t_") + name
    if ".." in head:
        return head.partition("..")[0]
    if found := _OBJECTS.get("=" if head[0] == "=" else head):
        return found
    cls = getattr(asc, head, None) or getattr(asc.adv, head, None)
    if not inspect.isclass(cls):
        return "32"
    name = f"asc.{head}" if hasattr(asc, head) else f"asc.adv.{head}"
    if issubclass(cls, Enum):
        return f"{name}.{'VECIN' if head == 'TPosition' else next(iter(cls)).name}"
    forms = signatures.forms_of(name.removeprefix("asc."))
    given = _samples(forms[0], optional=False) if forms else {}
    return f"{name}({', '.join(f'{key}={value}' for key, value in given.items())})"


def _samples(form, *, optional):
    chosen = {}
    for name, parameter in form.parameters.items():
        if optional or not parameter.optional:
            chosen[name] = _sample(parameter.kinds[0], chosen)
    return chosen


def _spell(callee, form, given, *, by_name):
    unbroken = [
        n for i, n in enumerate(form.positional) if set(form.positional[: i + 1]) <= {*given}
    ]
    first = [name for name in unbroken if not (by_name and name in form.named)]
    words = [given[name] for name in first] + [
        f"{n}={v}" for n, v in given.items() if n not in first
    ]
    call = f"{callee}({', '.join(words)})"
    return f"with {call}: pass" if callee.endswith(".iterate") else call


def from_the_table(thin=11):
    """Each form that npucore says pyasc takes, and every `thin`th of its near misses."""
    count = 0
    for name in signatures.names():
        owner, _, last = name.rpartition(".")
        callee = (
            f"asc.{name}"
            if owner in ("", "adv", "FixpipeConfig")
            else f"{_sample(owner, {})}.{last}"
        )
        callee = callee.replace("asc.pop_", "pop_")
        bodies = []
        for form in signatures.forms_of(name):
            least, full = _samples(form, optional=False), _samples(form, optional=True)
            calls = [_spell(callee, form, given, by_name=by_name)
                     for given in (least, full) for by_name in (False, True)]  # fmt: skip
            bodies += calls
            results = ["y = {}\nz = y + 1", "y = {}\nz = r_int32 + y"]
            bodies += (
                [use.format(calls[0]) for use in results]
                if form.results and "with" not in calls[0]
                else []
            )
            for key, parameter in form.parameters.items():
                sample = full[key]
                pool = TENSORS if sample[:2] in ("t_", "g_") else OTHERS
                pool = NUMBERS if re.fullmatch(r"[\d.]+|False", sample) else pool
                pool = [] if parameter.kinds == ("any",) else pool
                others = [_sample(kind, full) for kind in parameter.kinds[1:]]
                bodies += [_spell(callee, form, full | {key: v}, by_name=False) for v in others]
                if sample[0] == "[":
                    pool = [*pool, *(re.sub(r"\[.*\]", f"[{v}]", sample) for v in NUMBERS[:-2])]
                bodies.append(
                    _spell(callee, form, {k: v for k, v in full.items() if k != key}, by_name=False)
                )
                for value in pool:
                    count += 1
                    if count % thin == 0:
                        bodies.append(_spell(callee, form, full | {key: value}, by_name=False))
        yield name, list(dict.fromkeys(bodies))


_RUN_TIME = {int: "r_int32", float: "r_float32", bool: "r_bit"}
_PLACES = {
    "ub": "VECIN", "a1": "A1", "b1": "B1", "a2": "A2", "b2": "B2", "c2": "C2", "co1": "CO1",
}  # fmt: skip
_SHORT_TYPES = {"f16": "half", "f32": "float32", "f64": "float64", "bf16": "bfloat16"} | {
    f"{name[0]}{name.rpartition('t')[2]}": name for name in _NUMBERS
}


class _Spelling(ast.NodeTransformer):
    """Turns the notation of `call_kit` into that of a kernel."""

    def visit_Attribute(self, node):
        place, dtype = getattr(node.value, "id", ""), _SHORT_TYPES.get(node.attr)
        if place == "gm":
            return ast.Name(f"g_{dtype}")
        if place in _PLACES:
            return ast.Name(f"asc.LocalTensor(asc.{dtype}, P.{_PLACES[place]}, 0, 64)")
        return self.generic_visit(node)

    def visit_Name(self, node):
        if node.id in ("address", "tensor_list"):
            return ast.Name("p_half")
        return ast.Name(f"asc.{node.id}") if hasattr(asc, node.id) else node


def _our_parameters(call):
    """The parameters of each of our own forms of a call that takes its arguments."""
    function = getattr(asc, getattr(call.func, "id", ""), None)
    for form in getattr(function, "forms", [function]) if function else ():
        signature = getattr(form, "signature", None) or inspect.signature(form)
        with suppress(TypeError):
            signature.bind(*call.args, **{keyword.arg: 0 for keyword in call.keywords})
            named = list(signature.parameters.values())
            if all(each.kind is each.POSITIONAL_OR_KEYWORD for each in named[: len(call.args)]):
                yield named


def _variations(statement):
    """A statement as it is, and with one call's arguments named, left out or made run-time."""
    yield statement
    for place, node in enumerate(ast.walk(statement)):
        if not isinstance(node, ast.Call):
            continue
        changes = []
        for parameters in _our_parameters(node):
            named = [ast.keyword(p.name, v) for p, v in zip(parameters, node.args, strict=False)]
            needed = sum(each.default is each.empty for each in parameters)
            changes += [([], named + node.keywords), (node.args[:needed], [])]
        for at, value in enumerate(node.args):
            if name := _RUN_TIME.get(type(getattr(value, "value", None))):
                changes.append(
                    ([*node.args[:at], ast.Name(name), *node.args[at + 1 :]], node.keywords)
                )
        for args, keywords in changes:
            changed = deepcopy(statement)
            call = list(ast.walk(changed))[place]
            call.args, call.keywords = deepcopy((args, keywords))
            yield changed


def from_our_calls():
    """A valid use of each of npucore's calls, and what becomes of it with one change."""
    seeds = runpy.run_path(str(Path(__file__).with_name("valid_calls.py")))
    for case in seeds["VECTOR"] + seeds["CUBE"]:
        statements, bodies = ast.parse(case).body, []
        for at, statement in enumerate(statements):
            # What the statement may need: the assignments before it.
            needed = [each for each in statements[:at] if isinstance(each, ast.Assign)]
            for changed in _variations(statement):
                tree = _Spelling().visit(deepcopy(ast.Module([*needed, changed], [])))
                bodies.append(ast.unparse(ast.fix_missing_locations(tree)))
        yield case, list(dict.fromkeys(bodies))
