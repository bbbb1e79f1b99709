"""Following unwritten elements through torch's operators, to where they start to matter.

As in a kernel, padding may be copied, computed on and then dropped. It is an error once it becomes
a Python number. An operator that has no rule here gets a warning, and its results count as written.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from npucore.asc._torch.places import refuse_mixing, storage_of, storages_in, tensors_in
from npucore.asc._torch.unwritten import USES, Holes, codes_of, shadow_of
from npucore.contract.findings import Severity
from npucore.memory.shadow import SHADOWS, Visit, forget
from npucore.numerics.dtypes import Array


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Names are aten's, without the final underscore of the form that works in place.
_READS_NOTHING = _names("""
    empty_like zeros_like ones_like full_like rand_like randn_like randint_like new_empty new_zeros
    new_ones new_full new_empty_strided _unsafe_view set resize resize_as is_same_size is_set_to
    is_pinned record_stream _has_compatible_shallow_copy_type
""")
_REPLACES_SELF = _names("""
    fill zero copy normal uniform random bernoulli exponential geometric cauchy log_normal
""")
_ADDS_TO_SELF = _names("addmm addmv addr addbmm baddbmm")
_COPIES = _names("_to_copy clone copy")
_KEEPS_LANES = _COPIES | _names("fill lift_fresh_copy floor_divide")
# Each element of the result is one of those in the parameters below, or a constant.
_MOVES = _names("""
    cat stack index index_select gather take masked_select flip roll repeat tril triu embedding
    constant_pad_nd where masked_fill masked_scatter index_put _index_put_impl index_copy index_fill
    put scatter slice_scatter select_scatter diagonal_copy
""")
_MOVED = _names("self tensors src source values value other weight")
# These combine with what is there, so that a hole stays a hole.
_ACCUMULATES = _names("index_add scatter_add scatter_reduce index_reduce scatter index_put put")
_REDUCES = _names("""
    sum nansum mean prod amax amin max min aminmax argmax argmin any all var std var_mean std_mean
    linalg_vector_norm logsumexp count_nonzero
""")
_ALONG_ROWS = _names("_softmax _log_softmax")
_TO_PYTHON = _names("_local_scalar_dense equal allclose is_nonzero")
# A written operand with this truth settles an integer or boolean result by itself.
_SETTLED_BY = {
    "mul": False,
    "bitwise_and": False,
    "logical_and": False,
    "bitwise_or": True,
    "logical_or": True,
}


class OperatorMode(TorchDispatchMode):  # type: ignore[misc]
    """Entered only around a call that has unwritten operands, or operands on several devices."""

    def __init__(self, *, refuses_mixing: bool) -> None:
        super().__init__()
        self._refuses_mixing = refuses_mixing

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch would load its compiler, which takes seconds."""
        return False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.namespace != "aten":
            return _Call(func, args, kwargs).run_unseen()
        with torch._C.DisableTorchFunction():
            # In inference mode, torch leaves it to us to take composite operators apart.
            keys = torch._C.DispatchKey
            has_kernel = func.has_kernel_for_dispatch_key
            if has_kernel(keys.CompositeImplicitAutograd) and not has_kernel(keys.CPU):
                with self:
                    return func.decompose(*args, **kwargs)
            call = _Call(func, args, kwargs)
            if self._refuses_mixing:
                refuse_mixing(func.overloadpacket.__name__, list(call.given.values()), call.written)
            return call.run()


def _last_visit(storage: Any) -> Visit | None:
    return next(reversed(SHADOWS[storage].visits), None) if storage in SHADOWS else None


class _Call:
    """One aten operator with its arguments."""

    def __init__(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._func, self._args, self._kwargs = func, args, kwargs
        self._name: str = func.overloadpacket.__name__.removesuffix("_")
        parameters = func._schema.arguments
        self.given = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
        changed = [each for each in parameters if each.alias_info and each.alias_info.is_write]
        self.written = list(tensors_in([self.given.get(each.name) for each in changed]))
        self._outs = {each.name for each in changed if each.kwarg_only}
        self._in_place = len(self._outs) < len(changed)

    def run(self) -> Any:
        name, func = self._name, self._func
        if func.is_view or name in _READS_NOTHING or torch.Tag.inplace_view in func.tags:
            return self._apply()
        if self._in_place and name in ("_foreach_zero", "_foreach_copy"):
            return self._one_by_one()
        if self.given.get("include_self") is False:
            self.given["reduce"] = "amax"  # for the codes alone
            return self._move()
        combines = "reduce" in self.given or self.given.get("accumulate") or "_add" in name
        if self._in_place and name in _ACCUMULATES and combines:
            return self._accumulate()
        if name in _MOVES and not combines:
            return self._move()
        # With a `beta` of 0, `addmm` and similar operators ignore even NaN.
        ignores_self = name in _REPLACES_SELF or (
            name in _ADDS_TO_SELF and self.given.get("beta") == 0
        )
        unread = self._outs | ({"self"} if ignores_self else set())
        holes = self._holes_in(lambda parameter: parameter not in unread)
        if holes and name in _TO_PYTHON:
            # One error speaks for all operands, so no copy among them is warned of later.
            for each in holes.values():
                each.drop()
            next(iter(holes.values())).report(USES, Severity.ERROR)
            return self._apply()
        mask = self._spread(holes, unread) if holes else None
        if holes and mask is None:
            return self._give_up(holes)
        result = self._apply()
        for target in self.written or tensors_in(result):
            self._settle(target, mask, holes)
        return result

    def run_unseen(self) -> Any:
        """An operator of the user's own. Its launches are followed, but not its other writes."""
        before = [(each, _last_visit(each)) for each in storages_in(self.written)]
        result = self._apply()
        for storage, visit in before:
            if _last_visit(storage) is visit:
                forget(storage)
        return result

    def _apply(self) -> Any:
        return self._func(*self._args, **self._kwargs)

    def _holes_in(self, wanted: Callable[[str], bool]) -> dict[int, Holes]:
        """By the tensor's id."""
        operands = [value for parameter, value in self.given.items() if wanted(parameter)]
        return {id(each): found for each in tensors_in(operands) if (found := Holes.of(each))}

    def _spread(self, holes: dict[int, Holes], unread: set[str]) -> Array | None:
        """Which elements of the result take in unwritten ones, if a rule says so."""
        name, masks = self._name, [each.mask for each in holes.values()]
        if name in _KEEPS_LANES or torch.Tag.pointwise in self._func.tags:
            mask: Array = reduce(np.logical_or, masks)
            for known in self._settled(holes, unread):
                mask = mask & ~known
            return mask
        if name in _REDUCES | _ALONG_ROWS and id(self.given["self"]) in holes:
            dim = self.given.get("dim")
            axes = (dim,) if isinstance(dim, int) else tuple(dim or ())
            keep = name in _ALONG_ROWS or bool(self.given.get("keepdim"))
            return np.asarray(masks[0].any(axes if masks[0].ndim and axes else None, keepdims=keep))
        return None

    def _settled(self, holes: dict[int, Holes], unread: set[str]) -> Iterator[Array]:
        """For each operand, where it decides the result whatever the other one holds."""
        operands = [value for parameter, value in self.given.items() if parameter not in unread]
        truth = _SETTLED_BY.get(self._name)
        if truth is None:
            return
        kind = torch.result_type(*operands)
        # Garbage may be NaN, which 0 does not cancel.
        if kind.is_floating_point or kind.is_complex or (truth and kind is not torch.bool):
            return
        for operand in operands:
            known = torch.as_tensor(operand).ne(0).numpy() == truth
            yield known & ~holes[id(operand)].mask if id(operand) in holes else np.asarray(known)

    def _settle(self, target: Any, mask: Array | None, holes: dict[int, Holes]) -> None:
        """All of `target` has been written: with holes where `mask` says."""
        if mask is not None and mask.any():
            if (code := self._code_in(target, holes, is_copy=self._name in _COPIES)) is not None:
                codes_of(target, SHADOWS[storage_of(target)])[...] = np.where(mask, code, -1)
                return
        else:
            for each in holes.values():
                each.drop()
        if (shadow := shadow_of(target)) is not None:
            shadow.put_to_use()
            codes_of(target, shadow)[...] = -1

    def _code_in(
        self, target: Any, holes: dict[int, Holes], *, is_copy: bool = False
    ) -> int | None:
        first = next(iter(holes.values()))
        code = first.pass_to(target, self._spelled, is_copy=is_copy)
        if code is None:
            first.report(f"{self._spelled} reads", Severity.WARNING)
        for other in holes.values():
            if other is not first:
                other.drop()
        return code

    def _give_up(self, holes: dict[int, Holes]) -> Any:
        for each in holes.values():
            each.report(f"{self._spelled} reads", Severity.WARNING)
        result = self._apply()
        for target in self.written:
            self._settle(target, None, {})
        return result

    def _one_by_one(self) -> None:
        single = getattr(torch.ops.aten, f"{self._name.removeprefix('_foreach_')}_").default
        for operands in zip(*(each for each in self._args if isinstance(each, list)), strict=True):
            _Call(single, operands, {}).run()

    def _accumulate(self) -> Any:
        holes = self._holes_in(lambda parameter: parameter != "self")
        return self._give_up(holes) if holes else self._apply()

    def _move(self) -> Any:
        """Let the operator move the codes as it moves the data."""
        if steering := self._holes_in(lambda name: name not in _MOVED | self._outs):
            return self._give_up(steering)
        # Most can work on the target's own codes, at a cost of just what they write.
        direct = self._in_place and self._name not in ("tril", "triu")
        holes = self._holes_in(lambda name: name in _MOVED and not (direct and name == "self"))
        if direct:
            self._move_in_place(holes)
            return self._apply()
        mask = self._on_codes(holes, 0, 1, torch.int8).numpy() != 0 if holes else None
        result = self._apply()
        self._settle(result, mask, holes)
        return result

    def _move_in_place(self, holes: dict[int, Holes]) -> None:
        target = self.given["self"]
        code = self._code_in(target, holes) if holes else None
        if (shadow := SHADOWS.get(storage_of(target)) if code else shadow_of(target)) is not None:
            if not holes:
                shadow.put_to_use()
            codes = torch.from_numpy(codes_of(target, shadow))
            self._on_codes(holes, -1, code or -1, codes.dtype, self=codes)

    def _on_codes(
        self, holes: dict[int, Holes], written: int, hole: int, dtype: Any, /, **ready: Any
    ) -> Any:
        def codes_for(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [codes_for(each) for each in value]
            if not isinstance(value, torch.Tensor):
                return written
            codes = torch.full(value.shape, written, dtype=dtype)
            if id(value) in holes:
                codes.masked_fill_(torch.from_numpy(holes[id(value)].mask), hole)
            return codes

        operands = {
            name: codes_for(value) if name in _MOVED else value
            for name, value in self.given.items()
            if name not in self._outs and name not in ready
        }
        return self._func.overloadpacket(**operands, **ready)

    @property
    def _spelled(self) -> str:
        return "a copy" if self._name in _COPIES else f"torch's {self._name}"
