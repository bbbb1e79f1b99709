import os
import stat
import subprocess
import sys

import pytest

from npucore.support.errors import UsageError
from npucore.support.files import atomic_write, require_writable

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, modes and devices")


def save(path, data=b"new"):
    with atomic_write(path) as file:
        file.write(data)


def test_a_failure_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(TypeError), atomic_write(path) as file:
        file.writelines([b"half", None])
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_the_longest_name_works_and_a_probe_leaves_nothing(tmp_path):
    path = tmp_path / ("n" * 255)
    require_writable(path)
    assert list(tmp_path.iterdir()) == []
    save(path)
    assert path.read_bytes() == b"new"


@posix_only
def test_links_and_permissions_stay(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target)
    save(link)
    assert link.is_symlink()
    assert target.read_bytes() == b"new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    save(tmp_path / "ours")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "usual").stat().st_mode


@posix_only
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        save(path)
        assert os.read(reader, 10) == b"new"
    finally:
        os.close(reader)
    assert path.is_fifo()


@posix_only
def test_redirected_output_keeps_what_was_printed(tmp_path):
    program = (
        "from npucore.support.files import atomic_write\n"
        "print('before')\n"
        "with atomic_write('/dev/stdout') as file: file.write(b'report\\n')\n"
        "print('after')"
    )
    with (tmp_path / "log").open("wb") as log:
        subprocess.run([sys.executable, "-c", program], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "before\nreport\nafter\n"


@pytest.mark.parametrize("attempt", [save, require_writable])
@pytest.mark.parametrize("name", ["absent/out", ".", "folder/", "file/out", "n" * 300])
def test_a_bad_path_is_named(attempt, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=f"^cannot write {name}: ."):
        attempt(name)
