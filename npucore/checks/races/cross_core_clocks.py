"""The vector clocks that flags carry between cores.

A clock tree is immutable, and has a clock for each core at its leaves. Trees share their branches,
so a flag costs a few nodes however many cores there are, and a barrier leaves one tree for all.
"""

from array import array
from bisect import bisect_left
from typing import Any

import numpy as np

from npucore.checks.races.clocks import PIPES
from npucore.numerics.dtypes import Array

# None, a clock, or a tuple of branches.
Tree = Any

# A leaf has this lane after those of the pipes. The scalar unit has finished with its cache before
# it issues a flag, whichever pipe that flag then waits for.
CACHE_LANE = PIPES
_ZERO = (0,) * (CACHE_LANE + 1)

_BITS = 3
_MASK = (1 << _BITS) - 1
_NO_BRANCHES = (None,) * (1 << _BITS)


class ClockTrees:
    """Builds and reads the trees of one launch."""

    def __init__(self, cores: int) -> None:
        self._shifts = tuple(reversed(range(0, max(cores - 1, 1).bit_length(), _BITS)))
        self._last_join: tuple[list[Tree], Tree] = ([], None)
        # Only for the cores that have acquired something.
        self.versions: dict[int, Versions] = {}

    def clock(self, tree: Tree, core: int) -> tuple[int, ...]:
        for shift in self._shifts:
            if tree is None:
                break
            tree = tree[core >> shift & _MASK]
        return tree or _ZERO

    def as_of(self, core: int, stamp: int) -> Tree:
        """What a core had acquired before its instruction with this stamp."""
        return self.versions[core].as_of(stamp) if core in self.versions else None

    def with_clock(self, tree: Tree, core: int, clock: tuple[int, ...]) -> Tree:
        path = []
        for shift in self._shifts:
            branches, place = list(tree or _NO_BRANCHES), core >> shift & _MASK
            path.append((branches, place))
            tree = branches[place]
        tree = _join(tree, clock, 0)
        for branches, place in reversed(path):
            branches[place] = tree
            tree = tuple(branches)
        return tree

    def join(self, tree: Tree, others: list[Tree], released: Tree) -> Tree:
        """`released` is None, or a tree that includes `tree`."""
        # After a barrier every core joins the same trees, its own among them.
        if others != self._last_join[0]:
            joined = previous = None
            for other in others:
                joined, previous = _join(joined, other, len(self._shifts), previous), other
            self._last_join = (others, joined)
        if id(released) in map(id, others):
            return self._last_join[1]
        return _join(tree, self._last_join[1], len(self._shifts))


class Versions:
    """One core's tree, and its earlier versions. Each holds after the stamp at its index."""

    def __init__(self, trees: ClockTrees, core: int) -> None:
        self._trees = trees
        self._core = core
        # Acquired since the core's last instruction, and not joined yet.
        self._incoming: list[Tree] = []
        self._released: Tree = None
        self.stamps = array("I")
        self.trees: list[Tree] = []

    def acquire(self, tree: Tree, after: int) -> None:
        """The instructions with stamps greater than `after` follow all that `tree` covers."""
        self._trees.versions[self._core] = self
        if not self._incoming or self.stamps[-1] < after:
            self.current()
            self.stamps.append(max(after, self.stamps[-1]) if self.stamps else after)
        self._incoming.append(tree)

    def release(self, clock: tuple[int, ...]) -> Tree:
        """The tree for a flag. The next flag does not include it: another pipe may be faster."""
        self._released = self._trees.with_clock(self.current(), self._core, clock)
        return self._released

    def current(self) -> Tree:
        tree = self.trees[-1] if self.trees else None
        if self._incoming:
            tree = self._trees.join(tree, self._incoming, self._released)
            self._incoming, self._released = [], None
            self.trees.append(tree)
        return tree

    def as_of(self, stamp: int) -> Tree:
        self.current()
        version = bisect_left(self.stamps, stamp)
        return self.trees[version - 1] if version else None


class VersionIndex:
    """Numbers the trees of a finished launch, to answer questions in bulk."""

    def __init__(self, trees: ClockTrees) -> None:
        self._clock = trees.clock
        self._trees: list[Tree] = [None]
        number_of = {id(None): 0}
        keys, numbers = array("q", [-1]), array("i", [0])
        for core, versions in sorted(trees.versions.items()):
            versions.current()
            for stamp, tree in zip(versions.stamps, versions.trees, strict=True):
                if id(tree) not in number_of:
                    number_of[id(tree)] = len(self._trees)
                    self._trees.append(tree)
                keys.append(core << 32 | stamp)
                numbers.append(number_of[id(tree)])
        self._keys, self._numbers = np.array(keys), np.array(numbers)

    def as_of(self, cores: Array, stamps: Array) -> Array:
        """The version that each core had before its instruction with that stamp."""
        found = self._keys.searchsorted(cores.astype(np.int64) << 32 | stamps) - 1
        return np.where(self._keys[found] >> 32 == cores, self._numbers[found], 0)

    def clock(self, version: int, core: int) -> tuple[int, ...]:
        return self._clock(self._trees[version], core)

    def stamps(self, versions: Array, cores: Array, lanes: Array | int) -> Array:
        """The stamp that each version has for a lane of a core."""
        asked, which = np.unique(versions.astype(np.int64) << 32 | cores, return_inverse=True)
        clocks = array("I")
        for key in asked.tolist():
            clocks.extend(self.clock(key >> 32, key & 0xFFFFFFFF))
        stamps: Array = np.array(clocks).reshape(-1, len(_ZERO))[which, lanes]
        return stamps


def _join(old: Tree, new: Tree, depth: int, included: Tree = None) -> Tree:
    """`old` already includes `included`, so what `new` shares with that adds nothing."""
    if old is None or old is new:
        return new
    if new is None:
        return old
    if depth:
        # Most branches are shared or empty, and are not worth a call.
        branches, known = list(old), included or _NO_BRANCHES
        for place, branch in enumerate(new):
            if branch is not None and branch is not old[place] and branch is not known[place]:
                branches[place] = _join(old[place], branch, depth - 1, known[place])
        both = tuple(branches)
    else:
        both = tuple(map(max, old, new))
    return new if both == new else old if both == old else both
