"""Dumps as a plugin: they watch through the hooks, and load nothing until one is asked for."""

from npucore.contract.launch import LaunchView
from npucore.contract.observer import Observer
from npucore.contract.sessions import SessionListener, SessionView
from npucore.hookspecs import hookimpl


@hookimpl
def npucore_session_listener(session: SessionView) -> SessionListener:
    from npucore.dump._sessions import SessionDumps

    return SessionDumps(session)


# Last in line, so that it knows of the findings that other observers make as a launch ends.
@hookimpl(trylast=True)
def npucore_observer(launch: LaunchView) -> Observer | None:
    config = launch.options.dump
    if config is None or not (config.launches or config.overflow or config.scene):
        return None
    from npucore.dump._launches import LaunchDumper

    return LaunchDumper(launch, config)
