import json

LEAKY = """
    import multiprocessing
    import asc

    @asc.jit
    def kernel():
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
        pipe.init_buffer(queue, 1, 256)
        queue.alloc_tensor(asc.float32)

    def work():
        kernel[1]()

    if __name__ == "__main__":
        work()
        child = multiprocessing.get_context("spawn").Process(target=work)
        child.start()
        child.join()
        assert child.exitcode == 0
"""


def test_a_silenced_kind_is_only_counted_and_children_follow(npucore, write, tmp_path):
    script = write("leaky.py", LEAKY)
    assert npucore("run", script).returncode == 3
    done = npucore("run", "--ignore", "race,leak", "--ignore", "overflow", "--report", "r", script)
    assert done.returncode == 0
    assert set(done.stderr.splitlines()) == {"npucore: 1 silenced"}
    assert json.loads((tmp_path / "r").read_text())["findings"] == []


def test_a_misspelt_kind_stops_the_run_before_it_starts(npucore, write):
    done = npucore("run", "--ignore", "uninitialised", write("hello.py", "print('hello')"))
    assert (done.returncode, done.stdout) == (2, "")
    assert "did you mean uninitialized?" in done.stderr
