import sys
from importlib import import_module

import pytest

from npucore import asc
from npucore.asc._alias import install_alias


@pytest.fixture
def alias():
    undo = install_alias()
    yield
    undo()


@pytest.mark.parametrize("path", ["", ".runtime", ".runtime.config", ".lib.runtime"])
def test_modules_are_the_very_same(alias, path):
    module = import_module(f"asc{path}")
    assert module is import_module(f"npucore.asc{path}")
    assert module.__spec__.name == f"npucore.asc{path}"


def test_language_paths_give_the_same_objects_and_shadow_nothing(alias):
    before = dict(vars(asc))
    assert import_module("asc.language.fwk.tpipe").TQue is asc.TQue
    assert import_module("asc.language.basic.data_copy").data_copy is asc.data_copy
    assert asc.language.basic.data_copy is asc.data_copy
    assert asc.language.core.tensor.LocalTensor is asc.LocalTensor
    assert import_module("asc.language.core.dtype").KnownTypes.int_ is asc.int32
    namespace = {}
    exec("from asc.language import *", namespace)
    assert namespace["add"] is asc.add
    assert vars(asc) == before


@pytest.mark.parametrize("name", ["asc.absent", "asc.language.absent", "asc.language.core.absent"])
def test_an_unknown_module_is_not_found(alias, name):
    with pytest.raises(ModuleNotFoundError, match=f"'{name}'"):
        import_module(name)


def test_another_asc_is_set_aside_and_comes_back(tmp_path, monkeypatch):
    (tmp_path / "asc").mkdir()
    (tmp_path / "asc" / "__init__.py").touch()
    (tmp_path / "asc" / "only_there.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    other = import_module("asc")
    try:
        undo_outer = install_alias()
        install_alias()()
        assert import_module("asc") is asc
        assert asc.language.add is asc.add
        with pytest.raises(ModuleNotFoundError):
            import_module("asc.only_there")
        undo_outer()
        assert import_module("asc") is other
        assert "asc.runtime" not in sys.modules
    finally:
        del sys.modules["asc"]
