"""Installs into new environments, from a copy of the sources."""

import json
import os
import shlex
import shutil
import subprocess
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


class Environment:
    def __init__(self, folder):
        venv.create(folder / "venv", with_pip=True)
        self.folder = folder
        self.programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        shutil.copy(ROOT / "examples" / "add.py", folder)

    def run(self, program, *arguments, status=0):
        dropped = ("PYTHONPATH", "NPUCORE_SOC", "PYTHONDONTWRITEBYTECODE")
        variables = {k: v for k, v in os.environ.items() if k not in dropped}
        # Few of the installed modules are ever imported, so each is compiled at its first use.
        variables["PIP_COMPILE"] = "false"
        done = subprocess.run(
            [self.programs / program, *arguments],
            cwd=self.folder,
            env=variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def packages(self):
        listed = json.loads(self.run("npucore", "backends", "--json").stdout)
        return {row["backend"]: row["package"] for row in listed}

    def socs(self):
        return {row["soc"] for row in json.loads(self.run("npucore", "socs", "--json").stdout)}

    def runs_the_example(self, *options):
        return "match NumPy" in self.run("npucore", "run", *options, "add.py").stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    copy = tmp_path_factory.mktemp("clone")
    for name in ("npucore", "backends", "examples/npucore-v300"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md"):
        shutil.copy(ROOT / name, copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    return copy


@pytest.fixture(scope="module")
def three_backends(clone, tmp_path_factory):
    """Shared, since installing the dependencies costs more than any test that uses them."""
    shared = Environment(tmp_path_factory.mktemp("shared"))
    shared.run("pip", "install", clone, clone / "backends" / "v100", clone / "backends" / "v200")
    return shared


def test_a_bare_wheel_runs_and_backends_come_and_go(clone, tmp_path):
    bare = Environment(tmp_path)
    bare.run("pip", "wheel", "--no-deps", clone)
    bare.run("pip", "install", *tmp_path.glob("npucore-*.whl"))
    assert bare.runs_the_example()
    assert bare.packages() == {"v220": "npucore"}
    assert "No module named 'asc'" in bare.run("python", "-c", "import asc", status=1).stderr
    embedded = bare.socs()

    bare.run("pip", "install", clone / "backends" / "v200")
    assert bare.socs() - embedded == {"Ascend310P1", "Ascend310P3", "Ascend310P5", "Ascend310P7"}
    assert bare.runs_the_example("--soc", "Ascend310P3")

    bare.run("pip", "uninstall", "--yes", "npucore-v200")
    assert bare.socs() == embedded
    refusal = bare.run("npucore", "run", "--soc", "Ascend310P3", "add.py", status=2)
    subprocess.run(shlex.split(refusal.stderr.rpartition(": ")[2]), cwd=clone, check=True)
    assert "Ascend310P3" in bare.socs()
    bare.run("pip", "uninstall", "--yes", "npucore-v200")


def test_a_git_url_runs_and_an_installed_v220_takes_over(clone, tmp_path):
    bare = Environment(tmp_path)
    url = f"git+{clone.as_uri()}"
    bare.run("pip", "install", url)
    assert bare.runs_the_example()

    bare.run("pip", "install", f"{url}#subdirectory=backends/v220")
    assert bare.packages() == {"v220": "npucore-v220"}
    assert bare.runs_the_example()

    bare.run("pip", "uninstall", "--yes", "npucore-v220")
    assert bare.packages() == {"v220": "npucore"}


def test_an_editable_install_uses_the_working_copy_of_v220(clone, tmp_path):
    bare, work = Environment(tmp_path), shutil.copytree(clone, tmp_path / "work")
    bare.run("pip", "install", "--editable", work)
    assert bare.packages() == {"v220": "npucore"}
    assert bare.runs_the_example()

    socs = work / "backends" / "v220" / "npucore_v220" / "socs.toml"
    socs.write_text(socs.read_text().replace("Ascend910B3", "Ascend910B9"))
    assert "Ascend910B9" in bare.socs()

    bare.run("pip", "install", clone / "backends" / "v220")
    assert bare.packages() == {"v220": "npucore-v220"}
    assert "Ascend910B9" not in bare.socs()


def test_a_wheel_built_from_the_sdist_embeds_v220(clone, tmp_path):
    bare = Environment(tmp_path)
    bare.run("pip", "install", "build")
    bare.run("python", "-m", "build", "--outdir", tmp_path, clone)
    with zipfile.ZipFile(*tmp_path.glob("npucore-*.whl")) as wheel:
        assert "npucore_embedded_v220/socs.toml" in wheel.namelist()
        assert "npucore_embedded_v220.py" not in wheel.namelist()


@pytest.mark.parametrize("release", ["pytest==8.2.0", "pytest"])
def test_the_pytest_plugin_on_the_oldest_and_newest_pytest(three_backends, release):
    fresh, folder = three_backends, three_backends.folder
    fresh.run("pip", "install", "--upgrade", release, "pytest-xdist")
    # Both `npucore` and its copy of v220 are imported before pytest starts.
    (folder / "test_plain.py").write_text("def test_it(): pass")
    for asked in ([], ["--npu-soc=Ascend910B1"]):
        fresh.run("npucore", "run", "-m", "pytest", "-W", "error", *asked, "test_plain.py")

    for name in ("tests/testing", "docs"):
        shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)
    shutil.copy(ROOT / "tests" / "support" / "slow_kit.py", folder / "tests")
    options = "--import-mode=importlib", "--override-ini=pythonpath=tests"
    fresh.run("pytest", "-m", "not slow", *options, f"--rootdir={folder}", "tests/testing")


def test_the_example_backend_installs_runs_and_conforms(clone, three_backends):
    fresh = three_backends
    example = clone / "examples" / "npucore-v300"
    fresh.run("npucore", "run", "--soc", "Ascend310B1", "add.py", status=2)

    fresh.run("pip", "install", example)
    assert fresh.packages()["v300"] == "npucore-v300"
    assert fresh.runs_the_example("--soc", "Ascend310B1")
    own = ("npucore", "run", "--soc", "Ascend310B1", example / "distance.py")
    assert "match NumPy" in fresh.run(*own).stdout
    assert "error[race]" in fresh.run(*own, "--forget-sync", status=3).stderr
    for backend in ("v100", "v200", "v220", "v300"):
        assert " 0 failed" in fresh.run("npucore", "backends", "verify", backend).stdout

    fresh.run("pip", "uninstall", "--yes", "npucore-v300")
    assert "v300" not in fresh.packages()
