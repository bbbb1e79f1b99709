"""Dumping a model that is given as ONNX text."""

import onnx.parser
from click.testing import CliRunner

from npucore.cli.main import main
from npucore.device import Device
from npucore.graph import Graph, Session, plugin_init


def parsed(text):
    return Graph.from_onnx(
        onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 17]>' + text)
    )


def dump_model(dump, text, *steps, mode="force_fp16", soc="Ascend910B1", options=None):
    """Run a step for each dict of inputs, and give their outputs."""
    settings = {"ge.exec.precision_mode": mode, **(options or {})}
    with Device(soc, dump=dump, check="off"), plugin_init(), Session(settings) as session:
        session.add_graph(0, parsed(text))
        return [session.run_graph(0, feeds) for feeds in steps]


def command(*arguments):
    return CliRunner().invoke(main, ["dump", *map(str, arguments)], catch_exceptions=False)
