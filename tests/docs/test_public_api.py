"""Holds the package to public_names.txt, and that list to the names that the manual shows."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import click
import pytest

from npucore.cli.main import main
from npucore.hookspecs import FAMILIES

ROOT = Path(__file__).parents[2]
MODULES = ("backend", "device", "dump", "errors", "graph", "platform", "profile", "testing")
# These describe the internals.
FOR_CONTRIBUTORS = ("architecture.md", "races.md", "speed.md")
PAGES = [page for page in ROOT.glob("docs/*.md") if page.name not in FOR_CONTRIBUTORS]
HOOKS = {
    f"hook.{name}": hook
    for family in FAMILIES
    for name, hook in inspect.getmembers(family, inspect.isfunction)
}


def listed(pattern):
    text = Path(__file__).with_name("public_names.txt").read_text("utf-8")
    return re.findall(pattern, text, re.MULTILINE)


COMMANDS = dict(listed(r"^\$ npucore ([a-z ]+):?(.*)$"))
SIGNATURES = dict(listed(r"^([\w.]+)\((.*)\)$"))
NAMES = set(listed(r"^[\w.]+")) | {
    f"{owner}.{member}"
    for owner, members in listed(r"^([\w.]+): (.*)$")
    for member in members.split()
}


def resolve(name):
    return HOOKS.get(name) or pkgutil.resolve_name(f"npucore.{name}".removesuffix("."))


def exists(name):
    if name.startswith("hook."):
        return name in HOOKS
    path, _, member = name.rpartition(".")
    owner = resolve(path)
    # A field is only an annotation on its class, or an assignment in a method.
    ours = [each for each in getattr(owner, "__mro__", ()) if each.__module__.startswith("npucore")]
    return hasattr(owner, member) or any(
        member in inspect.get_annotations(each)
        or re.search(rf"self\.{member}\b", inspect.getsource(each))
        for each in ours
    )


def test_every_listed_name_exists():
    assert [name for name in sorted(NAMES) if not exists(name)] == []


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_listed_call_keeps_its_parameters(name):
    pinned = ast.parse(f"def f({SIGNATURES[name]}): ...").body[0].args
    positional = [each.arg for each in pinned.posonlyargs + pinned.args]
    keywords = [each.arg for each in pinned.kwonlyargs]
    required = positional[: len(positional) - len(pinned.defaults)]
    required += [k for k, default in zip(keywords, pinned.kw_defaults, strict=True) if not default]

    signature = inspect.signature(resolve(name))
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    signature = signature.replace(parameters=parameters)
    assert [each.name for each in parameters[: len(positional)]] == positional
    # The longest call and the shortest one must both bind.
    signature.bind(*positional, **dict.fromkeys(keywords))
    signature.bind(
        *(each for each in positional if each in required),
        **{each: None for each in keywords if each in required},
    )


@pytest.mark.parametrize("path", COMMANDS)
def test_a_listed_command_keeps_its_options(path):
    command = main
    for word in path.split():
        command = command.get_command(click.Context(command), word)
    options = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    assert set(COMMANDS[path].split()) - options == set()


def shown_names(text):
    """The names of npucore in a page's code, each with its module."""
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.DOTALL))
    for module, names in re.findall(r"from npucore\.([\w.]+) import (\([^)]*\)|.*)", code):
        yield from (f"{module}.{name}" for name in re.findall(r"\w+", names))
    words = set(re.findall(r"\w+", code))
    yield from (hook for hook in HOOKS if hook.removeprefix("hook.") in words)
    for module in MODULES:
        for name in words.intersection(resolve(module).__all__):
            members = re.findall(rf"\b{name}\.([a-zA-Z]\w*)", code)
            # The hook reference lists a class's methods under its heading.
            for section in re.findall(rf"(?sm)^### {name}\n(.*?)(?=^#|\Z)", text):
                members += re.findall(r"^- `(\w+)", section, re.MULTILINE)
            yield f"{module}.{name}"
            if inspect.isclass(resolve(f"{module}.{name}")):
                yield from (f"{module}.{name}.{member}" for member in members)


def test_every_name_that_the_manual_shows_is_listed():
    texts = [page.read_text("utf-8") for page in (ROOT / "README.md", *PAGES)]
    texts += [f"```{path.read_text('utf-8')}```" for path in ROOT.glob("examples/*.py")]
    shown = {name for text in texts for name in shown_names(text)}
    assert "device.Device" in shown
    assert sorted(shown - NAMES) == [], "add these to tests/docs/public_names.txt"
