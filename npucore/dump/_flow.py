"""Follows one step's values from op to op, to find the differences that later ops absorb.

A Tanh absorbs an overflow in the cube of a GELU, and an Add an epsilon that has become 0.
Only npucore's dumps of graphs say which ops read an output. In others nothing is absorbed.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from npucore.dump._header import OUTSIDE, Links
from npucore.dump._judge import Outcome
from npucore.dump._masks import Mask
from npucore.dump._runs import Record
from npucore.dump._tree import Slot


@dataclass(eq=False)
class Judged:
    """An op's run on both sides, with the outcome for each of our tensors that has a partner."""

    ours: Record
    golden: Record
    partners: Mapping[Slot, Slot]
    outcomes: dict[Slot, Outcome] = field(default_factory=dict)


@dataclass(eq=False)
class _Node:
    """An op, with all its runs in the step."""

    name: str
    links: Links
    runs: list[Judged] = field(default_factory=list)
    sources: list[tuple["_Node", int]] = field(default_factory=list)

    def may_differ(self, output: int) -> bool:
        outcomes = [run.outcomes.get(("output", output)) for run in self.runs]
        return not outcomes or not all(map(_agrees, outcomes))

    def masks_in(self, output: int) -> list[Mask]:
        """Of its last run. If that output was not compared, the inputs have to tell."""
        outcomes = self.runs[-1].outcomes if self.runs else {}
        own = outcomes.get(("output", output))
        return [it.mask for it in ([own] if own else outcomes.values()) if it.mask]


def _agrees(outcome: Outcome | None) -> bool:
    """A mask may carry an overflow along unseen, so it has to be followed further."""
    if outcome is None:
        return False
    return outcome.verdict == "equal" or (outcome.verdict == "close" and not outcome.mask)


class Flow:
    """The graph of one step, from one side's records in the order of execution."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._order: list[_Node] = []
        self._nodes: dict[str, _Node] = {}
        for record in records:
            if links := record.origin.links:
                self._order.append(self._nodes.setdefault(record.op, _Node(record.op, links)))
        self._tasks = {node.links.task: node for node in self._nodes.values()}
        for node in self._nodes.values():
            for output, tasks in enumerate(node.links.readers):
                for reader in filter(None, map(self._tasks.get, tasks)):
                    reader.sources.append((node, output))

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def add(self, op: Judged) -> None:
        """Take an op that has been judged."""
        if node := self._nodes.get(op.ours.op):
            node.runs.append(op)

    def masks_for(self, op: Judged) -> list[Mask]:
        """The masks that the ops so far give to this one, or to its If or loop."""
        node = self._nodes.get(op.ours.op)
        holder = self._tasks.get(node.links.holder) if node else None
        sources = (source for it in (node, holder) if it for source in it.sources)
        return [mask for source, output in sources for mask in source.masks_in(output)]

    def mark_absorbed(self) -> None:
        """Call `absorbed` what is out of range, and what follows, if all its paths agree again."""
        absorbers = self._absorbers()
        runs = {node: iter(node.runs) for node in self._nodes.values()}
        # Why a node's inputs diverge. An empty cause is a divergence that does harm.
        causes: dict[int, set[str]] = defaultdict(set)
        for node in self._order:
            run, links = next(runs[node], None), node.links
            outcomes = run.outcomes if run else {}
            given = causes[links.task] | causes[links.holder]
            for slot, outcome in outcomes.items():
                if outcome.verdict != "diverged":
                    continue
                cause = outcome.cause or min(given, default="")
                if "" in causes[links.task] or not (cause and node in absorbers):
                    causes[links.task].add("")
                    continue
                given.add(cause)
                note = f"{cause} that {absorbers[node]} absorbs"
                outcomes[slot] = outcome._replace(verdict="absorbed", note=note)
            for output, readers in enumerate(links.readers):
                verdict = outcomes.get(("output", output), Outcome("unmatched")).verdict
                passed = {"diverged": {""}, "absorbed": given, "unmatched": given}.get(verdict, ())
                for reader in set(readers) - {OUTSIDE}:
                    causes[reader].update(passed)

    def _absorbers(self) -> dict[_Node, str]:
        """For each op whose differences reach no output of the graph, an op at which they end."""
        absorbers: dict[_Node, str] = {}
        for node in dict.fromkeys(reversed(self._order)):
            differing = (it for at, it in enumerate(node.links.readers) if node.may_differ(at))
            readers = [self._tasks.get(task) for tasks in differing for task in tasks]
            ends = [absorbers.get(reader) if reader else None for reader in readers]
            if all(ends):
                absorbers[node] = next(filter(None, ends), node.name)
        return absorbers
