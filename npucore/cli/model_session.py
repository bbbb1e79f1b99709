"""One run of a model through a `Session`, whose listeners therefore see it."""

from collections.abc import Mapping
from typing import Any

from npucore.device import current_device
from npucore.graph import Graph, Precision, Session, _options, plugin_init
from npucore.journal import Journal
from npucore.scopes import configure


def run_once(
    graph: Graph, feeds: Mapping[str, Any], precision: Precision, journal: Journal
) -> dict[str, Any]:
    """The outputs. `journal` gets the findings, even if a dump fails after them."""
    device = current_device()
    with configure(device.soc, device.options, journal), plugin_init() as runtime:
        runtime.saturation_mode = device.saturation_mode
        with Session(_session_options(precision)) as session:
            session.add_graph(0, graph)
            return dict(session.run_graph(0, feeds))


def _session_options(precision: Precision) -> dict[str, object]:
    return {
        _options.RUN_MODE: 0,
        _options.MODE_V1: precision.mode,
        _options.KEEP_DTYPE: precision.keep,
        _options.MIX_LIST: precision.mix_list or None,
        _options.ALLOW_HF32: precision.hf32 and "".join(str(int(on)) for on in precision.hf32),
    }
