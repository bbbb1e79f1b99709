"""A backend for newer hooks is refused with the reason, however it shows."""

import sys
import textwrap
from importlib.metadata import EntryPoint

import pytest
from click.testing import CliRunner

from npucore.backend import API_VERSION, BackendError, TableBackend, hookimpl
from npucore.cli.main import main
from npucore.platform import catalog
from npucore.plugins import Registry, registry
from npucore.testing.conformance import suite

NEWER = f"api_version {API_VERSION + 1}, and the latest that this npucore knows is {API_VERSION}"
MODULE = """
from npucore.backend import BackendInfo, Soc, hookimpl

@hookimpl
def npucore_backend():
    return BackendInfo(name="next", api_version={}, default_soc="N1", npu_arch=0, aic_versions=())

@hookimpl
def npucore_socs():
    return [Soc(name="N1", backend="next", device={{}}, instructions={{}})]
"""
NEW_HOOK = "@hookimpl\ndef npucore_power_rails(soc): ..."
NEW_ARGUMENT = "@hookimpl\ndef npucore_ops(soc, revision): ..."


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(version, extra=""):
        source = MODULE.format(version) + textwrap.dedent(extra)
        (tmp_path / "next_backend.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return Registry([EntryPoint("next", "next_backend", "npucore")])

    yield load
    sys.modules.pop("next_backend", None)


@pytest.mark.parametrize("extra", ["", NEW_HOOK, NEW_ARGUMENT])
def test_a_newer_version_is_the_reason_whatever_else_differs(load, extra):
    assert NEWER in load(API_VERSION + 1, extra).failures["next"]


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        (NEW_HOOK, "unknown hook 'npucore_power_rails'"),
        (NEW_ARGUMENT, "{'revision'}"),
        ("from npucore.backend import PowerRail", "'PowerRail'"),
        ("import npucore.power", "'npucore.power'"),
        ("import npucore.backend as b; b.PowerRail", "'PowerRail'"),
        ("from npucore.backend import Pipe; Pipe.V2", "V2"),
        ("BackendInfo(rails=2)", "'rails'"),
    ],
)
def test_what_this_core_lacks_is_named(load, extra, named):
    assert named in load(API_VERSION, extra).failures["next"]


@pytest.mark.parametrize("version", [0, "'1'", 1.0, True])
def test_a_version_is_a_whole_number(load, version):
    assert "a whole number from 1 up" in load(version).failures["next"]


def test_a_later_hook_or_argument_may_be_optional(load):
    extra = """
        @hookimpl(optionalhook=True)
        def npucore_power_rails(soc): ...
        @hookimpl
        def npucore_ops(soc, revision=None): ...
    """
    assert list(load(API_VERSION, extra).backends) == ["next"]


def test_an_argument_with_a_default_is_passed_if_this_core_has_it(load):
    extra = """
        @hookimpl
        def npucore_ops(soc=None, revision=7):
            return soc, revision
    """
    loaded = load(API_VERSION, extra)
    (soc,) = loaded.socs()
    assert loaded.hooks(soc).npucore_ops(soc=soc) == [(soc, 7)]


def test_newer_tables_are_not_taken_for_broken_ones(edited):
    with pytest.raises(BackendError, match=NEWER):
        edited(("hardware.toml", "event_ids", "rails = 2\nevent_ids"), api_version=API_VERSION + 1)


def test_verify_gives_the_reason(load, monkeypatch):
    loaded = load(API_VERSION + 1)
    for module in (catalog, suite):
        monkeypatch.setattr(module, "registry", lambda: loaded)
    done = CliRunner().invoke(main, ["backends", "verify", "NEXT"])
    assert (done.exit_code, NEWER in done.stdout) == (3, True)


def test_an_override_without_its_mark_is_refused(edited):
    class Unmarked(TableBackend):
        def npucore_ffts_rules(self, soc): ...

    refusal = pytest.raises(BackendError, match="npucore_ffts_rules is not marked with @hookimpl")
    with refusal, registry().registered(edited(cls=Unmarked)):
        pass


def test_a_class_is_no_plugin():
    class Plugin:
        @hookimpl
        def npucore_observer(self, launch): ...

    with pytest.raises(BackendError, match="Plugin is a class"), registry().registered(Plugin):
        pass
