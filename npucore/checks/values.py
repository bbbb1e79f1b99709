"""The observer of values: unwritten data, and overflow in the lanes that hold data."""

from npucore.checks.overflow import OverflowCheck
from npucore.checks.uninit.global_shadow import GlobalShadows
from npucore.checks.uninit.origins import Origins
from npucore.contract.launch import CoreView, LaunchView
from npucore.contract.observer import CoreObserver, Observer


class ValueObserver(Observer):
    """Keeps nothing of a core, so its shadows go when it ends."""

    def __init__(self, launch: LaunchView) -> None:
        self._origins = Origins(launch)
        self._global = GlobalShadows(launch, self._origins)

    def watch(self, core: CoreView) -> CoreObserver:
        return OverflowCheck(core, self._origins, self._global)

    def finish(self, error: BaseException | None) -> None:
        self._global.finish(complete=error is None)
