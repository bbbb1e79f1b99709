"""`InferSession`: one model behind the calls of ais_bench and of onnxruntime."""

import math
import os
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from onnx import TensorProto, helper

from npucore.contract.dump_config import DumpConfig
from npucore.contract.findings import Finding
from npucore.contract.graph import CustomOp
from npucore.contract.hardware import SATURATION_NAMES
from npucore.device import Device
from npucore.device.device import SocName
from npucore.graph import _options as keys
from npucore.graph._engine import Precision
from npucore.graph._graph import Graph
from npucore.graph._lists import KeepList, MixList
from npucore.graph._messages import warn
from npucore.graph._model import Feeds
from npucore.graph._option_values import one_of
from npucore.graph._pair import DEFAULT_TOLERANCE
from npucore.graph._runtime import private_runtime
from npucore.graph._session import Session
from npucore.graph._values import ValueInfo
from npucore.graph.porting import load_as_atc
from npucore.support.errors import NotModelledError, UsageError, did_you_mean
from npucore.support.files import PathName

_MODES = ("static", "dymbatch", "dymhw", "dymdims", "dymshape")


@dataclass(frozen=True, kw_only=True)
class TensorDesc:
    """An input or output. `type` and `shape` are as onnxruntime gives them, the rest as ais_bench.

    `size` and `realsize` count bytes, and are None unless the shape is fixed.
    """

    name: str
    type: str
    shape: list[int | str | None]
    datatype: np.dtype[Any] | None
    size: int | None
    realsize: int | None


class InferSession:
    """Runs one model with a SoC's arithmetic, and the defaults of `npucore model run`.

    `path` is an ONNX file, a SavedModel, a frozen GraphDef or a `Graph`. ais_bench's form,
    `InferSession(device_id, model_path)`, works too. The keywords are the command's options.
    """

    def __init__(
        self,
        path: PathName | Graph | int | None = None,
        model_path: PathName | Graph | None = None,
        *,
        device_id: int | None = None,
        soc: SocName | None = None,
        precision: str | Precision | None = None,
        keep_dtype: PathName | KeepList | Iterable[str] | None = None,
        mix_list: PathName | MixList | None = None,
        hf32: bool | None = None,
        saturation: str | int | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
        seed: int = 0,
        signature: str | None = None,
        check: str | None = None,
        ignore: str | Iterable[str] = (),
        dump: DumpConfig | PathName | None = None,
        custom_ops: Iterable[CustomOp] = (),
    ) -> None:
        given: list[Any] = [each for each in (path, model_path) if each is not None]
        if isinstance(path, Integral) and device_id is None:
            device_id = given.pop(0)
        if len(given) != 1 or not isinstance(given[0], str | os.PathLike | Graph):
            raise UsageError(
                "call InferSession(path, soc=...) or InferSession(device_id, model_path, soc=...)"
            )
        if not isinstance(precision, Precision):
            precision = Precision(precision)
        if not isinstance(keep_dtype, str | os.PathLike | KeepList | None):
            keep_dtype = KeepList(keep_dtype)
        own = {keys.KEEP_DTYPE: keep_dtype, keys.MIX_LIST: mix_list, keys.ALLOW_HF32: hf32}
        options = session_options(precision, tolerance, seed)
        options |= {key: value for key, value in own.items() if value is not None}
        self._device = Device(soc, check=check, ignore=ignore, dump=dump)
        with self._device, private_runtime({keys.DEVICE_ID: device_id}) as runtime:
            if isinstance(saturation, str):
                saturation = SATURATION_NAMES[one_of(*SATURATION_NAMES)(saturation)]
            if saturation is not None:
                runtime.saturation_mode = saturation
            self._session = Session(options, custom_ops=custom_ops)
            graph = given[0]
            if not isinstance(graph, Graph):
                graph, _ = load_as_atc(os.fspath(graph), {}, signature, warn)
            self._session.add_graph(0, graph)
        # Not the graph itself, so that `close` frees the weights.
        self._name, self._inputs, self._outputs = graph.name, graph.inputs, graph.outputs
        self._close = weakref.finalize(self, runtime.finalize)

    def __repr__(self) -> str:
        return f"<InferSession {self._name!r} on {self._device.soc.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.free_resource()

    @property
    def findings(self) -> list[Finding]:
        """What the runs so far have found. Repeats count as one."""
        return self._device.findings

    def get_inputs(self) -> list[TensorDesc]:
        """The inputs, in the order in which `infer` takes them."""
        return [_described(info) for info in self._inputs]

    def get_outputs(self) -> list[TensorDesc]:
        """The outputs, in the order in which `infer` gives them."""
        return [_described(info) for info in self._outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feeds, run_options: object = None
    ) -> list[Any]:
        """onnxruntime's call: the named outputs, or all for None. `run_options` must be None."""
        if run_options is not None:
            raise NotModelledError("onnxruntime's run options are not modelled; give None")
        known = [info.name for info in self._outputs]
        if not isinstance(output_names, list | tuple | None):
            raise UsageError("give the outputs' names as a list, or None for all of them")
        for name in output_names or ():
            if not isinstance(name, str):
                raise UsageError("`run` takes the outputs' names first; `infer` takes only inputs")
            if name not in known:
                advice = did_you_mean(name, known) or "; get_outputs() lists them"
                raise UsageError(f"there is no output {name!r}{advice}")
        outputs = self._session.run_graph(0, input_feed)
        return [outputs[name] for name in output_names or known]

    def infer(
        self,
        feeds: Feeds,
        mode: str = "static",
        custom_sizes: int | Sequence[int] = 100000,
        out_array: bool = True,
    ) -> list[Any]:
        """ais_bench's call: a list of inputs gives the list of outputs.

        The shapes come from the arrays in every `mode`. With "dymshape", an output of more bytes
        than `custom_sizes` sets aside gives a warning.
        """
        if mode not in _MODES:
            raise UsageError(f"the mode must be one of {', '.join(_MODES)}, not {mode!r:.80}")
        if not out_array:
            raise NotModelledError("outputs cannot stay on the device; leave out_array True")
        sizes = self._room(custom_sizes) if mode == "dymshape" else []
        if isinstance(feeds, list | tuple) and len(feeds) == len(self._inputs):
            feeds = [
                np.reshape(feed, 1) if isinstance(feed, np.generic) and info.shape else feed
                for feed, info in zip(feeds, self._inputs, strict=True)
            ]
        outputs = self.run(None, feeds)
        for info, output, size in zip(self._outputs, outputs, sizes, strict=False):
            if 0 < size < getattr(output, "nbytes", 0):
                warn(
                    f"output {info.name!r} takes {output.nbytes} bytes, and custom_sizes sets "
                    f"aside {size}; raise it before you run on a card"
                )
        return outputs

    def free_resource(self) -> None:
        """Free the model. `findings` stay. It happens too when the object is dropped."""
        self._close()

    def _room(self, custom_sizes: Any) -> Sequence[int]:
        count = len(self._outputs)
        sizes = custom_sizes if isinstance(custom_sizes, list | tuple) else [custom_sizes] * count
        if len(sizes) != count or not all(isinstance(n, Integral) and int(n) >= 0 for n in sizes):
            raise UsageError(f"custom_sizes takes a number of bytes, or a list of {count} of them")
        return sizes


def session_options(precision: Precision, tolerance: float, seed: int) -> dict[str, object]:
    """The options with which a `Session` computes and judges as `check` does."""
    return {
        keys.RUN_MODE: int(precision.training),
        keys.MODE_V1: precision.mode,
        keys.KEEP_DTYPE: precision.keep,
        keys.MIX_LIST: precision.mix_list or None,
        keys.ALLOW_HF32: precision.hf32 and "".join(str(int(on)) for on in precision.hf32),
        keys.FUSIONS: precision.fusions,
        keys.WEIGHT_CLIP: precision.weight_clip,
        keys.TOLERANCE: tolerance,
        keys.SEED: seed,
    }


def _described(info: ValueInfo) -> TensorDesc:
    kind, size = info.kind, None
    if info.dtype is not None:
        code = helper.np_dtype_to_tensor_dtype(info.dtype)
        kind = f"tensor({TensorProto.DataType.Name(code).lower()})"
        fixed = [dim for dim in info.shape or () if isinstance(dim, int)]
        if info.shape == tuple(fixed) and not info.dtype.hasobject:
            size = math.prod(fixed) * info.dtype.itemsize
    shape = list(info.shape or ())
    return TensorDesc(
        name=info.name, type=kind, shape=shape, datatype=info.dtype, size=size, realsize=size
    )
