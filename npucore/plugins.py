"""Finds the installed backends and plugins, and says which of them a SoC may call."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import cast

import pluggy

from npucore.contract.hardware import BackendInfo, Soc
from npucore.hookspecs import FAMILIES, require_known_version
from npucore.support.errors import BackendError

__all__ = ["registry"]

_GROUP = "npucore"
_EMBEDDED_GROUP = "npucore.embedded"


@dataclass(frozen=True, kw_only=True)
class Backend:
    """A backend that has loaded. One registered by a program has no package or version."""

    info: BackendInfo
    socs: tuple[Soc, ...]
    plugin: object
    package: str | None
    version: str | None


class Registry:
    """Backends and plugins. One that fails to load is logged and left out."""

    def __init__(self, entries: Iterable[EntryPoint] = ()) -> None:
        self._backends: dict[str, Backend] = {}
        self._plugins: list[object] = []
        self._failures: dict[str, str] = {}
        self._builtin_failure: str | None = None
        self._relays: dict[str, pluggy.HookRelay] = {}
        for entry in entries:
            self._load(entry)

    @property
    def backends(self) -> Mapping[str, Backend]:
        """The working backends, by name."""
        return dict(sorted(self._backends.items()))

    @property
    def failures(self) -> Mapping[str, str]:
        """A sentence on each plugin that failed to load, by the name of its entry point."""
        return dict(self._failures)

    def socs(self) -> list[Soc]:
        """Every backend's SoCs. One that two backends claim appears twice."""
        return [soc for backend in self.backends.values() for soc in backend.socs]

    def hooks(self, soc: Soc) -> pluggy.HookRelay:
        """Callers that reach the plugins that are not backends, and then the SoC's backend."""
        if self._builtin_failure:
            # Without its own checks, npucore would pass a faulty kernel as clean.
            raise BackendError(self._builtin_failure)
        if soc.backend not in self._backends:
            raise BackendError(f"{soc.name} needs backend {soc.backend}, which is not loaded")
        if soc.backend not in self._relays:
            self._relays[soc.backend] = _relay(self._backends[soc.backend].plugin, *self._plugins)
        return self._relays[soc.backend]

    @contextmanager
    def registered(self, plugin: object) -> Iterator[None]:
        """Add a plugin or backend for the devices that are made inside the block."""
        backend = self._add(plugin)
        try:
            yield
        finally:
            if backend is None:
                self._plugins = [other for other in self._plugins if other is not plugin]
            else:
                del self._backends[backend.info.name]
            self._relays.clear()

    def _load(self, entry: EntryPoint) -> None:
        package, version = (entry.dist.name, entry.dist.version) if entry.dist else (None, None)
        try:
            self._add(entry.load(), package, version)
        except (Exception, SystemExit) as error:  # a plugin's import may raise anything
            cause = str(error) if isinstance(error, BackendError) else repr(error)
            message = f"plugin {entry.name} ({package or entry.value}) failed to load: {cause}"
            self._failures[entry.name] = message
            if entry.value.startswith("npucore."):
                self._builtin_failure = message
            logging.getLogger("npucore").warning("npucore: %s", message)

    def _add(
        self, plugin: object, package: str | None = None, version: str | None = None
    ) -> Backend | None:
        if any(plugin is other for other in self._plugins):
            raise BackendError(f"{plugin!r} is registered already")
        if isinstance(plugin, type):
            raise BackendError(f"{plugin.__name__} is a class; a plugin is an instance or a module")
        info = _identity(plugin)
        hooks = _relay(plugin)
        _check_marks(plugin, hooks)
        self._relays.clear()
        if info is None:
            if hooks.npucore_socs.get_hookimpls():
                raise BackendError("a plugin that lists SoCs must also answer npucore_backend")
            self._plugins.append(plugin)
            return None
        self._check_name(info)
        socs = tuple(hooks.npucore_socs() or ())
        _check_socs(info, socs)
        backend = Backend(info=info, socs=socs, plugin=plugin, package=package, version=version)
        self._backends[info.name] = backend
        return backend

    def _check_name(self, info: BackendInfo) -> None:
        for name, other in self._backends.items():
            if name.casefold() == info.name.casefold():
                owner = f" by {other.package}" if other.package else ""
                raise BackendError(f"the backend name {name} is already taken{owner}")


@cache
def registry() -> Registry:
    """The installed backends and plugins, loaded on first use."""
    found = entry_points()
    installed = found.select(group=_GROUP)
    embedded = [e for e in found.select(group=_EMBEDDED_GROUP) if e.name not in installed.names]
    return Registry(sorted([*installed, *embedded], key=lambda entry: (entry.name, entry.value)))


def _relay(*plugins: object) -> pluggy.HookRelay:
    manager = pluggy.PluginManager(_GROUP)
    for family in FAMILIES:
        manager.add_hookspecs(family)
    try:
        for number, plugin in enumerate(plugins):
            manager.register(
                plugin, f"{getattr(plugin, '__name__', type(plugin).__name__)}#{number}"
            )
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise BackendError(" ".join(str(error).split())) from error
    return manager.hook


def _identity(plugin: object) -> BackendInfo | None:
    """Asked before the other hooks are looked at, since the version explains why they differ."""
    manager = pluggy.PluginManager(_GROUP)
    manager.register(plugin)
    caller = getattr(manager.hook, "npucore_backend", None)
    for implementation in caller.get_hookimpls() if caller else ():
        if not implementation.argnames:
            if (info := implementation.function()) is not None:
                require_known_version(info)
            return cast("BackendInfo | None", info)
    return None


def _check_marks(plugin: object, hooks: pluggy.HookRelay) -> None:
    """pluggy would pass over such a method, and over the inherited hook that it hides."""
    for name in vars(hooks):
        method = getattr(plugin, name, None)
        if callable(method) and not hasattr(method, f"{_GROUP}_impl"):
            raise BackendError(f"{name} is not marked with @hookimpl, so it would never be called")


def _check_socs(info: BackendInfo, socs: tuple[Soc, ...]) -> None:
    for soc in socs:
        if not isinstance(soc, Soc):
            raise BackendError(f"npucore_socs must list Soc objects, not {soc!r:.60}")
        if soc.backend != info.name:
            raise BackendError(f"backend {info.name} lists {soc.name} as a SoC of {soc.backend}")
    if info.default_soc not in [soc.name for soc in socs]:
        raise BackendError(f"backend {info.name} does not list its default SoC, {info.default_soc}")
