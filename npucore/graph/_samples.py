"""`Samples`: several sets of inputs, for one verdict over all."""

from collections.abc import Iterator, Mapping

from npucore.graph._graph import Feeds
from npucore.support.errors import UsageError


class Samples(Mapping[str, Feeds]):
    """Inputs for several runs, by name. Each is looked up when it is used, and then dropped."""

    def __init__(self, named: Mapping[str, Feeds]) -> None:
        if not isinstance(named, Mapping):
            raise UsageError(f"give the samples as a dict by name, not {type(named).__name__}")
        if not named:
            raise UsageError("there are no samples")
        self._named = named

    def __getitem__(self, name: str) -> Feeds:
        return self._named[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)
