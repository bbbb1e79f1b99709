"""The words that a backend may list for an instruction, and what they mean.

A word is a `Feature`, or a variant: one combination of types and modes that the instruction takes.
A variant must fit one of the instruction's forms, as `float32>float16:rint` fits
`type>type:rounding`.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Self

from npucore.contract.features import Feature
from npucore.contract.hardware import Pipe, Space
from npucore.numerics.dtypes import ELEMENT_TYPES
from npucore.support.errors import BackendError, did_you_mean

# What may stand for each name in a form. Any other name in a form stands for itself.
CHOICES: Mapping[str, Collection[str]] = {
    "type": ELEMENT_TYPES,
    "memory": tuple(Space.__members__),
    "pipe": tuple(Pipe.__members__),
    "rounding": ("none", "rint", "floor", "ceil", "round", "trunc", "odd"),
    "comparison": ("lt", "le", "eq", "ne", "ge", "gt"),
    "selection": ("repeated", "scalar", "tensor"),
    "order": ("value-index", "index-value", "only-value", "only-index"),
    "pattern": tuple(f"pattern-{number}" for number in range(1, 8)),
    "transposition": ("ND2ND_B16", "NCHW2NHWC", "NHWC2NCHW"),
    "merge": ("basic", "library"),
    "quant_mode": (
        *("NoQuant", "F322F16", "F322BF16", "DEQF16", "VDEQF16"),
        *("QF322B8_PRE", "VQF322B8_PRE", "REQ8", "VREQ8"),
    ),
    "deq_scale": ("DEQ_NONE", "DEQ", "VDEQ", "DEQ8", "VDEQ8", "DEQ16", "VDEQ16"),
    "atomic": ("atomic-add", "atomic-max", "atomic-min"),
    "batch": ("batch-NORMAL", "batch-BSNGD", "batch-SBNGD", "batch-BNGS1S2"),
    "dcci_dst": ("ALL", "UB", "OUT", "ATOMIC"),
    "barrier": ("ALL", "DDR", "UB", "SEQ"),
}

# The forms of every instruction that `FORMS` does not name.
PLAIN_FORMS = "type type>type"
FORMS = {
    "cast": "type>type:rounding type>type:scaled",
    "scalar_cast": "type:rounding",
    "compare": "type type:comparison type:register",
    "compare_scalar": "type type:comparison",
    "select": "type:selection",
    "whole_reduce_max": "type order",
    "whole_reduce_min": "type order",
    "gather_mask": "type pattern",
    "transpose": "type transposition:type",
    "mrg_sort": "type merge",
    "get_sort_len": "pairs",
    "data_copy": "type type>type:BT",
    "data_copy_nd2nz": "type:memory>memory",
    "data_copy_enhanced": "type>type:deq_scale type>type:in",
    "load_data": "type type:transposed",
    "load_data_3d_v2": "type type:transposed",
    "init_const_value": "type:memory",
    "mmad": "type*type>type",
    "mmad_with_sparse": "type*type>type",
    "fixpipe": "type>type:quant_mode COLUMN_MAJOR",
    "register_matmul": "type:type>type type+type atomic batch",
    "get_value": "memory",
    "set_value": "memory",
    "data_cache_clean_and_invalid": "dcci_dst",
    "data_sync_barrier": "barrier",
    "icache_preload": "core<limit",
    "cross_core_set_flag": "pipe",
    "dump_tensor": "type bool memory",
    "dump_acc_chk_point": "type bool memory",
    "list_tensor_desc": "memory",
    "pop_stack_buffer": "whole",
}

_FEATURES = {feature.value: feature for feature in Feature}
_SEPARATORS = re.compile(r"([:<>*+])")
_USUAL_TYPE_NAMES = {"half": "float16", "fp16": "float16", "float": "float32", "fp32": "float32"}
_ALTERNATIVES_SHOWN = 8


class TableWord(str):
    """A word that knows its file, so that an error can name the file."""

    file: str

    @classmethod
    def read_from(cls, file: str, text: str) -> Self:
        word = cls(text)
        word.file = file
        return word


class InstructionSet:
    """The answers to `npucore_instruction_set`, united, checked and sorted by their meaning."""

    def __init__(
        self,
        answers: Iterable[Mapping[str, Iterable[str]]],
        added: Collection[str],
        core_kinds: Iterable[str],
    ) -> None:
        """The instructions in `added` are a plugin's, which chooses their variants freely."""
        words: dict[str, set[str]] = {name: set() for name in added}
        for answer in answers:
            for name, row in answer.items():
                words.setdefault(name, set()).update(row)
        self._core_kinds = tuple(core_kinds)
        self.variants: dict[str, frozenset[str]] = {}
        self.features: dict[str, frozenset[Feature]] = {}
        for name, row in words.items():
            features = frozenset(row & _features_of(name))
            self.features[name] = frozenset(_FEATURES[word] for word in features)
            self.variants[name] = frozenset(map(str, row - features))
            if name not in added:
                _check_variants(name, frozenset(row - features), self._core_kinds)

    def limit(self, name: str, core_kind: str) -> int | None:
        """The number in the variant `core<limit` for this kind of core, if there is one."""
        limits = dict(variant.split("<") for variant in self.variants[name])
        return int(limits[core_kind]) if core_kind in limits else None

    def alternatives(self, name: str, variant: str) -> str:
        """A hint that lists the nearest variants: types for a type, and modes for a mode."""

        def subject(word: str) -> str | None:
            parts = _SEPARATORS.split(word)
            if any(part in ELEMENT_TYPES or part == "bool" for part in parts):
                return "type"
            return _form_of(name, word, self._core_kinds)

        def distance(other: str) -> int:
            pairs = zip(
                _SEPARATORS.split(variant)[::2], _SEPARATORS.split(other)[::2], strict=False
            )
            return -sum(ours == theirs for ours, theirs in pairs)

        alike = [each for each in self.variants.get(name, ()) if subject(each) == subject(variant)]
        shown = sorted(sorted(alike), key=distance)[:_ALTERNATIVES_SHOWN]
        more = ", ..." if len(alike) > len(shown) else ""
        return f"here [[{name}]] takes {', '.join(shown)}{more}" if shown else ""


def meant_type(word: str) -> str:
    """A clause that names the type that an unknown word probably means, or ""."""
    return did_you_mean(_USUAL_TYPE_NAMES.get(word, word), ELEMENT_TYPES)


@cache
def _features_of(name: str) -> frozenset[str]:
    return frozenset(word for word, feature in _FEATURES.items() if name in feature.instructions)


def _forms_of(name: str) -> list[str]:
    return FORMS.get(name, PLAIN_FORMS).split()


@cache  # each device of a process checks the same rows
def _check_variants(name: str, words: frozenset[str], core_kinds: tuple[str, ...]) -> None:
    for word in sorted(words):
        if _form_of(name, word, core_kinds) is None:
            source = word.file if isinstance(word, TableWord) else "npucore_instruction_set"
            raise BackendError(f"{source}: {name}: {_problem(name, word, core_kinds)}")


def _form_of(name: str, word: str, core_kinds: tuple[str, ...]) -> str | None:
    return next((f for f in _forms_of(name) if _misfits(word, f, core_kinds) == []), None)


def _misfits(
    word: str, form: str, core_kinds: tuple[str, ...]
) -> list[tuple[str, Collection[str]]] | None:
    """Each wrong part of `word`, with what may stand there. None if its separators differ."""
    parts, slots = _SEPARATORS.split(word), _SEPARATORS.split(form)
    if parts[1::2] != slots[1::2]:
        return None
    wrong: list[tuple[str, Collection[str]]] = []
    for part, slot in zip(parts[::2], slots[::2], strict=True):
        if slot == "limit":
            if not part.isdecimal():
                wrong.append((part, ["a whole number"]))
        elif part not in (allowed := core_kinds if slot == "core" else CHOICES.get(slot, [slot])):
            wrong.append((part, allowed))
    return wrong


def _problem(name: str, word: str, core_kinds: tuple[str, ...]) -> str:
    if word in _FEATURES:
        owners = ", ".join(_FEATURES[word].instructions)
        return f"the feature {word!r} does not apply to {name}; it applies to {owners}"
    attempts = [wrong for form in _forms_of(name) if (wrong := _misfits(word, form, core_kinds))]
    part, known = word, sorted(_features_of(name))
    if attempts:
        part = min(attempts, key=len)[0][0]
        fitting = [each for wrong in attempts for at, ok in wrong if at == part for each in ok]
        known = list(dict.fromkeys(fitting + known if part == word else fitting))
    elif not did_you_mean(word, known):
        return f"{word!r} must have the form {' or '.join(_forms_of(name))}"
    advice = did_you_mean(_USUAL_TYPE_NAMES.get(part, part), known) or f"; use {', '.join(known)}"
    return f"unknown word {part!r}{'' if part == word else f' in {word!r}'}{advice}"
