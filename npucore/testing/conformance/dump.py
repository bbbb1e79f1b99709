"""Checks of the dump hooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from npucore.contract.dump import DumpSink, WrittenDump
from npucore.contract.dump_config import DumpConfig, Scene
from npucore.contract.hardware import Soc
from npucore.dump import read_dump
from npucore.hookspecs import hookimpl
from npucore.numerics.dtypes import Array
from npucore.plugins import registry
from npucore.support.leftovers import scratch_folder
from npucore.testing.conformance import bench
from npucore.testing.conformance.answers import Problems, ask


class Dumps:
    """Reads each dump as it is written."""

    def __init__(self, folder: str) -> None:
        self.config = DumpConfig.everything(folder)
        self.files: list[Path] = []
        self.outputs: dict[str, list[Array]] = {}

    # Sinks are called in reverse, so this one comes before any that removes the file.
    @hookimpl(trylast=True)
    def npucore_dump_sink(self) -> DumpSink:
        return self._read

    def _read(self, written: WrittenDump) -> None:
        self.files.append(written.path)
        outputs = read_dump(written.path).outputs
        self.outputs[written.op_name] = [
            each.logical().copy() for each in outputs if each.decodable
        ]


@contextmanager
def collected() -> Iterator[Dumps]:
    with scratch_folder() as folder:
        dumps = Dumps(str(folder))
        with registry().registered(dumps):
            yield dumps


def launch_dump(soc: Soc) -> Problems:
    ask(soc, "npucore_dump_sink")
    x = bench.small_numbers(soc)
    with collected() as dumps:
        errors = bench.double(soc, dump=dumps.config)
    yield from bench.expect_clean("a correct kernel that is dumped", errors)
    if not (outputs := [each for found in dumps.outputs.values() for each in found]):
        yield "a launch left no dump of its output"
    else:
        yield from bench.differences("the dump of x + x", outputs[-1], x + x)


def fault_dump(soc: Soc) -> Problems:
    ask(soc, "npucore_exception_callback")
    with collected() as dumps:
        config = replace(dumps.config, launches=False, entries=(), scene=Scene.BRIEF)
        bench.double(soc, address=1 << 30, dump=config)
    if not dumps.files:
        yield "a kernel that faults left no dump"
