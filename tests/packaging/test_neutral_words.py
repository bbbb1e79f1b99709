"""The layers below the front ends serve every kernel language, so they speak none."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import npucore
from npucore import asc
from npucore.contract.frontend import PlainFrontend, spelled

ROOT = Path(next(iter(npucore.__path__)))
LAYERS = (
    "ascendc",
    "checks",
    "contract",
    "device",
    "diagnostics",
    "dump",
    "isa",
    "machine",
    "memory",
    "profile",
)
# These hold the words of a backend's tables, which name calls by their ids.
TABLES = (Path("contract/features.py"), Path("contract/hardware.py"))
PYASC = re.compile(r"pyasc|(?<![\w.])asc\.\w", re.IGNORECASE)
PYTHON = re.compile(r"\b(True|False)\b|float\(")


class Blanking(PlainFrontend):
    def spell(self, name):
        return "..."


def call_names():
    """The functions and methods of pyasc whose names cannot be English words."""
    modules = (asc, asc.adv)
    values = [getattr(module, name) for module in modules for name in dir(module)]
    owners = [*modules, *filter(inspect.isclass, values)]
    members = ((name, getattr(owner, name, None)) for owner in owners for name in vars(owner))
    names = {name for name, value in members if inspect.isfunction(value)}
    return {name for name in names if re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)+|enque|deque", name)}


def messages(text):
    """The line and text of each string of several words, apart from docstrings."""
    nodes = list(ast.walk(ast.parse(text)))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            skipped.update(node.values)
            string = "".join(p.value if isinstance(p, ast.Constant) else "X" for p in node.values)
        elif isinstance(node, ast.Constant) and node not in skipped:
            string = node.value
        else:
            continue
        if isinstance(string, str) and " " in string:
            yield node.lineno, string


def unmarked(text, names):
    for line, message in messages(text):
        for word in re.findall(r"\w+", spelled(message, Blanking())):
            if word in names:
                yield line, word


def sources(layer):
    paths = sorted((ROOT / layer).rglob("*.py"))
    assert paths
    return [(path.relative_to(ROOT), path.read_text(encoding="utf-8")) for path in paths]


@pytest.mark.parametrize("layer", LAYERS)
def test_no_string_or_comment_names_pyasc(layer):
    found = [
        f"{path}:{number}"
        for path, text in sources(layer)
        for number, line in enumerate(text.splitlines(), 1)
        if PYASC.search(line)
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_message_marks_the_calls_that_it_names(layer):
    names = call_names()
    found = [
        f"{path}:{line}: write [[{word}]]"
        for path, text in sources(layer)
        if path not in TABLES
        for line, word in unmarked(text, names)
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("layer", ["ascendc", "checks", "isa", "machine"])
def test_no_message_about_a_kernel_writes_a_value_as_python_does(layer):
    found = [
        f"{path}:{line}: write [[true]], [[false]] or [[infinity]]"
        for path, text in sources(layer)
        for line, message in messages(text)
        if PYTHON.search(message)
    ]
    assert not found, "\n".join(found)


def test_the_search_tells_a_marked_name_from_a_bare_one():
    text = '''"""About data_copy."""
issue("data_copy", f"[[{name}]] needs [[free_tensor]]")
report(f"{name} follows " "data_copy", "enque it")
'''
    assert sorted(unmarked(text, call_names())) == [(3, "data_copy"), (3, "enque")]
