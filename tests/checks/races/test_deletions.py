"""Takes each flag pair, barrier and enque/deque pair out of each example in turn."""

import ast
import runpy
from collections import Counter, defaultdict, deque
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from kernel_kit import findings_of, lines, noise
from race_oracle import RaceOracle

from npucore.plugins import registry

EXAMPLES = Path(__file__).parents[3] / "examples"
FLAGS = ("set_flag", "wait_flag", "cross_core_set_flag", "cross_core_wait_flag")
BARRIERS = ("pipe_barrier", "sync_all")


def floats(*sizes):
    return [noise(size, np.float32, seed=n) for n, size in enumerate(sizes)]


def halves(*sizes):
    return [noise(size, np.float16, -1, 1, seed=n) for n, size in enumerate(sizes)]


def launch_matmul_relu(e):
    tiling, workspace = e.make_tiling(256, 256, 32), np.zeros(e.WORKSPACE_BYTES, np.uint8)
    arrays = *halves(256 * 32, 32 * 256), *floats(256, 256 * 256)
    e.matmul_relu[tiling.used_core_num // 2](*arrays, tiling, workspace)


def launch_top_k(e):
    columns, indices = np.arange(e.LENGTH, dtype=np.uint32), np.zeros(6 * e.K, np.uint32)
    scores, values = floats(6 * e.LENGTH, 6 * e.K)
    e.top_k[2](scores, columns, values, indices, 6)


# Small, but with enough turns of each loop to reuse its buffers.
LAUNCHES = {
    "add": lambda e: e.add[2](*floats(*[6 * e.TILE] * 3), 3 * e.TILE),
    "convolution": lambda e: e.convolve[1](
        *halves(e.PIXELS * e.CHANNELS, e.DEPTH * e.FILTERS), *floats(e.PIXELS * e.FILTERS)
    ),
    "cross_core_sum": lambda e: e.column_sum[3](
        *floats(9 * e.COLUMNS, 3 * e.COLUMNS, e.COLUMNS), 9
    ),
    "custom_op": lambda e: e.launch(*floats((2, e.WIDTH), (2, e.WIDTH)), scale=0.5),
    "double_buffer": lambda e: e.double_buffered[1](*floats(*[e.TILES * e.TILE] * 2)),
    "flash_attention": lambda e: e.run(*halves(*[(1, 2 * e.SIZE, e.SIZE)] * 3), blocks=1),
    "layer_norm": lambda e: e.layer_norm(*floats((12, 64), 64, 64)),
    "manual_sync": lambda e: e.squared_offsets[2](*floats(8 * e.WIDTH, 8 * e.WIDTH), 4),
    "matmul_relu": launch_matmul_relu,
    "racy_softmax": lambda e: e.softmax[2](*floats(2 * e.WIDTH, 2 * e.WIDTH), True),
    "tiled_matmul": lambda e: e.matmul[1](
        *halves(192 * 192, 192 * 128), *floats(192 * 128), 192, 128, 192
    ),
    "top_k": launch_top_k,
}


class Deletion(ast.NodeTransformer):
    """Rewrites an example without `victim`, and collects all that could be one in `seen`.

    Helpers such as `load(queue, ...)` serve several queues, so enque and deque calls are routed
    here. The victim's tensors then reach their consumer without passing through the queue.
    """

    def __init__(self, victim):
        self.victim, self.seen = victim, {}
        self.passing = defaultdict(deque)

    def is_victim(self, name):
        self.seen[name] = None
        return name == self.victim

    def visit_Expr(self, node):
        call = node.value
        name = getattr(getattr(call, "func", None), "attr", None)
        if name in FLAGS and self.is_victim(f"flags {ast.unparse(call.args[0])}"):
            return ast.Pass()
        if name in BARRIERS and self.is_victim(f"{name} on line {node.lineno}"):
            return ast.Pass()
        return self.generic_visit(node)

    def visit_Call(self, node):
        self.generic_visit(node)
        name = getattr(node.func, "attr", None)
        if name not in ("enque", "deque"):
            return node
        arguments = [node.func.value, ast.Constant(node.lineno), *node.args]
        return ast.Call(ast.Name(f"routed_{name}"), arguments, node.keywords)

    def enque(self, queue, line, tensor):
        deleted = self.is_victim(f"enque on line {line}, {tensor.region.owner.name}")
        self.passing[queue].append(tensor if deleted else None)
        if not deleted:
            queue.enque(tensor)

    def deque(self, queue, _line, dtype):
        tensor = self.passing[queue].popleft()
        return queue.deque(dtype) if tensor is None else tensor


def load(example, deletion, path):
    """A function that launches the example without the deletion's victim."""
    source = (EXAMPLES / f"{example}.py").read_text(encoding="utf-8")
    source = source.replace("import asc\n", "from npucore import asc\n")
    tree = deletion.visit(ast.parse(source.replace("from asc.", "from npucore.asc.")))
    path.write_text(ast.unparse(tree), encoding="utf-8")
    routes = {"routed_enque": deletion.enque, "routed_deque": deletion.deque}
    return partial(LAUNCHES[example], SimpleNamespace(**runpy.run_path(str(path), routes)))


def run(example, deletion, path):
    """The findings, and the oracle's pairs of lines with their kinds."""
    launch, oracle = load(example, deletion, path), RaceOracle()
    with registry().registered(oracle):
        findings = findings_of(launch)
    return findings, {
        ("race" if a.core == b.core else "cross-core-race", frozenset({a.line, b.line}))
        for a, b in oracle.graph.unordered()
    }


def test_every_example_is_covered():
    assert set(LAUNCHES) == {path.stem for path in EXAMPLES.glob("*.py") if has_kernel(path)}


def has_kernel(path):
    return "@asc.jit" in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("example", LAUNCHES)
def test_a_deletion_is_found_exactly_when_the_oracle_calls_it_unsafe(example, tmp_path):
    intact = Deletion(None)
    findings, expected = run(example, intact, tmp_path / "intact.py")
    assert ([f for f in findings if f.severity == "error"], expected) == ([], set())

    verdicts = {}
    for number, victim in enumerate(intact.seen):
        findings, expected = run(example, Deletion(victim), tmp_path / f"without_{number}.py")
        found = {(f.kind, frozenset(lines(f))) for f in findings if f.kind.endswith("race")}
        assert found <= expected, victim
        assert {kind for kind, _ in found} == {kind for kind, _ in expected}, victim
        assert any(f.severity == "error" for f in findings) == bool(expected), victim
        verdicts[victim] = "unsafe" if expected else "safe"
    tally = Counter(verdicts.values())
    print(example, dict(tally), [victim for victim in verdicts if verdicts[victim] == "safe"])
    assert tally["unsafe"]
    if example == "manual_sync":
        assert not tally["safe"], "its docstring says that each one is needed"
