"""Makes `import asc` mean `npucore.asc`, even where pyasc is installed."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from inspect import getmembers
from types import ModuleType, SimpleNamespace
from typing import Any

from npucore.asc import _dtypes
from npucore.asc._torch import install_card

ALIAS = "asc"
REAL = "npucore.asc"
LANGUAGE = "asc.language"

# pyasc spreads its names over these modules below asc.language, and scripts import from them.
_LANGUAGE_LAYOUT = {
    "adv": "activation math matmul normalization quantization sort tiling types",
    "basic": (
        "block_sync cache common data_copy determine_compute_sync dump_tensor fixpipe list_tensor "
        "mm proposal scalar set_atomic sys_var vec_binary vec_binary_scalar vec_brcb vec_cmpsel "
        "vec_duplicate vec_gather vec_gather_mask vec_reduce vec_scatter vec_ternary_scalar "
        "vec_transpose vec_unary vec_vconv"
    ),
    "core": (
        "aipp_types array constexpr dtype enums ir_value memory_allocator ops properties range "
        "struct tensor types utils"
    ),
    "fwk": "tpipe",
}
_LANGUAGE_MODULES = frozenset(
    [LANGUAGE]
    + [f"{LANGUAGE}.{package}" for package in _LANGUAGE_LAYOUT]
    + [
        f"{LANGUAGE}.{package}.{module}"
        for package, modules in _LANGUAGE_LAYOUT.items()
        for module in modules.split()
    ]
)
# Names that pyasc offers only below asc.language: each with our module and our name.
_LANGUAGE_EXTRAS = {
    "Array": ("_language.arrays", "Array"),
    "BaseField": ("_language.structs", "BaseField"),
    "BaseTensor": ("_tensors", "BaseTensor"),
    "PlainValue": ("_scalars", "Scalar"),
    "Property": ("_language.properties", "Property"),
    "RuntimeBool": ("_scalars", "RuntimeBool"),
    "RuntimeFloat": ("_scalars", "RuntimeFloat"),
    "RuntimeInt": ("_scalars", "RuntimeInt"),
    "RuntimeNumeric": ("_scalars", "RuntimeNumeric"),
    "TensorShape": ("_shapes", "TensorShape"),
    "require_constexpr": ("_language.constants", "require_constexpr"),
}
# `import asc` alone makes these attributes in pyasc.
_LOADED_WITH_ASC = ("runtime.compiler", "runtime.jit", "runtime.launcher", "lib.runtime.interface")
_TOOLCHAIN_MODULES = frozenset(
    f"{ALIAS}.{name}"
    for name in (
        "_C",
        "codegen",
        "common",
        "language.adv.utils",
        "language.basic.utils",
        "language.fwk.utils",
        "lib.host.loader",
        "lib.host.wrappers",
        "lib.runtime.build_utils",
        "lib.runtime.print_utils",
        "lib.runtime.state",
        "lib.utils",
        "runtime.cache",
        "runtime.memory_handle",
        "runtime.utils",
    )
)


def install_alias() -> Callable[[], None]:
    """Resolve `asc` and its submodules to npucore's. Returns the function that undoes it.

    It also supplies `torch_npu` and torch's "npu" device, without loading torch.
    Calls may nest, provided that they are undone in reverse order.
    """
    package = import_module(REAL)
    for name in _LOADED_WITH_ASC:
        import_module(f"{REAL}.{name}")
    displaced = _take_modules()
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    # Importing a submodule rebinds its name in the parent, where a function may hold that name.
    for name in [name for name in sys.modules if _within(name, REAL)]:
        sys.modules[ALIAS + name.removeprefix(REAL)] = sys.modules[name]
    import_module(LANGUAGE)
    remove_card = install_card()

    def undo() -> None:
        if finder not in sys.meta_path:
            return
        remove_card()
        sys.meta_path.remove(finder)
        _take_modules()
        sys.modules.update(displaced)
        if displaced.get(ALIAS) is package:
            vars(package)["language"] = displaced[LANGUAGE]
        else:
            vars(package).pop("language", None)

    return undo


def _within(name: str, package: str) -> bool:
    return name == package or name.startswith(f"{package}.")


def _take_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _within(name, ALIAS)}


def _real_name(alias: str) -> str:
    return REAL + alias.removeprefix(ALIAS)


class _LanguageModule(ModuleType):
    """A module below `asc.language`: a view of the names in `asc`, or in `asc.adv`."""

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [
                public
                for public, value in getmembers(self._source())
                if not public.startswith("_") and not isinstance(value, ModuleType)
            ]
        if name in _LANGUAGE_EXTRAS and _within(self.__name__, f"{LANGUAGE}.core"):
            module, ours = _LANGUAGE_EXTRAS[name]
            return getattr(import_module(f"{REAL}.{module}"), ours)
        if not name.startswith("_"):
            child = f"{self.__name__}.{name}"
            if self.__name__ == LANGUAGE and child in _LANGUAGE_MODULES:
                return import_module(child)
            try:
                return getattr(self._source(), name)
            except AttributeError:
                if child in _LANGUAGE_MODULES:
                    return import_module(child)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        # `basic.data_copy` is both a module and a function, and as in pyasc the function wins.
        if not isinstance(value, _LanguageModule):
            super().__setattr__(name, value)

    def _source(self) -> Any:
        package = import_module(REAL)
        return package.adv if _within(self.__name__, f"{LANGUAGE}.adv") else package


class _Finder(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in _TOOLCHAIN_MODULES:
            raise ModuleNotFoundError(
                f"{fullname} is internal to pyasc's compiler and loader, which npucore replaces",
                name=fullname,
            )
        if fullname in _LANGUAGE_MODULES:
            return ModuleSpec(fullname, self, is_package=True)
        if not _within(fullname, ALIAS) or _within(fullname, LANGUAGE):
            return None
        return ModuleSpec(fullname, self) if find_spec(_real_name(fullname)) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return _LanguageModule(spec.name) if spec.name in _LANGUAGE_MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == f"{LANGUAGE}.core.dtype":
            # The one place where pyasc offers every type, the one-bit ones included.
            members = vars(_dtypes).items()
            types = {name: each for name, each in members if isinstance(each, _dtypes.DataType)}
            vars(module).update(types, KnownTypes=SimpleNamespace(**types, bool_=_dtypes.int8))
        elif not isinstance(module, _LanguageModule):
            # An import gives whatever sys.modules holds once this returns.
            sys.modules[module.__name__] = import_module(_real_name(module.__name__))
