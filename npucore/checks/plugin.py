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
    from npucore.checks.races.observer import RaceObserver

    return RaceObserver(launch)


# First in line, so that other observers find `Instruction.overflowed` set.
@hookimpl(specname="npucore_observer", tryfirst=True)
def npucore_value_observer(launch: LaunchView) -> Observer | None:
    dump = launch.options.dump
    if launch.options.check is CheckMode.OFF and not (dump and dump.overflow):
        from npucore.checks.uninit.global_shadow import forget_arguments

        # A later launch may be checked, and must not miss what this one wrote.
        forget_arguments(launch.spec)
        return None
    from npucore.checks.values import ValueObserver

    return ValueObserver(launch)
