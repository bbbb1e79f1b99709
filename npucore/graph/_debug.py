"""The files that `ge.opDebugLevel` keeps. Like any plugin, this sees only `contract` types."""

import json
from dataclasses import asdict

from npucore.contract.sessions import GraphBuild, GraphView, SessionListener, SessionView
from npucore.support.files import atomic_write, make_folder, safe_stem


def npucore_session_listener(session: SessionView) -> SessionListener:
    return _DebugFiles(session)


def file_stem(session_id: int, graph: GraphView) -> str:
    """The start of the name of each file that a session writes for the graph."""
    return f"{safe_stem(graph.name)}_{session_id}_{graph.graph_id}"


class _DebugFiles(SessionListener):
    def __init__(self, session: SessionView) -> None:
        self._session = session

    def graph_built(self, build: GraphBuild) -> None:
        options = build.graph.options
        if not options.op_debug_level:
            return
        plan = {
            "graph": build.graph.name,
            "soc": self._session.soc.name,
            "saturation_mode": int(self._session.saturation_mode),
            "nodes": {name: asdict(node) for name, node in build.plan.items()},
        }
        files = {
            "plan.json": json.dumps(plan, indent=2, default=str).encode(),
            "onnx": build.rewritten_model().SerializeToString(),
        }
        if options.op_debug_level == 2:
            files["source.onnx"] = build.source_model().SerializeToString()
        folder = options.debug_dir / "kernel_meta"
        make_folder(folder)
        stem = file_stem(self._session.session_id, build.graph)
        for suffix, content in files.items():
            with atomic_write(folder / f"{stem}.{suffix}") as file:
                file.write(content)
