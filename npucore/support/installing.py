"""Commands that install what is missing. npucore is on no package index, so none names it."""

import json
import os
import shlex
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname


def pip_install(*requirements: str) -> str:
    """The command that installs these into the running Python."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([sys.executable, "-m", "pip", "install", *requirements])


def how_to_install_backend(name: str) -> str:
    """How to get one of the backends that lie in npucore's own repository."""
    clone = _clone()
    if clone is not None and (clone / "backends" / name).is_dir():
        return f"install it with: {pip_install(str(clone / 'backends' / name))}"
    return f"install it from a clone of npucore's repository: {pip_install(f'./backends/{name}')}"


def _clone() -> Path | None:
    """The folder that npucore was installed from."""
    try:
        origin = json.loads(distribution("npucore").read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        return None
    url = urlsplit(origin.get("url", ""))
    return Path(url2pathname(url.path)) if url.scheme == "file" else None
