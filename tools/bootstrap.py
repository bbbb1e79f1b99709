"""Install this clone and its backends into a virtual environment, then run a command there.

`test` runs pytest on all cores. Any other command is npucore's, as in `run examples/add.py`.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECTS = [ROOT / "pyproject.toml", *sorted(ROOT.glob("backends/*/pyproject.toml"))]
PYTEST = ("pytest", "--numprocesses=auto", "--maxprocesses=8")


def install(environment: Path, extras: str) -> Path:
    """Bring the environment up to date, and return its folder of programs."""
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    stamp = environment / f"npucore{extras}.stamp"
    recipe = b"".join(os.fsencode(path) + path.read_bytes() for path in PROJECTS)
    digest = hashlib.sha256(recipe).digest()
    if stamp.is_file() and stamp.read_bytes() == digest:
        return programs
    print(f"Installing npucore into {environment}", file=sys.stderr)
    if not any(programs.glob("pip*")):
        venv.create(environment, with_pip=True, symlinks=os.name != "nt")
    targets = [f"{ROOT}{extras}", *(path.parent for path in PROJECTS[1:])]
    pip = ["pip", "install", "--quiet", "--disable-pip-version-check"]
    for step in (
        [*pip, *(f"--editable={path}" for path in targets)],
        # pip leaves an editable install uncompiled, and Python may be told to cache nothing.
        ["compileall", "-q", str(ROOT / "npucore"), str(ROOT / "backends")],
    ):
        subprocess.run([str(programs / "python"), "-m", *step], stdout=sys.stderr, check=True)
    stamp.write_bytes(digest)
    return programs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv", help="default: .venv")
    parser.add_argument("command")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before pip can say so)
        parser.error("npucore needs Python 3.11 or later")
    testing = options.command == "test"
    try:
        programs = install(options.venv.resolve(), "[test]" if testing else "")
    except (OSError, subprocess.CalledProcessError) as error:
        parser.exit(2, f"cannot install into {options.venv}: {error}\n")
    program, *arguments = PYTEST if testing else ("npucore", options.command)
    search_path = os.pathsep.join([str(programs), os.environ.get("PATH", os.defpath)])
    return subprocess.call(
        [programs / program, *arguments, *options.arguments],
        cwd=ROOT if testing else None,
        env={**os.environ, "PATH": search_path},
    )


if __name__ == "__main__":
    sys.exit(main())
