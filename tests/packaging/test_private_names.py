"""Nothing outside a package imports its `_module`, or touches its underscored members.

ruff's rules for this treat all of npucore as one package, or each class as its own.
"""

import ast
import re
from collections import defaultdict
from pathlib import Path

import npucore

# Public names of the standard library.
STANDARD = {"_asdict", "_exit", "_fields", "_replace", "_value_"}


def is_private(name):
    return re.match(r"_[A-Za-z]", name) is not None and name not in STANDARD


def private_imports(module, node):
    match node:
        case ast.ImportFrom(str(source), names):
            targets = [f"{source}.{each.name}".split(".") for each in names]
        case ast.Import(names):
            targets = [each.name.split(".") for each in names]
        case _:
            return
    for parts in targets:
        if parts[0] == "npucore" and any(
            is_private(part) and module[:at] != parts[:at] for at, part in enumerate(parts)
        ):
            yield ".".join(parts)


def breaches(sources):
    """(module, name) for each breach. A member belongs to the packages that define its name."""
    nodes = [(m.split("."), n) for m, text in sources.items() for n in ast.walk(ast.parse(text))]
    owners = defaultdict(set)
    for module, node in nodes:
        match node:
            case (
                ast.FunctionDef(name)
                | ast.ClassDef(name)
                | ast.Name(name, ast.Store())
                | ast.Attribute(ast.Name("self" | "cls"), name, ast.Store())
            ) if is_private(name):
                owners[name].add(module[1])
    found = set()
    for module, node in nodes:
        names = list(private_imports(module, node))
        if isinstance(node, ast.Attribute) and module[1] not in owners.get(node.attr, module[1:2]):
            names.append(node.attr)
        found |= {(".".join(module), name) for name in names}
    return found


def test_no_package_uses_the_private_names_of_another():
    root = Path(npucore.__file__).parent
    sources = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts): path.read_bytes()
        for path in root.rglob("*.py")
    }
    assert not set(breaches(sources))


def test_each_kind_of_breach_is_found():
    uses = "from npucore.a._m import C\nfrom npucore.a import _m\nC()._hidden()\nsys._getframe()"
    sources = {
        "npucore.a._m": "class C:\n    def _hidden(self): ...",
        "npucore.a.inside": uses,
        "npucore.b.outside": uses,
    }
    assert breaches(sources) == {
        ("npucore.b.outside", name) for name in ("npucore.a._m.C", "npucore.a._m", "_hidden")
    }
