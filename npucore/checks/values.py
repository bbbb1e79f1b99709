"""The observer of values: unwritten data, and overflow in the lanes that hold data."""

from npucore.checks.marks import ALLOCATIONS, NEVER_WRITTEN, Marks
from npucore.checks.overflow import Overflows
from npucore.checks.trails import Trails
from npucore.checks.unwritten import Unwritten
from npucore.contract.launch import ArgKind, ArgRole, CoreView, LaunchView
from npucore.contract.observer import CoreObserver, Observer


class ValueObserver(Observer):
    """Keeps nothing of a core, so its marks go when it ends."""

    def __init__(self, launch: LaunchView) -> None:
        self._trails = Trails()
        for argument in launch.spec.arguments:
            region = argument.region
            # Any other workspace may have been filled by the host, with zeros for instance.
            blank = argument.kind is ArgKind.WORKSPACE and argument.role is ArgRole.OUTPUT
            if blank and region and region.storage not in ALLOCATIONS:
                marks = ALLOCATIONS[region.storage] = Marks(region.storage.data.size, 0)
                marks.assign(region.start, region.stop, NEVER_WRITTEN)

    def watch(self, core: CoreView) -> CoreObserver:
        unwritten = Unwritten(core, self._trails)
        observer = CoreObserver()
        # Bound directly, since a forwarding method would cost a call for each instruction.
        vars(observer).update(before=unwritten.before, after=Overflows(core, unwritten).watcher())
        return observer
