"""The process-wide runtime, which sessions need."""

import atexit
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import ClassVar, Self

import numpy.typing as npt

from npucore.contract.hardware import SaturationMode
from npucore.device import current_device
from npucore.device.scopes import current_scope
from npucore.graph._lists import KeepList
from npucore.graph._messages import noting_errors, warn
from npucore.graph._options import DEVICE_ID, SOC_VERSION, OptionMap, Settings
from npucore.graph._queue import RunQueue
from npucore.memory.allocation import Allocation
from npucore.memory.exchange import Exchange, Regions
from npucore.memory.rdma import RdmaPool
from npucore.support.errors import NpuError, Status

_lock = threading.RLock()
_private: ContextVar["Runtime | None"] = ContextVar("npucore_private_runtime", default=None)


class _NotingPool(RdmaPool):
    """A pool whose errors reach `get_error_message`."""

    malloc = noting_errors()(RdmaPool.malloc)
    free = noting_errors()(RdmaPool.free)


class Runtime:
    """What `plugin_init` returns. The end of its outermost `with` block finalizes it."""

    _active: ClassVar["Runtime | None"] = None

    def __init__(self, settings: Settings) -> None:
        scope = current_scope()
        # Undone in reverse by `finalize` and `close`, once no run is left.
        self._cleanup = ExitStack()
        with ExitStack() as undo:
            if (soc := settings.get(SOC_VERSION)) is not None:
                undo.callback(scope.restore_soc, scope.soc)
                scope.select_soc(soc)
            if (device_id := settings.get(DEVICE_ID)) is not None:
                undo.callback(scope.select_device, scope.device_id)
                scope.select_device(device_id)
            self.device = current_device()
            self._cleanup.push(undo.pop_all())
        self._exchange = Exchange(self.device.memory)
        self._cleanup.callback(self._exchange.release)
        self._device_id = scope.device_id
        self._settings = settings
        # The queue of each open session, and the call that closes the session.
        self._sessions: dict[RunQueue, Callable[[], None]] = {}
        self._session_ids = itertools.count()
        self._tuned: dict[Path, KeepList] = {}
        self._closed = False
        self._blocks = 0

    def __repr__(self) -> str:
        return f"<Runtime on {self.device.soc.name}{', closed' if self._closed else ''}>"

    def __enter__(self) -> Self:
        with _lock:
            self._blocks += 1
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with _lock:
            self._blocks -= 1
            if self._blocks:
                return
        try:
            if kind is not None:
                self.close()
        finally:
            self.finalize()

    @property
    def saturation_mode(self) -> SaturationMode:
        """0 saturates, 1 gives Inf and NaN. Later kernel launches and later sessions obey it."""
        return self.device.saturation_mode

    @saturation_mode.setter
    def saturation_mode(self, mode: int) -> None:
        with noting_errors():
            self.device.saturation_mode = mode

    def finalize(self) -> None:
        """Finish the queued runs, close every session and free memory. Allows a new init."""
        try:
            self._shut_down(cancel=False)
        finally:
            with _lock:
                if Runtime._active is self:
                    Runtime._active = None

    def close(self) -> None:
        """Like `finalize`, but cancel the queued runs, and allow no new init. Runs at exit."""
        self._shut_down(cancel=True)

    @noting_errors()
    def aoe_finalize_if_need(self) -> list[Path]:
        """Write the keep-dtype lists that the AOE options have found so far, and name the files."""
        written = []
        with _lock:
            for path, keep in list(self._tuned.items()):
                keep.write(path)
                del self._tuned[path]
                written.append(path)
        for path in written:
            warn(f"wrote {path}: npucore's list of nodes to keep in float32, not a result of AOE")
        return written

    def malloc_shared_mem(
        self, name: str, shape: int | Sequence[int], dtype: npt.DTypeLike
    ) -> Allocation:
        """Zeroed host memory for a tensor, at its device address. It lasts until `finalize`."""
        with self._open_exchange() as exchange:
            return exchange.allocate(name, shape, dtype)

    def get_var_addr_and_size(self, name: str) -> tuple[int, int]:
        """The host address and padded size of memory from `malloc_shared_mem`."""
        with self._open_exchange() as exchange:
            return exchange.host_range(name)

    def init_rdma_pool(self, size: int) -> RdmaPool:
        """Set aside `size` bytes of the device's memory, once, for peers to reach."""
        with self._open_exchange() as exchange:
            return exchange.create_pool(size, _NotingPool)

    @property
    def rdma_pool(self) -> RdmaPool:
        """What `init_rdma_pool` made."""
        with self._open_exchange() as exchange:
            return exchange.pool

    def regist_rdma_remote_addr(self, regions: Regions) -> str:
        """A key with which `RemoteMemory` reaches these (address, size) pairs and the pool."""
        with self._open_exchange() as exchange:
            return exchange.register(regions)

    def rdma_init_and_register(self, regions: Regions, size: int) -> str:
        """`init_rdma_pool`, then `regist_rdma_remote_addr`. The pool stays if the second fails."""
        self.init_rdma_pool(size)
        return self.regist_rdma_remote_addr(regions)

    @contextmanager
    def _open_exchange(self) -> Iterator[Exchange]:
        # The lock keeps a segment from being made after the shutdown that would remove it.
        with noting_errors(), _lock:
            self._require_open()
            yield self._exchange

    def _shut_down(self, *, cancel: bool) -> None:
        with _lock:
            self._closed = True
            sessions = dict(self._sessions)
        if cancel:
            for queue in sessions:
                queue.cancel()
        # One step's failure must not skip the others.
        with self._cleanup, ExitStack() as steps:
            steps.callback(self.aoe_finalize_if_need)
            for close in sessions.values():
                steps.callback(close)

    def _require_open(self) -> None:
        if self._closed:
            raise _not_initialized()

    def _adopt(self, queue: RunQueue, close: Callable[[], None]) -> None:
        with _lock:
            self._require_open()
            self._sessions[queue] = close

    def _forget(self, queue: RunQueue) -> None:
        with _lock:
            self._sessions.pop(queue, None)

    def _keep_for_finalizer(self, path: Path, keep: KeepList) -> None:
        with _lock:
            self._tuned[path] = keep


@noting_errors()
def plugin_init(options: OptionMap | None = None) -> Runtime:
    """Start the runtime on the current device. Until it is finalized, a repeat only returns it."""
    with _lock:
        if Runtime._active is None:
            Runtime._active = Runtime(Settings.for_runtime(options))
        elif Runtime._active._closed:
            warn("the runtime is closed; finalize it before starting another")
        elif options and Settings.for_runtime(options).values != Runtime._active._settings.values:
            warn("the runtime has started already, and keeps its first options")
        return Runtime._active


@contextmanager
def private_runtime(options: OptionMap) -> Iterator[Runtime]:
    """A runtime for the sessions made in the block alone. Finalized only if the block raises."""
    runtime = Runtime(Settings.for_runtime(options))
    token = _private.set(runtime)
    try:
        yield runtime
    except BaseException:
        runtime.finalize()
        raise
    finally:
        _private.reset(token)


def active_runtime() -> Runtime:
    if runtime := _private.get():
        return runtime
    with _lock:
        if Runtime._active is None or Runtime._active._closed:
            raise _not_initialized()
        return Runtime._active


def _not_initialized() -> NpuError:
    return NpuError("the runtime is not running; call plugin_init first", Status.GE_NOT_INITIALIZED)


@atexit.register
def _close_at_exit() -> None:
    if Runtime._active is not None:
        Runtime._active.close()
