"""Which of a run's processes are still alive. Each but the first holds a file in its folder."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from npucore.support.locks import create_held, unless_held

# How long a process that nobody waits for may go without finishing a launch.
PATIENCE_SECONDS = 5
_STEP_SECONDS = 0.01


class Roll:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "processes"
        self.own_file: Path | None = None

    def enrol(self) -> tuple[Path, int] | None:
        """A file for one more process, and the descriptor that holds it."""
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            while True:
                path = self._folder / os.urandom(8).hex()
                if (descriptor := create_held(path)) is not None:
                    return path, descriptor
        return None

    def note_launch(self) -> None:
        if self.own_file is not None:
            with suppress(OSError):
                os.utime(self.own_file)

    def alive(self) -> dict[str, int]:
        """The processes, each with the time of its start or its last launch."""
        living = {}
        with suppress(OSError):
            for path in self._folder.iterdir():
                try:
                    with unless_held(path):
                        path.unlink()
                except OSError:
                    with suppress(OSError):
                        living[path.name] = path.stat().st_mtime_ns
        return living

    def wait(self, awaited: Callable[[], dict[str, int]] | None = None) -> bool:
        """Wait while they, or the `awaited` ones, launch kernels. Say if all have ended.

        An idle one may be a server, or may itself wait for this process to end.
        """
        seen: dict[str, int] = {}
        deadline = 0.0
        while living := (awaited or self.alive)():
            if not living.items() <= seen.items():
                seen, deadline = living, time.monotonic() + PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                return False
            time.sleep(_STEP_SECONDS)
        return True
