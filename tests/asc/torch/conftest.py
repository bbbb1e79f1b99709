import pytest

from npucore.asc.alias import install_alias
from npucore.device import Device


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    undo = install_alias()
    with Device():
        yield module
    undo()
