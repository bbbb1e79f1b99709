"""The observer of values: unwritten data, and overflow in the lanes that hold data."""

from npucore.checks.overflow import Overflows
from npucore.checks.uninit.global_shadow import GlobalState
from npucore.checks.uninit.origins import Trails
from npucore.checks.uninit.tracking import Unwritten
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import CoreObserver, Observer


class ValueObserver(Observer):
    """Keeps nothing of a core, so its marks go when it ends."""

    def __init__(self, launch: LaunchView) -> None:
        self._trails = Trails(launch)
        self._global = GlobalState(launch, self._trails)

    def watch(self, core: CoreView) -> CoreObserver:
        unwritten = Unwritten(core, self._trails, self._global)
        observer = CoreObserver()
        # Bound directly, since a forwarding method would cost a call for each instruction.
        vars(observer).update(before=unwritten.before, after=Overflows(core, unwritten).watcher())
        return observer

    def finish(self, error: BaseException | None) -> None:
        self._global.finish(complete=error is None)
