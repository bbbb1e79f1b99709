"""Checks of the kernel-launch hooks."""

from collections import Counter
from itertools import chain

import numpy as np

from npucore import asc
from npucore.contract.findings import Kind
from npucore.contract.hardware import (
    CorePlan,
    CoreRules,
    FftsRules,
    KernelMode,
    Pipe,
    Soc,
    core_name,
)
from npucore.numerics.dtypes import DTYPES
from npucore.testing.conformance import bench
from npucore.testing.conformance.answers import Inapplicable, Problems, ask
from npucore.testing.conformance.kernels import SIDE, TILE, fractal_product, queued_add

_BLOCKS = 3


def core_rules(soc: Soc) -> Problems:
    rules: CoreRules = ask(soc, "npucore_core_rules", required=True)
    if rules.event_ids < 1:
        yield f"event_ids is {rules.event_ids}, so no pipe can signal another"
    if rules.cache_line < 0 or rules.cache_line.bit_count() > 1:
        yield f"cache_line is {rules.cache_line}, which is neither 0 nor a power of two"
    if not rules.saturation:
        yield "there is no saturation mode"
    for name in sorted(set(chain(*rules.saturation.values())) - DTYPES.keys()):
        yield f"saturation lists {name!r}, which is no dtype"
    for name, count in Counter(kind.name for kind in rules.kinds).items():
        if count > 1:
            yield f"{count} kinds of core are called {name}"
    for kind in rules.kinds:
        if Pipe.S not in kind.pipes:
            yield f"core {kind.name} lacks the scalar pipe S, which runs the kernel"
        for first, second in sorted(kind.events | kind.auto_synced):
            if lacking := sorted({first, second} - kind.pipes):
                pair = f"{first.name}_{second.name}"
                yield f"core {kind.name} orders {pair}, but has no pipe {lacking[0].name}"
        for (first, second), ids in kind.preset_events.items():
            if (first, second) not in kind.events or ids > rules.event_ids:
                yield f"core {kind.name} presets {ids} of {first.name}_{second.name}, but has fewer"


def _plans(soc: Soc) -> dict[KernelMode, CorePlan]:
    plans = {mode: ask(soc, "npucore_plan_cores", mode=mode, blocks=_BLOCKS) for mode in KernelMode}
    return {mode: plan for mode, plan in plans.items() if plan is not None}


def core_plans(soc: Soc) -> Problems:
    kinds = [kind.name for kind in ask(soc, "npucore_core_rules").kinds]
    plans = _plans(soc)
    if KernelMode.AIV_ONLY not in plans:
        yield "there are no cores for AIV_ONLY, the mode of a vector kernel"
    for mode, plan in plans.items():
        if not plan.slots or plan.resident_blocks < 1:
            yield f"{mode} has no core, or no resident block; answer None for a mode that is absent"
        for slot in plan.slots:
            if slot.kind.name not in kinds:
                yield f"{mode} takes a core of kind {slot.kind.name}, which the core rules lack"
            if not 0 <= slot.sub_block < slot.task_ratio:
                yield f"{mode} has sub_block {slot.sub_block} with task_ratio {slot.task_ratio}"
        names = Counter(core_name(slot, block) for block in range(_BLOCKS) for slot in plan.slots)
        if twice := [name for name, count in names.items() if count > 1]:
            yield f"in {mode}, two cores are both called {twice[0]}"


def ffts_rules(soc: Soc) -> Problems:
    rules: FftsRules | None = ask(soc, "npucore_ffts_rules")
    if rules is None:
        if "cross_core_set_flag" not in (ask(soc, "npucore_instruction_set") or {}):
            raise Inapplicable("the backend has no FFTS flags")
        yield "cross_core_set_flag is listed, but there are no FFTS rules"
        return
    kinds = {kind.name for kind in ask(soc, "npucore_core_rules").kinds}
    named = {name for route in rules.routes for name in (route.senders, route.receivers)}
    for name in sorted({*named, *rules.kind_barrier, *rules.mixed_barrier} - kinds):
        yield f"the rules name cores of kind {name}, which the core rules lack"
    modes = {route.mode for route in rules.routes}
    fields = (1, max(modes, default=0) << rules.mode_shift, rules.flags - 1 << rules.flag_shift)
    if sum(fields) != fields[0] | fields[1] | fields[2]:
        yield "mode_shift and flag_shift make the fields of a message overlap"
    for kind, steps in chain(rules.kind_barrier.items(), rules.mixed_barrier.items()):
        for step in steps:
            if not 0 <= step.flag < rules.flags:
                yield f"a barrier of {kind} uses flag {step.flag}, but there are {rules.flags}"
            if step.mode is not None and step.mode not in modes:
                yield f"a barrier of {kind} sets a flag in mode {step.mode}, which has no route"


def vector_kernel(soc: Soc) -> Problems:
    tiles = 3
    x, y = (bench.small_numbers(soc, _BLOCKS * tiles * TILE, seed) for seed in (0, 1))
    z = np.zeros_like(x)
    errors = bench.errors_of(soc, lambda _: queued_add[_BLOCKS](x, y, z, tiles))
    what = "a correct kernel that adds through queues"
    yield from bench.expect_clean(what, errors) or bench.differences(what, z, x + y)


def cube_kernel(soc: Soc) -> Problems:
    variants = ask(soc, "npucore_instruction_set")
    if "float16*float16>float32" not in variants.get("mmad", ()):
        raise Inapplicable("the backend has no mmad from float16 to float32")
    a, b = np.random.default_rng(0).integers(-9, 10, (2, SIDE, SIDE)).astype(np.float16)
    c = np.zeros((SIDE, SIDE), np.float32)
    errors = bench.errors_of(soc, lambda _: fractal_product[1](a, b, c, int("fixpipe" in variants)))
    what, product = "a correct kernel that multiplies through queues", a.astype(c.dtype) @ b.T
    yield from bench.expect_clean(what, errors) or bench.differences(what, c, product)


def missing_sync(soc: Soc) -> Problems:
    errors = bench.double(soc, event=ask(soc, "npucore_core_rules").event_ids - 1)
    yield from bench.expect_clean("a correct kernel that uses the last event id", errors)
    errors = bench.double(soc, synced=False)
    yield from bench.expect_fault("an add that does not wait for its load", errors, Kind.RACE)


def kernel_modes(soc: Soc) -> Problems:
    ffts: FftsRules | None = ask(soc, "npucore_ffts_rules")
    for mode, plan in _plans(soc).items():
        bodies = {"an empty kernel": lambda _: asc.pipe_barrier(asc.PipeID.PIPE_ALL)}
        kinds = {slot.kind.name for slot in plan.slots}
        if ffts and mode not in ffts.unscheduled:
            if len(kinds) > 1 and ffts.mixed_barrier:
                bodies["sync_all among all cores"] = lambda _: asc.sync_all(is_aiv_only=False)
            elif kinds <= ffts.kind_barrier.keys():
                bodies["sync_all"] = lambda _: asc.sync_all()
        for what, body in bodies.items():
            errors = bench.probe(soc, body, mode, min(_BLOCKS, plan.resident_blocks))
            yield from bench.expect_clean(f"{what} in {mode}", errors)
