import subprocess
import sys

import numpy as np
import pytest

from npucore.memory.global_memory import GlobalMemory
from npucore.support.errors import UsageError

PRELUDE = "import sys; from npucore.memory.global_memory import GlobalMemory; m = GlobalMemory()\n"

SPAWNING = """
import multiprocessing
def child(key):
    m.write(m.attach(key), b"ok")
if __name__ == "__main__":
    block = m.allocate(2, shared=True)
    process = multiprocessing.get_context("spawn").Process(target=child, args=[m.share(block)])
    process.start()
    process.join()
    print(m.read(block).tobytes().decode(), m.share(block))
"""


def run_quietly(folder, code, *arguments):
    script = folder / "script.py"
    script.write_text(PRELUDE + code)
    done = subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_an_unrelated_process_writes_and_leaves_the_allocation_alive(tmp_path):
    memory = GlobalMemory()
    block = memory.allocate(3, shared=True)
    key = memory.share(block)
    run_quietly(tmp_path, "m.write(m.attach(sys.argv[1]), b'abc')", key)
    assert memory.read(block).tobytes() == b"abc"
    other = GlobalMemory()
    assert other.size_of(other.attach(key)) == 3
    memory.free(block)
    with pytest.raises(UsageError, match="has been freed"):
        GlobalMemory().attach(key)


def test_a_child_process_writes_and_nothing_outlives_the_owner(tmp_path):
    written, key = run_quietly(tmp_path, SPAWNING).split()
    assert written == "ok"
    with pytest.raises(UsageError, match="has been freed"):
        GlobalMemory().attach(key)


def test_an_attachment_outlives_the_owners_free():
    owner, other = GlobalMemory(), GlobalMemory()
    block = owner.allocate(4, shared=True)
    attached = other.attach(owner.share(block)).view(np.int32)
    owner.write(block, np.int32([7]))
    owner.free(block)
    assert other.read(attached).tolist() == [7]


def test_misuse_is_refused():
    memory = GlobalMemory()
    with pytest.raises(UsageError, match="shared=True"):
        memory.share(memory.allocate(4))
    with pytest.raises(UsageError, match="not a key"):
        memory.attach("weights")
    with pytest.raises(UsageError, match="already has"):
        memory.attach(memory.share(memory.allocate(4, shared=True)))
