"""The on-chip memory that a Matmul object takes for itself."""

from typing import NamedTuple

from npucore.ascendc.buffers.tpipe import TPipe
from npucore.ascendc.enums import TPosition
from npucore.ascendc.matmul.config import Signature, Template
from npucore.ascendc.matmul.routes import Route
from npucore.ascendc.matmul.tiling import Shape, TCubeTiling
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow
from npucore.contract.operands import Access, Borrowed, Pointer
from npucore.isa.borrowing import clobber
from npucore.isa.load.convolution import borrow_registers
from npucore.isa.vector.masks import leave_mask
from npucore.machine.core import Core
from npucore.numerics.dtypes import UINT8, UINT64
from npucore.numerics.sizes import ceil_div

_WRITERS = {Space.L1: Pipe.MTE2, Space.L0A: Pipe.MTE1, Space.L0B: Pipe.MTE1, Space.L0C: Pipe.M}
# The fields of a tiling that say how many bytes the library takes from the TPipe.
_SHARED = {Space.L1: "share_l1_size", Space.L0C: "share_l0c_size"}


class _Need(NamedTuple):
    """The bytes of one memory that a tiling sets aside, and how far the library gets in them."""

    space: Space
    what: str
    claimed: int
    used: int


def _starts(core: Core) -> dict[Space, int]:
    """For `Core.state`: where the memory that all of a core's objects share begins."""
    return {}


class Buffers:
    """One object's part of L1, L0A, L0B and L0C, for one tiling."""

    def __init__(self, route: Route, signature: Signature, tiling: TCubeTiling) -> None:
        self._route, self._core = route, route.core
        self._signature, self._tiling = signature, tiling
        self._writes: list[Access] = []
        for need in self._needs():
            start = 0 if route.remote else self._start(need.space)
            self._require(need, start)
            if not route.remote and need.space in _WRITERS and need.used:
                self._writes.append(self._borrow(need, start))

    def use(self, name: str, single: Shape) -> None:
        """A product on the caller's own core overwrites them, and some of its registers."""
        route, core = self._route, self._core
        if core.chip.rules.matmul.through_ub:
            self._require_local_workspace()
            self._use_mask(name, single)
        elif not route.remote:
            borrow_registers(core, name)
        for write in self._writes:
            pipe = _WRITERS[write.space]
            if pipe is Pipe.M:
                route.pulse_first(Pipe.MTE1, pipe)
            route.order(pipe, pipe)
            core.issue(name, pipe, Flow.SPOIL, clobber, (), (write,))

    def _size(self, space: Space) -> int:
        return self._core.chip.memory_map.sizes[space]

    def _needs(self) -> list[_Need]:
        signature, config, tiling = self._signature, self._signature.config, self._tiling
        m, n, k = tiling.base
        steps = [
            ceil_div(size, base) for size, base in zip(tiling.single, tiling.base, strict=True)
        ]
        # The library alternates between halves unless a field is 1, so an unset one means 2.
        halves = bool((tiling.db_l0a - 1) & (tiling.db_l0b - 1)) or config.is_a2b2_shared
        needs = []
        for space, shape, kind, double in (
            (Space.L0A, (m, k), signature.a, tiling.db_l0a),
            (Space.L0B, (k, n), signature.b, tiling.db_l0b),
        ):
            block, count = shape[0] * shape[1] * kind.dtype.size, 1 + (halves or double == 2)
            what = f"{count} x {shape[0]} x {shape[1]} {kind.dtype}"
            if halves and double == 0:
                what += " (a [[db_l0a]] and [[db_l0b]] of 0 mean two buffers)"
            used = block + self._size(space) // 2 * (halves and max(steps) > 1)
            needs.append(_Need(space, what, count * block, used))
        if signature.c.position is not TPosition.CO1:
            block, count = m * n * signature.accumulator.size, 1 + (tiling.db_l0c == 2)
            one = config.en_unit_flag and self._core.chip.offers(Feature.UNIT_FLAG, "mmad")
            what = f"{count} x {m} x {n} {signature.accumulator}"
            needs.append(_Need(Space.L0C, what, count * block, block * (1 if one else count)))
        biased = bool(tiling.is_bias) and config.enable_set_bias
        if biased and Space.BT in self._core.chip.memory_map.sizes:
            size = signature.accumulator.size
            what = f"a bias of {n} {signature.accumulator}"
            needs.append(_Need(Space.BT, what, n * size, min(n, tiling.single.n) * size))
        if not signature.is_batched:
            needs.insert(0, self._need_of_l1(steps[2], biased))
        return needs

    def _need_of_l1(self, steps_k: int, biased: bool) -> _Need:
        """The blocks of A come first, then those of B, the bias and the scales."""
        signature, tiling = self._signature, self._tiling
        (m, n, k), size = tiling.base, signature.a.dtype.size
        depth_a, depth_b = tiling.depth_a1, tiling.depth_b1
        what = f"{depth_a} x {m} x {k} of A and {depth_b} x {k} x {n} of B"
        rest = n * (biased * signature.bias.dtype.size + signature.quantizes * UINT64.size)
        claimed = (depth_a * m + depth_b * n) * k * size + rest
        if rest or signature.config.template is Template.MDL:
            return _Need(Space.L1, what, claimed, claimed)
        filled = min(depth_b, max(steps_k * tiling.step_n, 2))
        return _Need(Space.L1, what, claimed, (depth_a * m + filled * n) * k * size)

    def _start(self, space: Space) -> int:
        """The first object takes the shared bytes from the TPipe."""
        starts = self._core.state(_starts)
        if space not in starts:
            arena = self._core.state(TPipe).arena(space)
            starts[space] = 0 if space is Space.BT else arena.next
            shared = getattr(self._tiling, _SHARED[space]) if space in _SHARED else 0
            if (size := min(shared, arena.stop - arena.next)) > 0:
                arena.claim("Matmul", 1, size)
        return starts[space]

    def _require(self, need: _Need, start: int) -> None:
        core, room = self._core, self._size(need.space)
        if start + max(need.claimed, need.used) <= room:
            return
        message = (
            f"the tiling puts {need.what} in {need.space}: {need.claimed} bytes"
            f"{f' after {start} of your own' * bool(start)}, and {core.chip.soc.name} has {room}"
        )
        hint = "choose smaller [[base_m]], [[base_n]] or [[base_k]]"
        if need.space is Space.L1:
            hint = f"lower [[depth_a1]] or [[depth_b1]], or {hint}"
        if start + need.used > room:
            core.fail(Kind.CAPACITY, message, hint)
        core.report(Kind.NOT_PORTABLE, f"{message}; this product stays within that", hint)

    def _borrow(self, need: _Need, start: int) -> Access:
        space, stop = need.space, start + need.used
        remedy = (
            f"do not keep data in {space} across a Matmul call, and wait for both with a barrier"
        )
        if space in _SHARED:
            remedy = (
                f"take your buffers from the TPipe, with a [[{_SHARED[space]}]] of at least "
                f"{need.used} in the tiling; or do not keep data there across a Matmul call"
            )
        name = f"Matmul's bytes {start} to {stop} of {space}"
        region = Borrowed(self._core.storage(space), start, stop, name, remedy)
        return Pointer(region, start, UINT8).dense(need.used)

    def _use_mask(self, name: str, single: Shape) -> None:
        """Vector instructions pad ND rows that are not whole blocks, with masks that stay set."""
        (a, b, c, _, config), (m, n, k) = self._signature, single
        rows = ((a, m if a.is_trans else k), (b, k if b.is_trans else n), (c, n))
        for kind, width in rows:
            ragged = width * kind.dtype.size % BLOCK_BYTES
            if not kind.is_nz and (ragged or config.en_vec_nd2nz):
                lanes = BLOCK_BYTES // kind.dtype.size
                leave_mask(self._core, name, (1 << lanes) - 1)

    def _require_local_workspace(self) -> None:
        """Ascend C takes this from SetLocalWorkspace, so the kernel must leave room for it."""
        core, signature, (m, n, _) = self._core, self._signature, self._tiling.base
        biased = bool(self._tiling.is_bias) and signature.bias.in_gm
        needed = n * signature.bias.dtype.size * biased
        if signature.c.in_gm or not signature.c.is_nz:
            needed += m * n * signature.c.dtype.size
        needed = max(needed, self._tiling.trans_length * signature.config.trans_buffers)
        arena = core.state(TPipe).arena(Space.UB)
        if needed > (free := arena.stop - arena.next):
            core.report(
                Kind.CAPACITY,
                f"on {core.chip.soc.name} Matmul needs a local workspace of {needed} bytes in "
                f"UB, and the kernel's buffers leave {free}",
                "choose a smaller [[base_m]] or [[base_n]], or use fewer buffers",
            )
