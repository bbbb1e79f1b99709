"""What the user asks of the arithmetic, and what that comes to on one device."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from npucore.contract.graph import GraphRules, PrecisionMode
from npucore.device import Device
from npucore.graph._lists import KeepList, MixList
from npucore.machine.chip import Chip, Lack
from npucore.support.errors import BackendError, NpuError, UsageError, lack_error

_LOWER_TYPE = {
    PrecisionMode.ALLOW_MIX_PRECISION: "float16",
    PrecisionMode.ALLOW_MIX_PRECISION_BF16: "bfloat16",
}
_PASS = re.compile(r"Scope([a-z0-9]+)Pass", re.IGNORECASE)


@dataclass(frozen=True, init=False)
class Precision:
    """How a graph's float types are chosen.

    `mode` is a v1 or v2 name, and defaults to the SoC's for inference or for `training`. `hf32`
    is one flag, or a pair for Conv and MatMul, and defaults to the SoC's too. `fusions` names
    scope fusion passes. `weight_clip` is ATC's `--is_weight_clip`: a constant that is cast to a
    narrower type is first clipped to that type's range.
    """

    mode: PrecisionMode | None
    keep: KeepList
    mix_list: MixList
    hf32: tuple[bool, bool] | None
    training: bool
    fusions: tuple[str, ...]
    weight_clip: bool

    def __init__(
        self,
        mode: str | None = None,
        *,
        keep: KeepList | Iterable[str] = (),
        mix_list: MixList | None = None,
        hf32: bool | str | tuple[bool, bool] | None = None,
        training: bool = False,
        fusions: str | Iterable[str] = (),
        weight_clip: bool = True,
    ) -> None:
        if weight_clip not in (False, True):
            raise UsageError(f"weight_clip must be True or False, not {weight_clip!r}")
        if not isinstance(mix_list, MixList | None):
            raise UsageError(f"mix_list must be a MixList, not {type(mix_list).__name__}")
        vars(self).update(
            mode=None if mode is None else PrecisionMode.parse(mode),
            keep=keep if isinstance(keep, KeepList) else KeepList(keep),
            mix_list=mix_list or MixList(),
            hf32=None if hf32 is None else _hf32_flags(hf32),
            training=bool(training),
            fusions=_fusion_names(fusions),
            weight_clip=bool(weight_clip),
        )


def graph_rules(device: Device) -> GraphRules:
    """The rules by which the device's SoC runs graphs."""
    if (rules := _rules_of(device.chip)) is None:
        raise BackendError(f"backend {device.soc.backend} has no rules for running graphs")
    return rules


def resolve_mode(precision: Precision, device: Device) -> PrecisionMode:
    """The mode that applies on the device. Refuses what the SoC lacks."""
    rules = graph_rules(device)
    mode = precision.mode or (rules.training_mode if precision.training else rules.inference_mode)
    if mode not in rules.modes:
        raise lack_of(f"precision mode {mode}", device, lambda others: mode in others.modes)
    if any(precision.hf32 or ()) and not rules.hf32:
        raise lack_of("HF32", device, lambda others: bool(others.hf32))
    return mode


def lack_of(what: str, device: Device, has_it: Callable[[GraphRules], bool]) -> NpuError:
    """The error for something that the SoC's rules for graphs do not offer."""
    return lack_error(*graph_lack(what, device, has_it))


def graph_lack(what: str, device: Device, has_it: Callable[[GraphRules], bool]) -> Lack:
    """That the SoC lacks something for graphs, and which SoCs have it."""
    return device.chip.lack(what, lambda chip: bool((rules := _rules_of(chip)) and has_it(rules)))


def _rules_of(chip: Chip) -> GraphRules | None:
    rules: GraphRules | None = chip.hooks.npucore_graph_rules(soc=chip.soc)
    return rules


def _hf32_flags(given: object) -> tuple[bool, bool]:
    if isinstance(given, str):
        text = given.strip().casefold()
        digits = {"true": "11", "false": "00", "1": "11", "0": "00"}.get(text, text)
        if digits in ("00", "01", "10", "11"):
            return digits[0] == "1", digits[1] == "1"
    match given:
        case bool():
            return given, given
        case (bool() as conv, bool() as matmul):
            return conv, matmul
    raise UsageError(f"hf32 must be true, false, or a flag each for Conv and MatMul, not {given!r}")


def wishes_of(
    mode: PrecisionMode, origin: str, *, cube: bool, colour: str, produced: str | None
) -> tuple[str, list[str]]:
    """The reason, and the types, best first. `produced` is the type of the op's first producer."""
    match mode:
        case PrecisionMode.MUST_KEEP_ORIGIN_DTYPE:
            return mode.value, [origin]
        case PrecisionMode.FORCE_FP16:
            return mode.value, ["float16", origin, "float32"]
        case PrecisionMode.FORCE_FP32:
            return mode.value, ["float32", origin, "float16"]
        case PrecisionMode.ALLOW_FP32_TO_BF16:
            return mode.value, [origin, "bfloat16", "float16"]
    low = "float16" if origin == "float32" else origin
    if origin != "float16":
        low = _LOWER_TYPE.get(mode, low)
    unlisted = [low, origin, "float16"] if cube else [origin, low, "float16"]
    if mode not in _LOWER_TYPE:
        return mode.value, unlisted
    match colour:
        case "white":
            return "it is on the white list", [low, origin, "float16"]
        case "black":
            return "it is on the black list", [origin, low, "float16"]
    if produced:
        followed = low if produced == low else origin
        return "it is gray and follows its producer", [followed, *unlisted]
    return "it is gray and has no producer", unlisted


class Fused(NamedTuple):
    """The pass that took a node, and the name scope that the node was fused with."""

    fusion: str
    scope: str


def _fusion_names(given: str | Iterable[str]) -> tuple[str, ...]:
    """The passes in a comma list, or in a sequence."""
    listed = given.split(",") if isinstance(given, str) else given
    names = tuple(dict.fromkeys(filter(None, (str(name).strip() for name in listed))))
    for name in names:
        if not _PASS.fullmatch(name):
            raise UsageError(f"{name!r} is no scope fusion pass, such as ScopeLayerNormPass")
    return names


def fused_scope(node_name: str, fusions: Sequence[str]) -> Fused | None:
    """A fused scope acts as a single op, which rounds once.

    `ScopeLayerNormPass` takes the nodes in scopes such as `LayerNorm` and `out_layer_norm_2`.
    """
    scopes = node_name.split("/")[:-1]
    for fusion in fusions:
        subject = fusion[len("Scope") : -len("Pass")].casefold()
        for depth, scope in enumerate(scopes, 1):
            words = re.sub(r"[_.]\d+$|[_.]", "", scope).casefold()
            if subject in (words[-len(subject) :], words.rstrip("0123456789")[-len(subject) :]):
                return Fused(fusion, "/".join(scopes[:depth]))
    return None
