"""One side of a comparison: the latest run under a path, as a record of each time an op ran."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from npucore.dump._header import Origin
from npucore.dump._reader import DumpFile
from npucore.dump._tensor import DumpTensor
from npucore.dump._tree import GoldenArray, Slot, files_under, op_name_of, read_files
from npucore.support.errors import UsageError

_TIME = re.compile(r"[0-9]{14}")
_LAYOUT = re.compile(
    r"(?P<time>.*/[0-9]{14})/(?P<device>[0-9]{1,9})"
    r"(/(?P<model>[^/]+)/(?P<id>[0-9]{1,18})/(?P<step>[0-9]{1,18}))?"
)
_INSIDE = re.compile(
    r"/[0-9]{14}/(?P<device>[0-9]+)(/(?P<model>[^/]+)(/[0-9]+(/(?P<step>[0-9]+)(/[^/]+)?)?)?)?$"
)
_FAULTS = ("extra-info", "data-dump")

_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item")


class Place(NamedTuple):
    """What a file's folder says, if it is BRANCH/TIME/DEVICE or that with /MODEL/ID/STEP."""

    branch: str | None = None
    device: int | None = None
    model: str | None = None
    model_id: int | None = None
    step: int | None = None


@dataclass(kw_only=True, eq=False)
class Record:
    """One time that an op ran: a dump, or the golden arrays that stand for one."""

    op: str
    place: Place
    path: Path
    time: int
    tensors: dict[Slot, DumpTensor | GoldenArray] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)

    @property
    def op_type(self) -> str:
        return self.path.name.partition(".")[0]

    @property
    def has_outputs(self) -> bool:
        return any(role == "output" for role, _ in self.tensors)

    def name(self, slot: Slot) -> str:
        """The kernel's name for the argument, if a dump gives it."""
        tensor = self.tensors[slot]
        return tensor.name if isinstance(tensor, DumpTensor) else ""

    def file(self, slot: Slot) -> str:
        tensor = self.tensors[slot]
        return str(tensor.member or tensor.path if isinstance(tensor, GoldenArray) else self.path)


@dataclass(frozen=True, kw_only=True)
class ComparedRun:
    """Which part of a path was compared. `earlier` counts the older runs that were left out."""

    paths: tuple[str, ...]
    earlier: int = 0


class Side:
    """The files of the latest run under `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.earlier = 0
        self.place_of = cache(partial(_place, root=root))
        self._chosen: list[Path] = []
        self._folders: set[Path] = set()
        self.files = sorted(self._walk(root)) if root.is_dir() else files_under(root)

    @property
    def run(self) -> ComparedRun:
        paths = tuple(map(str, self._chosen or [self.root]))
        return ComparedRun(paths=paths, earlier=self.earlier)

    def lacks(self, what: str, problems: list[str]) -> UsageError:
        """The error for a side that has nothing to compare."""
        if problems:
            return UsageError(problems[0])
        if self.earlier:
            latest = ", ".join(self.run.paths)
            return UsageError(f"the latest run, {latest}, holds {what}; name an earlier one")
        return UsageError(f"{self.root} holds {what}")

    def dumps(self) -> tuple[list[Record], list[str]]:
        """The run's dumps in the order of execution, and what keeps them from being all of it."""
        dumps, problems = read_files(self.root, self.files)
        if self._chosen:
            # The dumps of faults have no folder for their run, and no operator's dump as partner.
            faults = [dump for dump in dumps if dump.path.parts[-4:-2] == _FAULTS]
            dumps = [dump for dump in dumps if dump.path.parts[-4:-2] != _FAULTS]
            if faults and dumps and faults[-1].dump_time > dumps[-1].dump_time:
                problems.append(f"a kernel faulted after the last dump: {faults[-1].path}")
        records = list(map(self._record, dumps))
        problems += (
            f"a later run holds no tensor dump: {it}" for it in self._later_folders(records)
        )
        return self.latest(records), problems

    def latest(self, records: list[Record]) -> list[Record]:
        """Runs that start within one second share a folder. Leave out those that were repeated."""
        stale: set[Record] = set()
        for on_device in grouped(records, lambda record: record.place[:2]).values():
            runs = grouped(on_device, lambda it: it.origin.run or it.place[2:4])
            repeated = list(superseded(runs.values()))
            stale.update(record for run in repeated for record in run)
            self.earlier += len(repeated)
        if not stale:
            return records
        kept = [record for record in records if record not in stale]
        folders = (it.path.parents[it.place.step is not None] for it in kept)
        self._chosen = sorted(set(folders))
        return kept

    def latest_branch(self, records: list[Record]) -> list[Record]:
        """Where folders side by side hold runs of the same ops, leave out all but the latest."""
        stale: set[str | None] = set()
        for on_device in grouped(records, lambda record: record.place.device).values():
            branches = grouped(on_device, lambda record: record.place.branch).values()
            stale.update(run[0].place.branch for run in superseded(branches, _last_time))
        kept = [record for record in records if record.place.branch not in stale]
        if not (stale and kept):
            return records
        self.earlier += len(stale)
        folders = {record.path.parent for record in kept}
        self._chosen = [it for it in self._chosen if any(f.is_relative_to(it) for f in folders)]
        return kept

    def same_part(self, golden: list[Record]) -> list[Record]:
        """If the path leads to one device, model or step of a run, that part of the golden run."""
        if match := _INSIDE.search(self.root.resolve().as_posix()):
            for level, name in match.groupdict().items():
                part = [it for it in golden if name and str(getattr(it.place, level)) == name]
                golden = part or golden
        return golden

    def _walk(self, folder: Path) -> Iterator[Path]:
        """Of the folders that are named after a time, only the last is entered."""
        for parent, folders, names in os.walk(folder, onerror=_refuse):
            self._folders.add(Path(parent))
            if times := sorted(filter(_TIME.fullmatch, folders)):
                folders[:] = sorted(set(folders).difference(times[:-1]))
                self._chosen = [it for it in self._chosen if not Path(parent).is_relative_to(it)]
                self._chosen.append(Path(parent, times[-1]))
                self.earlier += len(times) - 1
            files = (Path(parent, name) for name in names if name[0] != ".")
            yield from filter(Path.is_file, files)

    def _later_folders(self, records: list[Record]) -> Iterator[Path]:
        """A graph that fails at once, or dumps statistics, leaves only a model ID of its own."""
        in_graphs = (record for record in records if record.place.step is not None)
        ids = {it.path.parent.parent: it.place.model_id or 0 for it in in_graphs}
        for model, folders in grouped(ids, lambda folder: folder.parent).items():
            following = model / str(max(map(ids.__getitem__, folders)) + 1)
            if following in self._folders:
                yield following

    def _record(self, dump: DumpFile) -> Record:
        return Record(
            op=op_name_of(dump),
            place=self.place_of(dump.path.parent),
            path=dump.path,
            time=dump.dump_time,
            tensors={(it.role, it.index): it for it in (*dump.inputs, *dump.outputs)},
            origin=dump.origin,
        )


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def age(records: list[Record]) -> tuple[int, int]:
    """Sorts the runs of one graph, the latest last. Model ids are given out in order."""
    return max(it.place.model_id or 0 for it in records), max(it.time for it in records)


def alike(ops: Set[object], others: Set[object]) -> bool:
    """Whether these are the ops of one graph, though one run may have stopped early."""
    return 2 * len(ops & others) > min(len(ops), len(others))


def superseded(
    runs: Iterable[list[Record]], key: Callable[[list[Record]], tuple[int, ...]] = age
) -> Iterator[list[Record]]:
    """The runs whose ops a later one ran again."""
    later: list[Set[object]] = []
    for run in sorted(runs, key=key, reverse=True):
        ops = {(record.place.model, record.op) for record in run}
        if any(alike(ops, others) for others in later):
            yield run
        else:
            later.append(ops)


def _last_time(records: list[Record]) -> tuple[int]:
    return (max(record.time for record in records),)


def _place(folder: Path, root: Path) -> Place:
    if not (match := _LAYOUT.fullmatch(folder.resolve().as_posix())):
        return Place()
    above, root = Path(match["time"]).parent, root.resolve()
    branch = above.relative_to(root).as_posix() if above.is_relative_to(root) else "."
    if match["model"] is None:
        return Place(branch, int(match["device"]))
    return Place(branch, int(match["device"]), match["model"], int(match["id"]), int(match["step"]))


def _refuse(error: OSError) -> None:
    raise UsageError(f"cannot read {error.filename}: {error.strerror}")
