"""What makes the runs of one step agree: the same noise, and each custom op called once."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper

from npucore.graph._engine.operators import RANDOM, standard_type
from npucore.graph._structure import inner_nodes
from npucore.support.onnx_walks import all_nodes

# Most operators take their seed as a float32, which holds whole numbers up to this.
_SEEDS = 1 << 24


@dataclass(frozen=True, kw_only=True)
class Replay:
    """Runs with equal `seed`, `step` and `graph_id` draw the same noise.

    If there are `custom_results`, the first run keeps each custom op's there for the others.
    """

    seed: int = 0
    step: int = 0
    graph_id: int = 0
    custom_results: dict[str, list[Any]] | None = None

    def seed_nodes(self, graph: GraphProto) -> None:
        """Give each random node its seed. One that the model gives holds for the first step."""
        for node in filter(_is_random, all_nodes(graph)):
            own = next((each for each in node.attribute if each.name == "seed"), None)
            if own is None:
                entropy = [zlib.crc32(node.name.encode()), self.graph_id, self.step, self.seed]
            elif self.step:
                entropy = [zlib.crc32(own.SerializeToString()), self.step]
                node.attribute.remove(own)
            else:
                continue
            seed = int(np.random.SeedSequence(entropy).generate_state(1)[0]) % _SEEDS
            typed = seed if node.op_type == "Dropout" else float(seed)
            node.attribute.append(helper.make_attribute("seed", typed))


def draws_noise(node: NodeProto) -> bool:
    """Whether the node is random, or holds one that is."""
    return _is_random(node) or any(map(_is_random, inner_nodes(node)))


def _is_random(node: NodeProto) -> bool:
    # Without its third input, `training_mode`, a Dropout only copies.
    return standard_type(node) in RANDOM and (node.op_type != "Dropout" or any(node.input[2:]))
