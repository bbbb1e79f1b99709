"""Public names whose modules load on first use."""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def names_in_stub(
    package: str, file: str
) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`: what the .pyi beside `file` imports."""
    stub = ast.parse(Path(file).with_suffix(".pyi").read_bytes())
    imports = (node for node in stub.body if isinstance(node, ast.ImportFrom))
    home_of = {alias.name: str(node.module) for node in imports for alias in node.names}

    def find(name: str) -> object:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(home_of[name]), name)
        # The next use then finds it directly.
        setattr(import_module(package), name, value)
        return value

    return find, lambda: list(home_of), sorted(home_of)
