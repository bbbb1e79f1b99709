"""Lets scripts written for a card run: `torch_npu`, and an "npu" device made of CPU tensors.

Nothing here loads torch. The device is added once the script has imported it.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from npucore.support.errors import NotModelledError

_ADAPTER = "torch_npu"
_ADAPTER_MODULES = (
    _ADAPTER,
    f"{_ADAPTER}.npu",
    f"{_ADAPTER}.contrib",
    f"{_ADAPTER}.contrib.transfer_to_npu",
)


class NotModelledAttributeError(NotModelledError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` can probe for a feature."""


def refuse_other_names(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module that offers only part of the vendor's."""

    def refuse(name: str) -> Any:
        raise NotModelledAttributeError(f"{module}.{name} is not modelled")

    return refuse


def install_card() -> Callable[[], None]:
    """Give torch an "npu" device, now or when it is imported. Returns the function to undo it."""
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    finder.changes.callback(sys.meta_path.remove, finder)
    if sys.modules.get("torch") is not None:
        finder.add_device()
    return finder.changes.close


class _Finder(MetaPathFinder, Loader):
    """Supplies `torch_npu`, and notices the import of torch."""

    def __init__(self) -> None:
        self.changes = ExitStack()
        self._searching = False

    def add_device(self) -> None:
        # An enclosing installation, or a real torch_npu, may have come first.
        if "npu" not in vars(sys.modules["torch"]):
            from npucore.asc._torch.patches import patch_torch

            patch_torch(self.changes)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in _ADAPTER_MODULES:
            return ModuleSpec(fullname, self, is_package=True)
        if fullname != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(fullname)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _NotifyingLoader(spec.loader, self.add_device)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        torch = import_module("torch")
        # Where a real torch_npu is installed, torch imports it as the last step of its own import.
        self.add_device()
        self.changes.callback(sys.modules.pop, name, None)
        if name == _ADAPTER:
            vars(module).update(
                npu=torch.npu, _autoload=lambda: None, __getattr__=refuse_other_names(name)
            )
        elif name == f"{_ADAPTER}.npu":
            sys.modules[name] = torch.npu
        elif name.endswith("transfer_to_npu"):
            raise NotModelledError(f'{name} is not modelled; write "npu" in place of "cuda"')


class _NotifyingLoader(Loader):
    def __init__(self, loader: Loader, loaded: Callable[[], None]) -> None:
        self._loader = loader
        self._loaded = loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._loaded()
