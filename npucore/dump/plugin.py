"""Dumps as a plugin: they watch through the hooks, and load nothing until one is asked for."""

from npucore.contract.sessions import SessionListener, SessionView
from npucore.hookspecs import hookimpl


@hookimpl
def npucore_session_listener(session: SessionView) -> SessionListener:
    from npucore.dump._sessions import SessionDumps

    return SessionDumps(session)
