"""Runs a script or a module the way the interpreter does."""

import builtins
import linecache
import os
import pkgutil
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType

from npucore.support.errors import UsageError, did_you_mean


@dataclass(frozen=True)
class Script:
    """A source file, or a folder or zip file that holds a `__main__.py`."""

    name: str

    def locate(self) -> str | None:
        """The file that will run. Raises `UsageError` if there is none."""
        path = Path(self.name)
        if not os.access(self.name, os.F_OK):
            if re.fullmatch(r"python[\d.]*", self.name):
                raise UsageError(f"leave out {self.name}: npucore run takes the script itself")
            siblings = (str(sibling) for sibling in path.parent.glob("*.py"))
            raise UsageError(f"no such script: {self.name}{did_you_mean(self.name, siblings)}")
        if not os.access(path, os.R_OK):
            raise UsageError(f"cannot read {self.name}: permission denied")
        if path.suffix.lower() == ".onnx":
            raise UsageError(f"to run a model, use: npucore model run {self.name}")
        if not self._is_container():
            return self.name
        if (spec := PathFinder.find_spec("__main__", [self.name])) is None:
            raise UsageError(f"{self.name} is not a script, and holds no __main__.py")
        return spec.origin

    def run(self, arguments: Sequence[str]) -> None:
        sys.argv = [self.name, *arguments]
        file = str(Path(self.name).absolute())
        if self._is_container():
            _lead_path(file)
            spec = PathFinder.find_spec("__main__", [file])
            assert spec is not None
            _run_spec(spec)
        else:
            _lead_path(str(Path(file).resolve().parent))
            code = compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)
            loader = SourceFileLoader("__main__", file)
            exec(code, _new_main(__file__=file, __cached__=None, __loader__=loader))

    def _is_container(self) -> bool:
        return pkgutil.get_importer(self.name) is not None


@dataclass(frozen=True)
class Module:
    """What `python -m` takes."""

    name: str

    def locate(self) -> str | None:
        """The file that will run, if any, found without running the packages above it."""
        parts = self.name.split(".")
        if not all(parts) or self.name.endswith(".py"):
            raise UsageError(f"-m takes a module's name, such as pytest, not {self.name!r}")
        _lead_path(str(Path.cwd()))
        spec = find_spec(parts[0]) if parts[0] != "__main__" else None
        for part in [*parts[1:], "__main__"]:
            if spec is not None and spec.submodule_search_locations is not None:
                spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
        return spec.origin if spec else None

    def run(self, arguments: Sequence[str]) -> None:
        sys.argv = ["-m", *arguments]
        spec = _find_module(self.name)
        if spec.submodule_search_locations is not None:
            spec = _find_module(f"{self.name}.__main__")
        sys.argv[0] = spec.origin or self.name
        _run_spec(spec)


@dataclass(frozen=True)
class Text:
    """What `python -c` takes. With no text, the program comes from standard input."""

    text: str | None

    def locate(self) -> None:
        """It lies in no file."""

    def run(self, arguments: Sequence[str]) -> None:
        if self.text is None:
            text, name, file = decode_source(sys.stdin.buffer.read()), "-", "<stdin>"
        else:
            text, name, file = self.text, "-c", "<command>"
        sys.argv = [name, *arguments]
        _lead_path("")
        # Kernels and findings are read from their source.
        linecache.cache[file] = (len(text), None, f"{text}\n".splitlines(keepends=True), file)
        exec(compile(text, file, "exec", dont_inherit=True), _new_main())


def _find_module(name: str) -> ModuleSpec:
    try:
        spec = find_spec(name) if name != "__main__" else None
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # a package above it imports something that is missing
        spec = None
    if spec is None:
        raise UsageError(f"no module named {name}")
    return spec


def _run_spec(spec: ModuleSpec) -> None:
    get_code = getattr(spec.loader, "get_code", None)
    if (code := get_code and get_code(spec.name)) is None:
        raise UsageError(f"{spec.name} has no Python code to run")
    namespace = _new_main(
        __file__=spec.origin,
        __cached__=spec.cached,
        __loader__=spec.loader,
        __package__=spec.parent,
        __spec__=spec,
    )
    exec(code, namespace)


def _new_main(**attributes: object) -> dict[str, object]:
    """A `__main__` that stays, unlike runpy's, so that exit handlers and pickle still find it."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(attributes, __builtins__=builtins)
    return vars(module)


def _lead_path(folder: str) -> None:
    """Put `folder` where the interpreter put that of npucore's own launcher."""
    if not sys.flags.safe_path:
        sys.path[0] = folder
