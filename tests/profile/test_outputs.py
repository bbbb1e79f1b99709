"""The trace, the picture and the summary, from Python and from the command line."""

import re
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from kernel_kit import V200, V220, marked
from trace_kit import Trace

from npucore import asc
from npucore.backend import hookimpl
from npucore.cli.main import main
from npucore.device import Device
from npucore.plugins import registry
from npucore.profile import Profile
from npucore.profile._timeline import Arrow, Budget, Slice, Timeline, Track
from npucore.support.errors import UsageError

COUNT = 256
EXAMPLE = Path(__file__).parents[2] / "examples" / "add.py"


@asc.jit
def double(x: asc.GlobalAddress, y: asc.GlobalAddress):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * COUNT, COUNT)
    y_gm.set_global_buffer(y + asc.get_block_idx() * COUNT, COUNT)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, COUNT)
    asc.data_copy(tile, x_gm, COUNT)
    asc.set_flag(asc.HardEvent.MTE2_V, 0)
    asc.wait_flag(asc.HardEvent.MTE2_V, 0)
    asc.add(tile, tile, tile, COUNT)  # here
    asc.set_flag(asc.HardEvent.V_MTE3, 0)
    asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    asc.data_copy(y_gm, tile, COUNT)


def launch(blocks=1, soc=V220):
    with Device(soc):
        double[blocks](np.ones(blocks * COUNT, np.float32), np.zeros(blocks * COUNT, np.float32))


def holding(*timelines):
    profile = Profile()
    for timeline in timelines:
        profile._collector.add(timeline)
    return profile


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NPUCORE_SOC", raising=False)


def traced(profile):
    profile.write_trace("trace.json")
    return Trace("trace.json")


class TestTrace:
    def test_tracks_lines_and_arrows(self):
        with Profile() as profile:
            launch(12)
        trace = traced(profile)
        pipes = ("S", "MTE2", "V", "MTE3")
        assert trace.tracks[1:] == [(f"AIV_{core}", pipe) for core in range(12) for pipe in pipes]
        assert (trace.about["format"], trace.about["estimated"]) == (1, True)
        (add,) = trace.rows["AIV_10", "V"]
        assert (add["args"]["file"], {add["args"]["line"]}) == (__file__, marked(double))
        assert add["args"]["code"].startswith("asc.add(tile, tile, tile, COUNT)")
        assert sorted((tail["track"], head["track"]) for tail, head in trace.arrows()) == sorted(
            ((f"AIV_{core}", source), (f"AIV_{core}", target))
            for core in range(12)
            for source, target in (("MTE2", "V"), ("V", "MTE3"))
        )

    def test_launches_of_all_threads_and_socs_follow_one_another(self):
        launch()
        with Profile() as profile:
            launch()
            thread = threading.Thread(target=launch, args=(1, V200))
            thread.start()
            thread.join()
            launch()
        launch()
        trace = traced(profile)
        runs = trace.slices("launch")
        assert [run["args"]["soc"] for run in runs] == [V220, V200, V220]
        assert runs[-1]["span"][1] == pytest.approx(1000 * profile.microseconds, abs=2)
        starts = [add["span"][0] for add in trace.rows[f"{V220} AIV_0", "V"]]
        assert starts[1] - starts[0] == runs[2]["span"][0]

    def test_arrows_bind_across_gaps_and_to_slices_under_a_nanosecond(self):
        load, work = Track("AIV_0", "MTE2"), Track("AIV_0", "V")
        slices = [
            Slice(load, "first", 0, 1),
            Slice(load, "second", 2, 3),
            Slice(work, "brief", 4, 4.0004),
            Slice(work, "long", 4.0004, 5),
        ]
        arrows = [
            Arrow("a", load, 1.5, work, 3.5),
            Arrow("b", load, 3, work, 4.0004),
            Arrow("nothing follows", load, 3, work, 5),
        ]
        timeline = Timeline(name="k", soc="s", duration=5, slices=slices, arrows=arrows)
        joined = [(tail["name"], head["name"]) for tail, head in traced(holding(timeline)).arrows()]
        assert joined == [("first", "brief"), ("second", "long")]

    def test_the_limit_is_told_and_the_totals_go_on(self, monkeypatch):
        with Profile() as one:
            launch()
        each = len(traced(one).of("X"))
        monkeypatch.setattr("npucore.profile._collector.MAX_SLICES", each + 2)
        with pytest.warns(RuntimeWarning, match="cut short"), Profile() as profile:  # noqa: PT031
            for _ in range(4):
                launch()
        trace = traced(profile)
        assert (len(trace.of("X")), trace.about["dropped_slices"]) == (each + 2, 3 * each - 2)
        assert profile.microseconds == pytest.approx(4 * one.microseconds)


def test_a_soc_without_rates_runs_untimed_and_says_why():
    class NoRates:
        @hookimpl(wrapper=True)
        def npucore_rates(self):
            yield

    warned = pytest.warns(RuntimeWarning, match=f"nothing on {V220} is timed.*npucore_rates")
    with registry().registered(NoRates()), warned, Profile() as profile:
        launch()
    assert profile.microseconds == 0


def test_profiles_nest_but_one_is_not_entered_twice():
    with Profile() as outer:
        launch()
        with Profile() as inner:
            launch()
        with pytest.raises(UsageError, match="collecting already"), outer:
            pass
    assert outer.microseconds == 2 * inner.microseconds > 0


def test_the_summary_merges_launches_of_a_kernel():
    (line,) = marked(double)

    def run(duration, used):
        busy = {Track("AIV_0", "V"): 0.8, Track("AIV_1", "V"): 0.4, Track("AIV_0", "MTE2"): 0.5}
        return Timeline(
            name="k\x1b[2J",
            soc="s",
            duration=duration,
            slices=(),
            busy={track: share * duration for track, share in busy.items()},
            waits={((__file__, line), "V"): 3, ((__file__, 1), "S"): 1},
            budgets=[Budget(space="UB", capacity=4000, used=used)],
        )

    lines = [" ".join(x.split()) for x in holding(run(10, 3000), run(30, 8)).summary().split("\n")]
    assert r"kernel k\x1b[2J on s: 40.00 us in 2 launches of 10.00 us to 30.00 us" in lines
    assert "2 x AIV V 60% 80% ############" in lines
    assert "2 x AIV MTE2 25% 50% #####" in lines
    assert "Bottleneck: V of AIV (vector arithmetic), busy for 80% of the time." in lines
    longest = lines[lines.index("Wait Pipe Line Code") + 1]
    assert longest == f"6.00 us V {__file__}:{line} asc.add(tile, tile, tile, COUNT) # here"
    assert "UB: 3,000 of 4,000 bytes (75%)" in lines


def test_a_picture_keeps_names_as_text():
    # Laying out a formula would fail on this name.
    name = r"$\nothing{$"
    slices = [Slice(Track(f"AIV_{core}", "V"), name, 0, 1 + core) for core in range(20)]
    holding(Timeline(name=name, soc="s", duration=20, slices=slices)).plot("picture.SVG")
    assert ElementTree.parse("picture.SVG").getroot().tag.endswith("svg")
    drawn = Path("picture.SVG").read_text(encoding="utf-8")
    assert "AIV_19 V" in drawn
    assert "AIV_0 V" not in drawn


@pytest.mark.parametrize(("longer", "shared"), [(8, True), (80, False)])
def test_panels_share_their_colours_and_a_comparable_axis(longer, shared):
    def run(name, middle, end):
        track = Track("AIV_0", "V")
        slices = [Slice(track, "exp", 0, middle), Slice(track, "div", middle, end)]
        return Timeline(name=name, soc="s", duration=end, slices=slices)

    idle = Timeline(name="idle", soc="s", duration=0, slices=())
    with patch("matplotlib.figure.Figure.savefig", autospec=True) as save:
        holding(run("a", 1, longer), idle, run("b", 3, 4)).plot("picture.png")
    *panels, _ = save.call_args.args[0].subfigs
    first, second = (
        {text.get_text(): key.get_fc() for text, key in zip(x.texts, x.get_patches(), strict=True)}
        for panel in panels
        for x in panel.legends
    )
    assert (first, set(first)) == (second, {"exp", "div"})
    assert (panels[0].axes[0].get_xlim() == panels[1].axes[0].get_xlim()) is shared


def test_a_failed_launch_is_not_passed_off_as_a_fast_one():
    @asc.jit
    def hang(x: asc.GlobalAddress):
        asc.duplicate(asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, COUNT), 1.0, COUNT)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)

    with Profile() as profile:
        launch()
        with Device(V220), pytest.raises(Exception, match="deadlock"):
            hang[1](np.ones(COUNT, np.float32))
    assert re.findall(r"kernel (\w+) .*\n  It failed", profile.summary()) == ["hang"]
    assert [run["args"].get("failed") for run in traced(profile).slices("launch")] == [None, True]
    profile.plot("picture.svg")
    assert Path("picture.svg").read_text(encoding="utf-8").count("until it failed") == 1


def npucore_run(ending, *options):
    script = f"import os, runpy\nrunpy.run_path({__file__!r})['launch']()\n{ending}\n"
    Path("script.py").write_text(script, encoding="utf-8")
    helpers = str(Path(__file__).parents[1] / "support")
    start = f"import sys; sys.path.append({helpers!r}); from npucore.cli.main import main; main()"
    command = [sys.executable, "-c", start, "run", *options, "script.py"]
    return subprocess.run(command, capture_output=True, text=True, timeout=80, check=False)


class TestCommand:
    def test_a_script_that_raises_still_gets_its_outputs(self):
        ending = "os.mkdir('away'); os.chdir('away'); raise ValueError"
        done = npucore_run(ending, "--trace", "t.json", "--profile")
        assert (done.returncode, done.stdout) == (1, "")
        assert f"kernel double on {V220}" in done.stderr
        trace = Trace("t.json")
        assert (len(trace.slices("launch")), trace.about["finished"]) == (1, True)

    def test_a_killed_run_leaves_no_older_trace(self):
        assert npucore_run("", "--trace", "t.json").returncode == 0
        assert npucore_run("os._exit(9)", "--trace", "t.json").returncode == 9
        assert Trace("t.json").about["finished"] is False

    def test_nothing_loads_unless_asked(self):
        ending = "import sys; print(*sorted(m for m in sys.modules if '.profile' in m))"
        Path("script.py").write_text(
            f"import runpy\nrunpy.run_path({str(EXAMPLE)!r}, run_name='__main__')\n{ending}"
        )
        command = [sys.executable, "-m", "npucore", "run", "script.py"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=80, check=True)
        assert (
            done.stdout.splitlines()[-1]
            == "npucore.profile npucore.profile._active npucore.profile.plugin"
        )

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            (["--trace", "script.py"], "would overwrite the input"),
            (["--trace", "none/t.json"], "there is no folder"),
            (["--trace", ""], "needs a file name"),
            (["--trace", "a.svg", "--plot", "./a.svg"], "--trace and --plot name the same"),
            (["--trace", "a.json", "--report", "a.json"], "--report and --trace name the same"),
            (["--plot", "a.gif"], "must end in .png"),
            (["--plot", "a.png"], "-m pip install matplotlib"),
        ],
    )
    def test_refusals_come_before_the_script(self, options, cause, monkeypatch):
        monkeypatch.setattr(
            "npucore.diagnostics.pictures.find_spec", lambda _: "pip" not in cause or None
        )
        Path("script.py").write_text("open('ran', 'w')")
        done = CliRunner().invoke(main, ["run", *options, "script.py"])
        assert done.exit_code == 2
        assert cause in done.stderr
        assert [path.name for path in Path().iterdir()] == ["script.py"]
