"""`npucore backends verify` passes our backends, and says what broken ones got wrong."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from npucore.backend import (
    CoreObserver,
    CoreView,
    CustomOp,
    Flow,
    GraphPass,
    Kind,
    Observer,
    Op,
    Pipe,
    Pointer,
    SessionListener,
    TableBackend,
    dense_operands,
    hookimpl,
)
from npucore.cli.main import main
from npucore.plugins import registry
from npucore.testing.conformance import suite, verify

HARDWARE, GRAPH, SOCS = "hardware.toml", "graph.toml", "socs.toml"
VECTOR, RATES = "instructions/vector.toml", "rates.toml"


def failures(backend):
    with registry().registered(backend):
        results = verify("trial")
    return {each.check: "\n".join(each.notes) for each in results if each.outcome == "failed"}


@pytest.fixture
def notes_of(monkeypatch):
    """What one check says against a backend. To save time, only it and those it needs are run."""

    def run(check, backend):
        wanted = {check}
        for each in reversed(suite._CHECKS):
            wanted.update(each.needs if each.title in wanted else ())
        checks = [each for each in suite._CHECKS if each.title in wanted]
        monkeypatch.setattr(suite, "_CHECKS", checks)
        found = failures(backend)
        assert check in found, found
        return found[check]

    return run


def answering(name, answer):
    """A table backend that answers one hook in its own way."""
    return type("Trial", (TableBackend,), {f"npucore_{name}": hookimpl(answer)})


@pytest.mark.parametrize("name", ["v100", "v200", "v220"])
def test_our_backends_pass_in_every_family(name, tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(main, ["backends", "verify", name, "--json"])
    assert (done.exit_code, done.stderr) == (0, ""), done.stdout
    passed = {each["family"] for each in json.loads(done.stdout) if each["outcome"] == "passed"}
    assert passed == {"platform", "kernel launch", "memory", "dump", "graph session"}
    outcomes = {each["check"]: each["outcome"] for each in json.loads(done.stdout)}
    assert outcomes["a cube kernel"] == "passed"
    assert list(tmp_path.iterdir()) == []
    assert [each for each in recwarn if "finding" in each.category.__name__.lower()] == []


def test_a_failure_is_told_once_with_status_3(edited):
    with registry().registered(edited((HARDWARE, "V_MTE2 MTE2_V", "MTE2_V"))):
        done = CliRunner().invoke(main, ["backends", "verify", "trial"])
    assert done.exit_code == 3
    assert "memory: memory map\n  Trial1: a queue at VECIN needs the events" in done.stdout
    assert "skipped: fix 'memory map' first" in done.stdout
    assert " 1 failed" in done.stdout


def test_json_may_come_before_verify(edited):
    with registry().registered(edited((HARDWARE, "= 64", "= 48"), models=False)):
        done = CliRunner().invoke(main, ["backends", "--json", "verify", "trial"])
    failed = [each["check"] for each in json.loads(done.stdout) if each["outcome"] == "failed"]
    assert failed == ["core rules"]


def test_an_unknown_backend_is_a_wrong_call():
    done = CliRunner().invoke(main, ["backends", "verify", "v22"])
    assert (done.exit_code, "did you mean v220?" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("file", "old", "new", "check", "message"),
    [
        (SOCS, '"3002"', '"2002"', "identity", "NPU_ARCH is 2002, but the backend's npu_arch"),
        (SOCS, "AIC-M-300", "AIC-M-301", "identity", "not among the backend's aic_versions"),
        (SOCS, "L1_SIZE", "L1SIZE", "device queries", "did you mean L1_SIZE?"),
        (SOCS, '"1048576"', '"1M"', "device queries", "L1_SIZE must be a whole number"),
        (RATES, '"UB>GM"', '"UB>L1"', "rates", "a rate for UB>L1, but no such path"),
        (RATES, "l2_rate = 256", "l2_rate = 0", "rates", "rates.toml: l2_rate"),
        (HARDWARE, "= 64", "= 48", "core rules", "cache_line is 48"),
        (HARDWARE, 'MTE3 FIX"', 'MTE3"', "core rules", "orders M_FIX, but has no pipe FIX"),
        (HARDWARE, "M_MTE1 = 3", "M_MTE1 = 9", "core rules", "presets 9 of M_MTE1"),
        (HARDWARE, "AIV_ONLY ", "", "core plans", "no cores for AIV_ONLY"),
        (HARDWARE, "= 32", "= 24", "memory map", "alignment of UB is 24"),
        (HARDWARE, '"AICORE_UB_SIZE"', '"L1_SIZE"', "memory map", "AICORE_UB_SIZE says 253952"),
        (HARDWARE, 'V_MTE3 = "VECOUT"', "", "memory map", "a queue at VECOUT has no event"),
        (HARDWARE, '"GM>UB"', '"GM>UB GM>L1"', "memory map", "the memories of GM>L1"),
        (HARDWARE, "alignment = 32, ", "", "bounds and alignment", "finding misaligned"),
        (HARDWARE, 'MTE2 = "GM>UB"', 'MTE1 = "GM>UB"', "a vector kernel", "finding race"),
        (VECTOR, "\nrelu =", "\nrellu =", "instruction set", "did you mean relu?"),
        (VECTOR, 'div = "float16', 'div = "half', "instruction set", "did you mean float16?"),
        (VECTOR, 'div = "float16', 'div = "flaot16', "instruction set", "'flaot16'"),
        (VECTOR, "\ndiv =", "\nget_arch_version =", "instruction set", "no arch_version"),
        (VECTOR, "\ndiv =", "\ncross_core_set_flag =", "FFTS rules", "no FFTS rules"),
        (VECTOR, "\nadd =", "\n# add =", "a vector kernel", "add and data_copy share none"),
        (GRAPH, '"force_fp16 ', '"', "graph rules", "force_fp16 is a default, but"),
        (GRAPH, "force_fp32", "allow_fp32_to_bf16", "graph rules", "lack bfloat16"),
        (GRAPH, "cube = true", 'inputs = "FSR_NCHW"', "graph rules", "cannot store"),
        (GRAPH, "\ndtypes", '\nwhite_list = "Add"\nblack_list = "Add"\ndtypes', "graph rules",
            "Add is on both"),
    ],
)  # fmt: skip
def test_a_wrong_table(edited, notes_of, file, old, new, check, message):
    assert message in notes_of(check, edited((file, old, new)))


@pytest.mark.parametrize(
    ("old", "new", "check", "message"),
    [
        ("flag_shift = 8", "flag_shift = 5", "FFTS rules", "fields of a message overlap"),
        ("flags = 16", "flags = 14", "FFTS rules", "uses flag 14, but there are 14"),
        ("{ flag = 13 }", "{ flag = 10 }", "kernel modes", "finding deadlock"),
        ("sub_block = 1,", "sub_block = 0,", "core plans", "both called AIV_0"),
        ("sub_block = 1,", "sub_block = 2,", "core plans", "sub_block 2 with task_ratio 2"),
        ('M_FIX = "CO1"', 'M_MTE2 = "CO1"', "a cube kernel", "finding race"),
        ("L1>L0B ", "", "a cube kernel", "L0B"),
    ],
)
def test_a_wrong_table_of_split_cores(edited, notes_of, old, new, check, message):
    assert message in notes_of(check, edited((HARDWARE, old, new), base="v220"))


def test_a_cube_that_is_only_claimed(edited, notes_of):
    claim = (VECTOR, "\ndiv =", '\nmmad = "float16*float16>float32"\ndiv =')
    assert "gets the finding unsupported" in notes_of("a cube kernel", edited(claim))


def crash(*_):
    raise RuntimeError("oops")


class Crashing(CoreObserver):
    after = crash


class Watching(Observer):
    def __init__(self, watcher):
        self.watch = watcher


def cries_wolf(core):
    core.report(Kind.LEAK, "imagined")


class Deaf(SessionListener):
    graph_ran = crash


def subtracts(core, dst, src0, src1, count):
    reads = (src0.dense(count), src1.dense(count))
    core.issue("max", Pipe.V, Flow.LANES, np.subtract, reads, (dst.dense(count),))


def never_clamps(core, dst, src0, src1, count):
    reads = (src0.dense(count), src1.dense(count))
    core.issue("add", Pipe.V, Flow.LANES, np.add, reads, (dst.dense(count),))


def retype(old, new):
    def run(model):
        for node in model.graph.node:
            if node.op_type == old:
                node.op_type = new

    return [GraphPass(name="retype", run=run)]


def rules_with(**changes):
    return lambda self, soc: replace(TableBackend.npucore_core_rules(self, soc), **changes)


@pytest.mark.parametrize(
    ("hook", "answer", "check", "message"),
    [
        ("rates", lambda self: {"clock_mhz": 1}, "rates", "must be of type Rates"),
        ("core_rules", lambda self: None, "core rules", "npucore_core_rules gives no answer"),
        ("core_rules", rules_with(event_ids="8"), "core rules", "event_ids must be of type int"),
        ("core_rules", rules_with(saturation={}), "core rules", "no saturation mode"),
        ("plan_cores", lambda self: crash(), "core plans", "RuntimeError('oops') at "),
        ("instruction_set", lambda self: {"add": "float16"}, "instruction set",
            "[add] must be of type frozenset, not 'float16'"),
        ("ops", lambda self: [crash], "instruction set", "[0] must be of type Op"),
        ("ops", lambda self: [Op("a-b", crash)], "instruction set", "cannot reach"),
        ("ops", lambda self: [Op("a", crash)] * 2, "instruction set", "2 instructions are called"),
        ("ops", lambda self: [Op("max", subtracts)], "arithmetic", "max in float16 gives"),
        ("ops", lambda self: [Op("add", never_clamps)], "arithmetic", "gives inf at element 0"),
        ("observer", lambda self: Watching(lambda _: Crashing()), "a vector kernel", __file__),
        ("observer", lambda self: Watching(cries_wolf), "a vector kernel", "leak: imagined"),
        ("memory_map", lambda self: None, "memory map", "gives no answer"),
        ("allocated", lambda self: crash(), "allocations", "oops"),
        ("host_wrote", lambda self, region: region.no, "allocations", "AttributeError"),
        ("dump_sink", lambda self: crash, "a launch's dump", "a dump sink failed"),
        ("dump_sink", lambda self: "upload", "a launch's dump", "must be of type Callable"),
        ("exception_callback", lambda self: lambda _: 1, "a fault's dump", "it must return None"),
        ("graph_passes", lambda self: retype("Sub", "Add"), "graph passes", "pass retype"),
        ("graph_passes", lambda self: retype("Abs", "Absolute"), "graph passes", "is not valid"),
        ("graph_passes", lambda self: [GraphPass(name="a", run=crash)], "graph passes", "oops"),
        ("custom_ops", lambda self: [CustomOp(type="A", run=crash)] * 2, "graph rules", "2 custom"),
        ("custom_ops", lambda self: [CustomOp(type="Abs", run=lambda x, y: y.fill(0))],
            "a graph in each mode", "gives 0.0 at element"),
        ("session_listener", lambda self: Deaf(), "a graph in each mode", "oops"),
    ],
)  # fmt: skip
def test_a_wrong_hook(edited, notes_of, hook, answer, check, message):
    assert message in notes_of(check, edited(cls=answering(hook, answer)))


def writes_unseen(core: CoreView, dst: Pointer, src: Pointer, count: int):
    out, source = dense_operands(core, "own", count, dst, src)
    out.store(source.load() + 1)


def reads_unseen(core: CoreView, dst: Pointer, src: Pointer, count: int):
    out, source = dense_operands(core, "own", count, dst, src)
    core.issue("own", Pipe.V, Flow.LANES, lambda to: np.copyto(to, source.load()), (), (out,))


def on_another_pipe(core: CoreView, dst: Pointer, src: Pointer, count: int):
    out, source = dense_operands(core, "own", count, dst, src)
    core.issue("own", Pipe.MTE2, Flow.LANES, np.negative, (source,), (out,))


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (writes_unseen, "own changes bytes that are not among its writes"),
        (reads_unseen, "own uses bytes that are not among its reads"),
        (on_another_pipe, "own is declared for pipe V, but issues on MTE2"),
    ],
)
def test_an_instruction_that_hides_what_it_does(edited, run, message):
    cls = answering("ops", lambda self: [Op("own", run, Pipe.V)])
    found = failures(edited((VECTOR, "# abs_diff =", "own ="), cls=cls, models=False))
    assert found == {"own instructions": found["own instructions"]}
    assert message in found["own instructions"]


def test_a_sink_may_remove_its_files(edited):
    cls = answering("dump_sink", lambda self: lambda written: written.path.unlink())
    assert failures(edited(cls=cls)) == {}
