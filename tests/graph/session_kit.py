"""Small graphs for the tests of sessions, and a listener that records."""

import threading
from contextlib import contextmanager

import numpy as np

from npucore.backend import SessionListener, hookimpl
from npucore.device import Device
from npucore.graph import GraphBuilder, Session, plugin_init
from npucore.plugins import registry

FP16 = {"ge.exec.precision_mode": "force_fp16"}


def floats(*values):
    return np.array(values, np.float32)


def square(name="square"):
    """y = x * x / 1000, whose first node leaves float16's range from x = 256."""
    builder = GraphBuilder(name)
    x = builder.input("x", np.float32, ["n"])
    builder.output("y", builder.op("Div", builder.op("Mul", x, x, name="mul"), 1000.0, name="div"))
    return builder.build()


def counter(dtype=np.float32, start=(0,)):
    """Adds x to the variable `total`, and gives the sum."""
    builder = GraphBuilder("counter")
    total = builder.variable("total", np.array(start, dtype))
    following = builder.op("Add", total, builder.input("x", dtype, [1]), name="add")
    builder.assign(total, following)
    builder.output("y", following)
    return builder.build()


class Recorder(SessionListener):
    """Notes each event."""

    serves = frozenset({"dump", "profiling"})

    def __init__(self, on_run=lambda run: None):
        self.events = []
        self.on_run = on_run

    @hookimpl
    def npucore_session_listener(self, session):
        self.session = session
        return self

    def graph_added(self, graph):
        self.events.append(("added", graph.graph_id))

    def graph_built(self, build):
        self.events.append(("built", build.graph.graph_id))

    def graph_ran(self, run):
        self.events.append(("ran", run.step))
        self.on_run(run)

    def graph_removed(self, graph):
        self.events.append(("removed", graph.graph_id))

    def session_closed(self):
        self.events.append(("closed",))


@contextmanager
def session_on(soc="Ascend910B1", options=None, *, listener=None, **session_arguments):
    with (
        registry().registered(listener or object()),
        Device(soc),
        plugin_init(options),
        Session(**session_arguments) as session,
    ):
        yield session


@contextmanager
def held(session, graph_id):
    """Keeps the session's thread busy, so that what is queued in the block stays queued."""
    started, gate = threading.Event(), threading.Event()
    session.run_graph_async(graph_id, [floats(0)], lambda *_: (started.set(), gate.wait(30)))
    assert started.wait(30)
    try:
        yield gate
    finally:
        gate.set()
