"""From the name of a SoC or backend to the thing itself."""

import os
import tomllib
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from npucore.contract.hardware import Soc
from npucore.platform.ini import read_ini
from npucore.plugins import Backend, registry
from npucore.support.errors import BackendError, NpuError, UsageError, did_you_mean


def default_soc() -> str:
    """The name of the SoC that runs when none is chosen."""
    return str(_catalog()["default"])


def platform_names() -> list[str]:
    """The catalog's platforms in their order, then the other installed SoCs."""
    return list(dict.fromkeys([*_catalog()["platforms"], *(soc.name for soc in registry().socs())]))


def installed_socs() -> list[Soc]:
    """Every installed SoC. It is an error if two backends claim one."""
    return [find_soc(soc.name) for soc in registry().socs()]


def find_soc(name: Soc | Enum | str | os.PathLike[str]) -> Soc:
    """The SoC of this name, in any letter case, or the one that a vendor .ini file describes."""
    if isinstance(name, Soc):
        return name
    if isinstance(name, Enum):
        name = name.value
    if isinstance(name, os.PathLike):
        return _from_file(Path(name))
    if not isinstance(name, str):
        raise UsageError(f"a SoC is given by its name or an .ini file's path, not by {name!r}")
    wanted = _fold(name)
    claims = [soc for soc in registry().socs() if _fold(soc.name) == wanted]
    if len(claims) > 1:
        names = " and ".join(_describe(find_backend(soc.backend)) for soc in claims)
        raise BackendError(f"backends {names} both claim {claims[0].name}; uninstall one of them")
    if claims:
        return claims[0]
    if is_path(name.strip()):
        return _from_file(Path(name.strip()))
    raise _missing_soc(name.strip())


def is_path(name: str) -> bool:
    """Whether what stands for a SoC is meant as the path of a platform file."""
    return name.lower().endswith(".ini") or "/" in name or os.sep in name


def find_backend(name: str) -> Backend:
    """The backend of this name, in any letter case."""
    backends = registry().backends
    for known, backend in backends.items():
        if _fold(known) == _fold(name):
            return backend
    for known in [*_catalog()["backends"], *registry().failures]:
        if _fold(known) == _fold(name):
            raise BackendError(f"cannot use backend {known}: {_absence(known)}")
    nearest = did_you_mean(name, [*backends, *_catalog()["backends"]])
    raise UsageError(f"unknown backend {name!r}{nearest or '; `npucore backends` lists them'}")


def backend_default_soc(name: str) -> Soc:
    """The SoC that stands for a backend."""
    return find_soc(find_backend(name).info.default_soc)


@cache
def _catalog() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("catalog.toml").read_text(encoding="utf-8"))


def _fold(name: str) -> str:
    # A front end's enum spells a hyphen as an underscore.
    return name.strip().casefold().replace("-", "_")


def _describe(backend: Backend) -> str:
    return f"{backend.info.name} ({backend.package})" if backend.package else backend.info.name


def _absence(backend: str) -> str:
    """Why a backend that failed, or one of the catalog's, cannot serve."""
    if backend in registry().failures:
        return registry().failures[backend]
    from npucore.support.installing import how_to_install_backend

    return how_to_install_backend(backend)


def absent_backends() -> list[str]:
    """The catalog's backends that are not installed, or do not load."""
    return [name for name in _catalog()["backends"] if name not in registry().backends]


def _missing_soc(name: str) -> NpuError:
    owners = {soc: owner for owner, row in _catalog()["backends"].items() for soc in row["socs"]}
    for soc, owner in owners.items():
        if _fold(soc) == _fold(name):
            return BackendError(f"{soc} needs backend {owner}: {_absence(owner)}")
    nearest = did_you_mean(name, [*owners, *(soc.name for soc in registry().socs())])
    return UsageError(f"unknown SoC {name!r}{nearest or ';'} `npucore socs` lists them")


def _from_file(path: Path) -> Soc:
    device, instructions = read_ini(path)
    name, version = device["SOC_VERSION"], device["AIC_VERSION"]
    owners = [
        backend.info.name
        for backend in registry().backends.values()
        if _fold(version) in map(_fold, backend.info.aic_versions)
    ]
    if len(owners) > 1:
        # Where backends share a generation, the one that lists this SoC has the better claim.
        listing = [soc.backend for soc in registry().socs() if _fold(soc.name) == _fold(name)]
        if len(listing) != 1 or listing[0] not in owners:
            raise BackendError(f"{path}: backends {' and '.join(owners)} both claim {version}")
        owners = listing
    if owners:
        return Soc(name=name, backend=owners[0], device=device, instructions=instructions)
    for owner, row in _catalog()["backends"].items():
        if _fold(version) == _fold(row["aic_version"]):
            raise BackendError(f"{path} needs backend {owner}: {_absence(owner)}")
    raise UsageError(f"{path}: no installed backend models AIC_version {version!r}")
