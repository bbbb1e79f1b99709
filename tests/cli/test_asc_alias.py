import sys
from importlib import import_module

import pytest

from npucore import asc
from npucore.asc.alias import install_alias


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


def test_runtime_paths_give_the_same_objects(alias):
    assert import_module("asc.runtime.jit").jit is asc.jit
    assert import_module("asc.runtime.compiler").CompileOptions is asc.CompileOptions
    assert import_module("asc.runtime.launcher").LaunchOptions is asc.LaunchOptions
    assert import_module("asc.lib.runtime.interface").malloc is asc.lib.runtime.malloc


def test_names_that_only_the_language_paths_have(alias):
    values = import_module("asc.language.core.ir_value")
    assert isinstance(asc.number(1, asc.int32), values.PlainValue)
    assert not isinstance(1, values.PlainValue)
    assert isinstance(1, values.RuntimeInt)
    assert issubclass(asc.LocalTensor, import_module("asc.language.core.tensor").BaseTensor)
    assert issubclass(asc.Field, import_module("asc.language.core.struct").BaseField)


@pytest.mark.parametrize("name", ["asc._C", "asc.codegen.errors", "asc.runtime.cache"])
def test_a_module_of_the_compiler_says_why_it_is_missing(alias, name):
    with pytest.raises(ModuleNotFoundError, match="internal to pyasc's compiler"):
        import_module(name)


def test_spawned_children_keep_the_alias_and_the_options(npucore, write):
    write(
        "parent.py",
        """
        import multiprocessing

        import asc
        from npucore.device import current_device

        def descend(levels):
            device = current_device()
            print(asc.runtime.jit.__name__, device.soc.name, device.options.check.value, flush=True)
            if levels:
                spawn = multiprocessing.get_context("spawn")
                child = spawn.Process(target=descend, args=(levels - 1,))
                child.start()
                child.join()

        if __name__ == "__main__":
            descend(2)
        """,
    )
    result = npucore("run", "--soc", "Ascend310P3", "--check", "warn", "parent.py")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "npucore.asc.runtime.jit Ascend310P3 warn\n" * 3


def test_a_fault_in_a_pool_worker_fails_the_run(npucore, write):
    write(
        "pool.py",
        """
        import multiprocessing

        import numpy as np

        import asc

        @asc.jit
        def overrun(x):
            tensor = asc.GlobalTensor()
            tensor.set_global_buffer(x)
            tensor.set_value(9, 2)

        def job():
            overrun[1](np.zeros(2, np.int32))

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(job)
        """,
    )
    result = npucore("run", "pool.py")
    assert result.returncode == 3
    assert "pool.py:11" in result.stderr
    assert result.stderr.endswith("npucore: 1 error\n")
