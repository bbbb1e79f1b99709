import shutil
from dataclasses import replace
from pathlib import Path

import npucore_v220
import npucore_v300
import pytest

from npucore.backend import TableBackend


@pytest.fixture
def edited(tmp_path):
    """Makes the backend `trial`, whose one SoC is Trial1, from another's tables, edited."""

    def make(*edits, base="v300", cls=TableBackend, models=True, **info):
        package, soc = {
            "v300": (npucore_v300, "Ascend310B1"),
            "v220": (npucore_v220, "Ascend910B1"),
        }[base]
        folder = tmp_path / "trial"
        shutil.copytree(Path(package.__file__).parent, folder)
        figures = dict(next(s for s in package.backend.npucore_socs() if s.name == soc).device)
        del figures["SOC_VERSION"]
        socs = "".join(f'{key} = "{value}"\n' for key, value in figures.items())
        (folder / "socs.toml").write_text(f"[device]\n{socs}[socs.Trial1]\n", "utf-8")
        if base == "v300":
            edits = [("instructions/vector.toml", "abs_diff =", "# abs_diff ="), *edits]
        for name, old, new in edits:
            text = (folder / name).read_text("utf-8")
            assert old in text
            (folder / name).write_text(text.replace(old, new, 1), "utf-8")
        if not models:
            (folder / "graph.toml").unlink()
        own = replace(package.backend.npucore_backend(), name="trial", default_soc="Trial1", **info)
        return cls(folder, own)

    return make
