"""Finds a small set that passes a costly test. It knows nothing of graphs."""

from collections.abc import Callable, Sequence

Test = Callable[[Sequence[str]], bool]


def grow(start: Sequence[str], ranked: Sequence[str], passes: Test) -> list[str] | None:
    """`start` with a prefix of `ranked` that doubles until it passes, or None if none does."""
    size = 1
    while True:
        if passes(chosen := [*start, *ranked[:size]]):
            return chosen
        if size >= len(ranked):
            return None
        size *= 2


def prune(
    chosen: Sequence[str], passes: Test, trials: int, report: Callable[[int, int], object]
) -> list[str]:
    """What is left of `chosen`, which passes, after dropping all that can go, last first.

    The batch that is dropped doubles after a success and halves after a failure, so a long run of
    needless members costs few trials, and a needed one costs one. The result always passes, even
    if `trials` runs out. `report` hears how many members are settled, and of how many.
    """
    needed: list[str] = []
    undecided, batch = list(chosen), 1
    for _ in range(trials):
        if not undecided:
            break
        batch = min(batch, len(undecided))
        if passes(undecided[:-batch] + needed):
            del undecided[-batch:]
            batch *= 2
        elif batch > 1:
            batch //= 2
        else:
            needed.insert(0, undecided.pop())
        report(len(chosen) - len(undecided), len(chosen))
    return undecided + needed
