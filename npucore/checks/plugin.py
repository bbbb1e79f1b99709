"""The plugin behind the entry point `checks`."""

from npucore.contract.launch import LaunchView
from npucore.contract.observer import Observer
from npucore.contract.options import CheckMode
from npucore.hookspecs import hookimpl


@hookimpl
def npucore_observer(launch: LaunchView) -> Observer | None:
    if launch.options.check is CheckMode.OFF:
        return None
    # Listing the plugins should not load the checks themselves.
    from npucore.checks.races import RaceObserver

    return RaceObserver(launch)
