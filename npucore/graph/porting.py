"""A model, its precision and its samples, as ATC's flags and the user's files describe them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from npucore.device import current_device
from npucore.graph import _edits
from npucore.graph._array_files import Tell, converted, read_archive, read_files
from npucore.graph._engine import Precision, resolve_mode
from npucore.graph._graph import Graph
from npucore.graph._lists import KeepList, MixList
from npucore.graph._pair import DEFAULT_TOLERANCE, require_tolerance
from npucore.graph._sample_files import Sample, find_samples
from npucore.graph._shapes import (
    ANY_SIZE,
    InputShapes,
    Sizes,
    completed,
    entries,
    given_ranks,
    input_named,
)
from npucore.graph._values import Arrays, Shape
from npucore.support.errors import UsageError

MAX_HELD_BYTES = 64 << 20


class LazyFeeds(Mapping[str, Arrays]):
    """Feeds by their sample's name. Each is loaded when it is asked for.

    `tune` asks hundreds of times, so a lone sample is held, and others up to `MAX_HELD_BYTES`.
    """

    def __init__(self, loaders: Mapping[str, Callable[[], Arrays]]) -> None:
        self._loaders = loaders
        self._held: dict[str, Arrays] = {}
        self._room = MAX_HELD_BYTES

    def __getitem__(self, name: str) -> Arrays:
        if name in self._held:
            return self._held[name]
        feeds = self._loaders[name]()
        size = sum(getattr(value, "nbytes", 0) for value in feeds.values())
        if size <= self._room or len(self) == 1:
            self._held[name], self._room = feeds, self._room - size
        return feeds

    def __contains__(self, name: object) -> bool:
        return name in self._loaders

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)


def checked_tolerance(given: float | None) -> float:
    """The tolerance that was given, or the default."""
    tolerance = DEFAULT_TOLERANCE if given is None else given
    require_tolerance(tolerance)
    return tolerance


def precision_as_atc(
    mode: str | None,
    keep_dtype: str | None,
    mix_list: str | None,
    hf32: bool | None,
    flags: Mapping[str, Any],
) -> Precision:
    """The precision that ATC would use on the current device. The two lists are file names."""
    precision = Precision(
        mode,
        keep=() if keep_dtype is None else KeepList.read(keep_dtype),
        mix_list=None if mix_list is None else MixList.read(mix_list),
        hf32=hf32,
        fusions=flags.get("enable_scope_fusion_passes", ()),
        weight_clip=flags.get("is_weight_clip", True),
    )
    mode = resolve_mode(precision, current_device())
    if mix_list is not None and "mix" not in mode:
        raise UsageError(
            f"--mix-list, or --modify_mixlist, needs a mixed-precision mode, and {mode} is none"
        )
    return precision


def load_as_atc(
    model: str, flags: Mapping[str, Any], signature: str | None, tell: Tell
) -> tuple[Graph, InputShapes]:
    """The graph that ATC would compile with `flags`, and the shapes that it would take."""
    graph = _load(model, flags, signature)
    listed = entries(flags.get("input_fp16_nodes", ""))
    if halves := [input_named(name, graph.inputs, "--input_fp16_nodes") for name in listed]:
        graph = _edits.with_float16_inputs(graph, halves)
    if "output_type" in flags:
        graph = _edits.with_output_types(graph, flags["output_type"])
    shapes = InputShapes.parse(graph.inputs, flags)
    shapes = replace(shapes, halves=frozenset(info.name for info in halves))
    # As with ATC, the flags outrank the sizes that the model was exported with.
    opened: dict[str, Shape] = {}
    for info in graph.inputs:
        given = [gear[info.name] for gear in shapes.gears.values() if info.name in gear]
        if given and info.shape:
            shape = tuple(
                None if isinstance(dim, int) and set(sizes) != {range(dim, dim + 1)} else dim
                for dim, *sizes in zip(info.shape, *given, strict=True)
            )
            if shape != info.shape:
                tell(f"warning: {shapes.source} overrides the model's own shape of input {info}")
                opened[info.name] = shape
    return _edits.with_shapes(graph, opened) if opened else graph, shapes


def _load(model: str, flags: Mapping[str, Any], signature: str | None) -> Graph:
    found, out_nodes = _framework_of(Path(model)), flags.get("out_nodes")
    framework = flags.get("framework", found or "onnx")
    if found not in (None, framework):
        number, kind = (5, "an ONNX") if found == "onnx" else (3, "a TensorFlow")
        raise UsageError(f"{model} is {kind} model, so it needs --framework={number}")
    is_saved = Path(model).is_dir() or Path(model).name == "saved_model.pb"
    if signature is not None and not is_saved and Path(model).exists():
        raise UsageError(f"--signature is for a TensorFlow SavedModel, and {model} is none")
    if framework == "onnx" or Path(model).suffix.lower() == ".om":
        graph = Graph.load(model)
    elif is_saved:
        graph = Graph.from_tensorflow(model, signature=signature, ranks=given_ranks(flags))
    else:
        outputs = entries(out_nodes) if out_nodes else None
        return Graph.from_tensorflow(model, outputs=outputs, ranks=given_ranks(flags))
    return _edits.with_outputs(graph, out_nodes) if out_nodes else graph


def _framework_of(path: Path) -> str | None:
    """By the first field: ONNX starts with its version, and a GraphDef with a node."""
    with suppress(OSError):  # loading it will say so
        if path.name == "saved_model.pb" or (path / "saved_model.pb").is_file():
            return "tensorflow"
        if path.is_file():
            with path.open("rb") as file:
                first = file.read(1)
            if first == b"\n" and path.suffix.lower() == ".pb":
                return "tensorflow"
            return "onnx" if first == b"\x08" else None
    return None


def file_samples(graph: Graph, shapes: InputShapes, given: Iterable[str], tell: Tell) -> LazyFeeds:
    """The samples that the entries of `--inputs` name."""
    by_name = {info.name: info for info in graph.inputs}
    samples = find_samples(graph, given, tell)
    half = np.dtype(np.float16)
    stored = [replace(i, dtype=half) if i.name in shapes.halves else i for i in graph.inputs]

    def load(sample: Sample) -> Arrays:
        try:
            if isinstance(sample, Path):
                arrays = read_archive(sample, graph.inputs, tell)
            else:
                # Each sample may have a shape of its own, and the first shows how they are read.
                is_first = sample is next(iter(samples.values()))
                arrays = read_files(sample, stored, shapes, tell if is_first else None)
            for name in filter(arrays.__contains__, by_name):
                if name in shapes.halves and arrays[name].dtype == half != by_name[name].dtype:
                    arrays[name] = arrays[name].astype(np.float32)  # exact, so not worth a word
                arrays[name] = converted(arrays[name], by_name[name], tell)
            shapes.require(arrays)
            return graph.check_feeds(arrays)
        except UsageError as error:
            paths = [sample] if isinstance(sample, Path) else list(sample.values())
            if any(f"{path}{end}" in str(error) for path in paths for end in " :"):
                raise
            more = ", ..." * (len(paths) > 3)
            raise UsageError(f"{', '.join(map(str, paths[:3]))}{more}: {error}") from None

    for sample in samples.values():
        if not isinstance(sample, Path) and len(sample) < len(by_name):
            load(sample)  # so that a missing file shows before the other samples have run
    return LazyFeeds({name: partial(load, sample) for name, sample in samples.items()})


def random_samples(
    graph: Graph, shapes: InputShapes, seed: int, dims: Mapping[str, int], tell: Tell
) -> LazyFeeds:
    """One sample for each gear. A range gives its largest size, unless `dims` has another."""

    def load(name: str, gear: Sizes) -> Arrays:
        sized = _edits.with_shapes(graph, _random_shapes(graph, gear, dims)) if gear else graph
        feeds = sized.random_feeds(seed, dims)
        shapes.require(feeds)
        if feeds:
            listed = ", ".join(f"{key} {list(array.shape)}" for key, array in feeds.items())
            which = f" for {name}" if name else ""
            tell(f"no --inputs, so using random ones with seed {seed}{which}: {listed}")
        return feeds

    return LazyFeeds({name: partial(load, name, gear) for name, gear in shapes.gears.items()})


def _random_shapes(graph: Graph, gear: Sizes, dims: Mapping[str, int]) -> dict[str, Shape]:
    """A dimension that `dims` sizes, or that has no upper limit, stays as the model has it."""
    every, shapes = completed(gear, graph.inputs), {}
    named: dict[object, Any] = {}  # the sizes that other inputs share by name
    for info in graph.inputs:
        if (sizes := every.get(info.name)) is not None:
            shape = []
            for dim, size in zip(info.shape or (None,) * len(sizes), sizes, strict=True):
                is_free = size.stop == ANY_SIZE.stop
                if dim in dims or (is_free and size.start <= 1):
                    shape.append(dim)
                else:
                    shape.append(size.start if is_free else size[-1])
                    if isinstance(dim, str):
                        named.setdefault(dim, shape[-1])
            shapes[info.name] = tuple(shape)
    return {name: tuple(named.get(dim, dim) for dim in shape) for name, shape in shapes.items()}
