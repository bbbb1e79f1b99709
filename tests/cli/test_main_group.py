import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from npucore.cli.main import COMMANDS, main


def test_help_loads_nothing_heavy():
    probe = (
        "import sys; from npucore.cli.main import main\n"
        "for arguments in (['--help'], ['run', '--help']): main(arguments, standalone_mode=False)\n"
        "sys.exit(' '.join({'numpy', 'rich', 'pluggy'} & set(sys.modules)) or None)"
    )
    done = subprocess.run(
        [sys.executable, "-c", probe], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert all(name in done.stdout for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_loads(name):
    result = CliRunner().invoke(main, [name, "--help"])
    assert result.exit_code == 0
    assert f" {name} " in result.output.splitlines()[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["rnu"], "did you mean run?"), (["add.py"], "npucore run add.py"), (["run"], "SCRIPT")],
)
def test_a_wrong_call_is_explained(arguments, cause):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["kernal.py"], "did you mean kernel.py?"),
        (["a\x1b[2J\n.py"], r"a\x1b[2J\n.py"),
        (["python3", "kernel.py"], "leave out python3"),
        (["."], "no __main__.py"),
        (["-m", "kernel.py"], "module's name"),
        (["--soc", "Ascend910B11", "kernel.py"], "Ascend910B1?"),
        (["--soc", "Ascend910B1", "--backend", "v220", "kernel.py"], "not both"),
        (["--report", "kernel.py", "kernel.py"], "would overwrite"),
        (["--report", "./sub/../kernel.py", "kernel.py"], "would overwrite"),
        (["--report", "kernel.py", "-m", "pytest", "kernel.py"], "would overwrite"),
        (["--report", "absent/out.json", "kernel.py"], "no folder"),
        (["--report", "sub", "kernel.py"], "folder"),
        (["--report", "", "kernel.py"], "needs a file name"),
    ],
)
def test_unusable_input_is_refused_in_one_line_before_running(
    arguments, cause, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "sub").mkdir()
    (tmp_path / "kernel.py").write_text("open('ran', 'w').close()")
    result = CliRunner().invoke(main, ["run", *arguments])
    assert result.exit_code == 2
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kernel.py", "sub"]
    assert (tmp_path / "kernel.py").read_text() == "open('ran', 'w').close()"


def test_nothing_says_to_install_npucore_by_name():
    """The project is on no index, so that would find nothing, or a stranger's package."""
    root = Path(__file__).parents[2]
    files = [root / "README.md", *root.glob("docs/*.md"), *root.glob("npucore/**/*.py")]
    by_name = re.compile(r"""install\W+(the package\W+)?npucore(\[|-v\d|['"`]|$)""", re.MULTILINE)
    assert [path for path in files if by_name.search(path.read_text(encoding="utf-8"))] == []
