from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from click.testing import CliRunner

from npucore import platform
from npucore.backend import API_VERSION, BackendInfo, Soc, hookimpl
from npucore.cli.main import main
from npucore.machine.chip import Chip
from npucore.platform import catalog
from npucore.plugins import Registry, registry
from npucore.support.errors import BackendError

V220 = EntryPoint("v220", "npucore_v220:backend", "npucore")


class Toy:
    """A backend that lists one SoC and says nothing else."""

    def __init__(self, name="toy", soc="Toy1", api_version=API_VERSION):
        self.info = BackendInfo(
            name=name, api_version=api_version, default_soc=soc, npu_arch=1001, aic_versions=()
        )

    @hookimpl
    def npucore_backend(self):
        return self.info

    @hookimpl
    def npucore_socs(self):
        return [Soc(name=self.info.default_soc, backend=self.info.name, device={}, instructions={})]


class Extra:
    @hookimpl
    def npucore_instruction_set(self):
        return {"extra": frozenset({"int8"})}


class Misspelt:
    @hookimpl
    def npucore_obsrever(self):
        return None


@pytest.fixture
def only(monkeypatch):
    """Make the platform functions see just these entry points."""

    def load(*entries):
        loaded = Registry(entries)
        monkeypatch.setattr(catalog, "registry", lambda: loaded)
        return loaded

    return load


def test_everything_installed_loads():
    assert registry().failures == {}


def test_a_registered_backend_lasts_for_its_block():
    with registry().registered(Toy()):
        assert catalog.backend_default_soc("TOY") is platform.find_soc("toy1")
        assert "Toy1" in catalog.platform_names()[12:]
    assert "Toy1" not in catalog.platform_names()


def test_a_plugin_reaches_every_backend_for_its_block():
    socs = [platform.find_soc(name) for name in ("Ascend910A", "Ascend910B1")]
    with registry().registered(Extra()):
        assert all(Chip(soc, registry()).has("extra", "int8") for soc in socs)
    assert not any(Chip(soc, registry()).has("extra") for soc in socs)


def test_a_soc_never_falls_through_to_another_backend():
    with registry().registered(Toy()), pytest.raises(BackendError, match="toy does not answer"):
        Chip(platform.find_soc("Toy1"), registry())


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Toy(api_version=API_VERSION + 1), f"api_version {API_VERSION + 1}"),
        (Toy(name="V220"), "already taken by npucore"),
        (Misspelt(), "unknown hook 'npucore_obsrever'"),
    ],
)
def test_a_plugin_that_breaks_the_contract_is_refused(plugin, message):
    with pytest.raises(BackendError, match=message), registry().registered(plugin):
        pass


def test_a_soc_claimed_twice_is_an_error_that_spares_the_rest():
    with registry().registered(Toy(soc="ascend910a")):
        with pytest.raises(BackendError, match=r"toy and v100 \(npucore-v100\) both claim"):
            platform.find_soc("Ascend910A")
        assert platform.find_soc("Ascend910B").backend == "v100"
        for listing in ("socs", "backends"):
            result = CliRunner().invoke(main, [listing])
            assert (result.exit_code, "both claim" in result.stderr) == (2, True)


@pytest.mark.parametrize("source", ["raise OSError('no table')", "raise SystemExit('no table')"])
def test_a_broken_backend_is_named_and_spares_the_rest(only, source, tmp_path, monkeypatch, caplog):
    (tmp_path / "broken_backend.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    loaded = only(EntryPoint("v200", "broken_backend", "npucore"), V220)
    assert list(loaded.failures) == ["v200"]
    assert "plugin v200 (broken_backend) failed to load" in caplog.text
    assert Chip(platform.find_soc("Ascend910B1"), loaded).rules.event_ids == 8
    with pytest.raises(BackendError, match=r"Ascend310P3 needs backend v200: .*no table"):
        platform.find_soc("Ascend310P3")


def test_nothing_runs_without_the_built_in_checks(only):
    loaded = only(EntryPoint("checks", "npucore.no_such_module", "npucore"), V220)
    with pytest.raises(BackendError, match="plugin checks"):
        Chip(platform.find_soc("Ascend910B1"), loaded)


@pytest.mark.parametrize("backend", ["v100", "v200", "v220"])
def test_an_absent_backend_says_how_to_install_it(only, backend, tmp_path):
    present = registry().backends[backend]
    path = tmp_path / "board.ini"
    path.write_text(f"[version]\nSoC_version=X\nAIC_version={present.info.aic_versions[0]}")
    only()
    folder = Path(__file__).parents[2] / "backends" / backend
    for name in [path, *(soc.name for soc in present.socs)]:
        with pytest.raises(BackendError, match="-m pip install ") as refusal:
            platform.find_soc(name)
        # As given, or from a clone if npucore itself came from elsewhere.
        assert str(refusal.value).rstrip("'").endswith((str(folder), f"./backends/{backend}"))
    with pytest.raises(BackendError, match=f"-m pip install .*backends.{backend}"):
        catalog.backend_default_soc(backend)
