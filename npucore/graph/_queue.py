"""A session's asynchronous runs: one worker thread, first come, first served."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class RunQueue:
    """The thread starts with the first job. Jobs may themselves call any method here."""

    def __init__(self, name: str) -> None:
        self._local = local = threading.local()
        self._executor = ThreadPoolExecutor(1, name, lambda: setattr(local, "is_worker", True))
        self._changed = threading.Condition()
        self._unfinished: dict[Future[Any], None] = {}

    def submit(self, job: Callable[[], T]) -> Future[T]:
        with self._changed:
            future = self._executor.submit(job)
            self._unfinished[future] = None
        future.add_done_callback(self._forget)
        return future

    def wait(self) -> None:
        """Wait for the jobs that are queued now, unless one of them is the caller."""
        if not self.on_worker:
            with self._changed:
                for future in list(self._unfinished):
                    while future in self._unfinished:
                        self._changed.wait()

    def cancel(self) -> None:
        """Cancel the jobs that have not started."""
        with self._changed:
            unfinished = list(self._unfinished)
        # From the back, so that no job runs after an earlier one was cancelled.
        for future in reversed(unfinished):
            future.cancel()

    def close(self) -> None:
        """Finish the jobs and end the thread. A job cannot wait for later ones: it cancels them."""
        if self.on_worker:
            self.cancel()
        self._executor.shutdown(wait=not self.on_worker)

    @property
    def on_worker(self) -> bool:
        return hasattr(self._local, "is_worker")

    def _forget(self, future: Future[Any]) -> None:
        with self._changed:
            del self._unfinished[future]
            self._changed.notify_all()
