import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graph.session_kit import FP16, Recorder, counter, floats, held, session_on, square

from npucore import asc
from npucore.contract.graph import CustomOp
from npucore.device import Device, FindingWarning, current_device
from npucore.graph import (
    Format,
    GraphBuilder,
    GraphWarning,
    Session,
    get_error_message,
    get_format_name,
    get_warning_message,
    plugin_init,
)
from npucore.support.errors import NpuError, UsageError

FAILED, PARAM_INVALID, NOT_INITIALIZED, NOT_EXIST = 0xFFFFFFFF, 1343225857, 1343229963, 1343242242
ONE = [floats(1)]
overflows = pytest.mark.filterwarnings("ignore::npucore.device.FindingWarning")


@pytest.fixture
def session():
    with session_on() as fresh:
        fresh.add_graph(1, counter())
        yield fresh


def status_of(call, *arguments):
    with pytest.raises(NpuError) as raised:
        call(*arguments)
    return raised.value.status


def test_the_runtimes_life(device):
    assert status_of(Session) == NOT_INITIALIZED
    with plugin_init(FP16) as runtime:
        with plugin_init(FP16) as again:
            assert again is runtime
        with pytest.warns(GraphWarning, match="keeps its first options"):
            plugin_init({"ge.graphRunMode": 0})
        session = Session()
        runtime.close()
        assert status_of(session.add_graph, 1, square()) == FAILED
        with pytest.warns(GraphWarning, match="finalize it"):
            assert plugin_init() is runtime
        assert status_of(Session) == NOT_INITIALIZED
    with plugin_init() as second:
        runtime.finalize()
        assert plugin_init() is second is not runtime


def test_finalize_drains_the_queue(session):
    futures = [session.run_graph_async(1, ONE) for _ in range(5)]
    plugin_init().finalize()
    assert [future.result(0)["y"][0] for future in futures] == [1, 2, 3, 4, 5]


def test_close_cancels_the_queue(session):
    statuses = []
    with held(session, 1) as gate:
        future = session.run_graph_async(1, ONE, lambda s, _: (statuses.append(s), gate.set()))
        plugin_init().close()
    assert future.cancelled()
    assert statuses == [FAILED]


def test_ids(session):
    with pytest.warns(GraphWarning, match="graph 1 exists already"):
        session.add_graph(1, square())
    assert session.run_graph(1, [floats(3)])["y"] == 3
    session.add_graph(2, graph := square())
    assert status_of(session.add_graph, 3, graph) == FAILED
    session.remove_graph(2)
    session.add_graph(3, graph)
    assert status_of(session.remove_graph, 2) == status_of(session.run_graph, 2, ONE) == FAILED
    assert {status_of(session.add_graph, bad, graph) for bad in (-1, 2**32, "1")} == {PARAM_INVALID}
    heard = []
    assert status_of(session.run_graph_async, 2, ONE, lambda *a: heard.append(a)) == NOT_EXIST
    assert heard == [(NOT_EXIST, {})]


def test_a_failed_run_leaves_the_session_and_its_variables(session, caplog):
    heard = []
    bad = session.run_graph_async(1, {"z": 1}, lambda *a: heard.append((*a, get_error_message())))
    good = session.run_graph_async(1, ONE, lambda *_: 1 / 0)
    assert good.result()["y"] == 1
    assert "no input 'z'" in str(bad.exception())
    assert heard == [(100000, {}, str(bad.exception()))]
    assert "ZeroDivisionError" in caplog.text


def test_runs_from_many_threads_keep_their_order_and_lose_no_step(session):
    heard = []

    def submit(_):
        futures = [
            session.run_graph_async(1, ONE, lambda _, out: heard.append(out["y"][0]))
            for _ in range(25)
        ]
        return [session.run_graph(1, ONE)["y"][0], *(f.result(0)["y"][0] for f in futures[::-1])]

    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(submit, range(8)))
    assert all(each == sorted(each, reverse=True) for each in seen)
    assert sorted(total for each in seen for total in each) == list(range(1, 209))
    assert heard == sorted(heard)


def test_queued_runs_have_their_own_inputs_and_outlive_their_graph(session):
    x = floats(5)
    with held(session, 1):
        future = session.run_graph_async(1, [x])
        x[0] = 7
        session.remove_graph(1)
    assert future.result()["y"] == 5


def test_a_callback_may_use_the_session(session):
    seen = []

    def callback(*_):
        seen.append(session.run_graph(1, ONE)["y"][0])
        session.close()
        seen.append("closed")

    session.run_graph_async(1, ONE, callback).result(30)
    assert seen == [2, "closed"]


def test_variables_are_shared_within_a_session_only(session):
    session.add_graph(2, counter(start=[100]))
    session.run_graph(1, ONE)["y"][0] = 50
    session.remove_graph(1)
    assert session.run_graph(2, ONE)["y"] == session.variables["total"] == 2
    with Session() as other:
        other.add_graph(1, counter())
        assert other.run_graph(1, ONE)["y"] == 1
    session.add_graph(3, counter(start=[0, 0]))
    assert status_of(session.run_graph, 3, ONE) == PARAM_INVALID


def test_a_variable_changes_its_dtype_once_and_stales_other_graphs(session):
    assert [session.is_graph_need_rebuild(each) for each in (1, 9)] == [True, True]
    session.run_graph(1, ONE)
    assert not session.is_graph_need_rebuild(1)
    session.add_graph(2, counter(np.float16))
    assert session.run_graph(2, [np.ones(1, np.float16)])["y"] == 2
    assert [session.is_graph_need_rebuild(each) for each in (1, 2)] == [True, False]
    assert session.run_graph_async(1, ONE).exception().status == PARAM_INVALID
    assert status_of(session.run_graph, 1, ONE) == FAILED
    session.remove_graph(1)
    session.add_graph(1, counter())
    assert session.run_graph(1, ONE)["y"] == 3
    assert session.variables["total"].dtype == np.float16
    assert not session.is_graph_need_rebuild(2)


@overflows
def test_a_session_keeps_the_saturation_mode_that_it_began_with(device):
    with plugin_init(FP16) as runtime:
        before = Session()
        runtime.saturation_mode = 0
        after = Session()
        assert current_device().saturation_mode == 0
        for each in (before, after):
            each.add_graph(1, square())
        assert before.run_graph(1, [floats(300)])["y"] == np.inf
        assert after.run_graph(1, [floats(300)])["y"] == np.float16(65.504)
        assert status_of(setattr, runtime, "saturation_mode", 2) == 107000


def test_queued_custom_ops_run_on_the_sessions_device(device):
    seen = []

    def note(x, y):
        y[:] = x
        seen.append((current_device().soc.name, current_device().memory))

    op, builder = CustomOp(type="Note", run=note), GraphBuilder()
    builder.output("y", builder.custom(op, builder.input("x", np.float32, [1])))
    with plugin_init():
        with Device("Ascend310P3") as other:
            session = Session(custom_ops=[op])
        session.add_graph(1, builder.build())
        session.run_graph_async(1, ONE).result()
    assert seen == [("Ascend310P3", other.memory)]


def test_overflows_reach_the_journal_merged_by_node():
    with session_on(options=FP16) as session:
        session.add_graph(1, square())
        session.run_graph(1, [floats(255)])
        assert current_device().findings == []
        with pytest.warns(FindingWarning, match="mul"):
            session.run_graph(1, [floats(300)])
        session.run_graph_async(1, [floats(400)]).result()
        found = [(f.kind, f.severity, f.node, f.count) for f in current_device().findings]
    assert found == [("overflow", "error", "mul", 2)]


@pytest.mark.parametrize(
    ("options", "silenced"), [({"check": "off"}, 0), ({"ignore": "overflow"}, 1)]
)
def test_overflows_can_be_set_aside(options, silenced):
    with Device("Ascend910B1", **options) as device, plugin_init(FP16), Session() as session:
        session.add_graph(1, square())
        session.run_graph(1, [floats(300)])
    assert (device.findings, len(device.silenced)) == ([], silenced)


def test_messages_belong_to_a_thread_and_clear_when_read(session):
    get_error_message(), get_warning_message()
    status_of(session.remove_graph, 5)
    with pytest.warns(GraphWarning) as caught:
        Session({"ge.exec.precison_mode": "force_fp16"})
    assert caught[0].filename == __file__
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_error_message).result() == ""
    assert get_error_message() == "the session has no graph 5"
    assert get_warning_message().endswith("did you mean ge.exec.precision_mode?")
    assert get_error_message() == get_warning_message() == ""


def test_a_listener_hears_each_event_and_can_trace_a_step():
    sums = []
    listener = Recorder(lambda run: sums.extend(each.outputs[0][0] for each in run.trace(["add"])))
    with session_on(listener=listener) as session:
        session.add_graph(4, counter())
        session.run_graph(4, [floats(2)])
        with held(session, 4):
            session.run_graph_async(4, [floats(3)])
            session.remove_graph(4)
    steps = [("ran", 0), ("ran", 1), ("ran", 2)]
    assert listener.events == [("added", 4), ("built", 4), *steps, ("removed", 4), ("closed",)]
    assert sums == [2, 2, 5]


def test_a_listeners_error_fails_the_step():
    def refuse(run):
        raise UsageError("disk full")

    with session_on(listener=Recorder(refuse)) as session:
        session.add_graph(1, counter())
        with pytest.raises(UsageError, match="disk full"):
            session.run_graph(1, ONE)
        assert session.variables["total"] == 0


def test_a_finished_future_does_not_keep_its_graph(session):
    session.add_graph(2, graph := square())
    watched, future = weakref.ref(graph), session.run_graph_async(2, ONE)
    session.remove_graph(2)
    session.run_graph(1, ONE)
    session.close()
    del graph
    gc.collect()
    assert future.done()
    assert watched() is None


@pytest.mark.slow
def test_a_thousand_cycles_leave_objects_and_threads_flat(session):
    def cycle(count):
        for graph_id in range(2, count):
            session.add_graph(graph_id, counter())
            session.run_graph_async(graph_id, ONE).result()
            session.remove_graph(graph_id)
        gc.collect()
        return len(gc.get_objects()), threading.active_count()

    (objects, threads), (objects_after, threads_after) = cycle(50), cycle(1002)
    assert objects_after - objects < 200
    assert threads_after == threads


def test_format_names():
    assert [each.value for each in Format] == list(range(45))
    names = [get_format_name(number) for number in (0, 3, 15, 25, 29, 44)]
    assert (
        " ".join(names)
        == "NCHW NC1HWC0 DECONV_SP_STRIDE8_TRANS C1HWNCoC0 FRACTAL_NZ FRACTAL_ZN_RNN"
    )
    assert [n for n in range(-1, 45) if get_format_name(n) == "UNKNOWN"] == [-1, 28, 40, 41, 42]


@overflows
@pytest.mark.parametrize(("mode", "expected"), [(0, 65504), (1, np.inf)])
def test_kernels_obey_the_runtimes_saturation_mode(device, mode, expected):
    @asc.jit
    def double(x: asc.GlobalAddress):
        in_gm = asc.GlobalTensor()
        in_gm.set_global_buffer(x, 16)
        in_ub = asc.LocalTensor(asc.float16, asc.TPosition.VECCALC, 0, 16)
        asc.data_copy(in_ub, in_gm, 16)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.add(in_ub, in_ub, in_ub, 16)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(in_gm, in_ub, 16)

    x = np.full(16, 60000, np.float16)
    with plugin_init() as runtime:
        runtime.saturation_mode = mode
        double[1](x)
    assert (x == expected).all()
