"""`Graph`: a model that is ready to be added to a session, and `Samples` of its inputs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Self

from onnx import ModelProto

from npucore.graph._load import normalize, read_model
from npucore.graph._messages import about
from npucore.graph._model import Feeds, Model
from npucore.graph._random import random_feeds
from npucore.graph._tensorflow import convert
from npucore.numerics.dtypes import Array
from npucore.support.errors import UsageError
from npucore.support.files import PathName


class Graph(Model):
    """An ONNX graph that does not change, whose nodes all have names of their own.

    Make one with `load`, `from_onnx`, `from_tensorflow` or a `GraphBuilder`.
    """

    @classmethod
    def load(cls, path: PathName) -> Self:
        """Read an ONNX file, and any external data from the same folder."""
        with about(f"cannot load the model {os.fspath(path)}"):
            return cls(*normalize(read_model(Path(path)), Path(path)))

    @classmethod
    def from_onnx(cls, model: ModelProto) -> Self:
        """Copy an `onnx.ModelProto`."""
        if not isinstance(model, ModelProto):
            raise UsageError(
                f"from_onnx takes an onnx.ModelProto, not {type(model).__name__}; "
                "Graph.load reads a file"
            )
        with about("cannot use the model"):
            return cls(*normalize(deepcopy(model), None))

    @classmethod
    def from_tensorflow(
        cls,
        path: PathName,
        *,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        signature: str | None = None,
        ranks: Mapping[str, int] | None = None,
    ) -> Self:
        """Convert a SavedModel's `signature`, or a frozen GraphDef from `inputs` to `outputs`.

        `ranks` gives the number of dimensions of inputs whose shape the model leaves unknown.
        """
        with about(f"cannot convert the model {os.fspath(path)}"):
            model = convert(Path(path), inputs, outputs, signature, ranks or {})
            return cls(*normalize(model, None))

    def random_feeds(
        self, seed: int = 0, dims: Mapping[str, int] | None = None
    ) -> dict[str, Array]:
        """Values that suit the way in which the graph uses each input, such as ids and masks.

        `dims` sizes the named dimensions. The graph may run in float32, to try them. A value that
        is only a guess gives a `GraphWarning`.
        """
        return random_feeds(self, seed, dims or {})

    def __repr__(self) -> str:
        counts = f"{self.node_count} nodes, {self.input_count} in, {self.output_count} out"
        return f"<Graph {self.name!r}: {counts}>"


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
