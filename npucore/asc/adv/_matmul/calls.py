"""The Matmul object."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn, SupportsIndex

import numpy as np

from npucore.asc._enums import IterateMode, IterateOrder, MatmulPolicy
from npucore.asc._overloads import overloaded
from npucore.asc._pipe import TPipe
from npucore.asc._scalars import Int32
from npucore.asc._tensors import BaseTensor, GlobalAddress, GlobalTensor, LocalTensor
from npucore.asc.adv._matmul.configs import report_dropped_result
from npucore.asc.adv._matmul.params import MatmulConfig, MatmulType
from npucore.asc.adv._matmul.signature import check_fixed_sizes, signature_of
from npucore.asc.adv._matmul.tiling import TCubeTiling, translate
from npucore.asc.adv._typed import casting, typed
from npucore.ascendc.matmul import batches
from npucore.ascendc.matmul.batches import Batch
from npucore.ascendc.matmul.engine import Engine
from npucore.ascendc.matmul.outputs import Target
from npucore.ascendc.matmul.plan import Shape, Tiling, Whole
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe
from npucore.contract.instructions import Atomic
from npucore.contract.operands import Pointer
from npucore.machine.core import current_core
from npucore.numerics.dtypes import UINT64
from npucore.support.errors import NotModelledError, UsageError

_ATOMICS = {0: None, 1: Atomic.ADD, 2: Atomic.MAX, 3: Atomic.MIN}
# The server keeps both `iterate` and `iterate_all` if either is asked for.
_UNBATCHED = IterateMode.ITERATE_MODE_NORMAL | IterateMode.ITERATE_MODE_ALL


@typed
def register_matmul(
    pipe: TPipe, workspace: GlobalAddress, matmul: "Matmul", tiling: TCubeTiling | None = None
) -> None:
    """Start the object. In a mixed kernel the cube core only serves it, and runs no later line."""
    core = current_core()
    cube_only = core.spec.cube_only
    if cube_only is None:
        cube_only = all(Pipe.M in slot.kind.pipes for slot in core.core_plan.slots)
    engine = core.ops["register_matmul"](core, matmul._signature, workspace, cube_only)
    matmul._registered = engine
    if engine.route.remote and engine.route.objects > 1:
        core.report(
            Kind.NOT_PORTABLE,
            "pyasc can register only one Matmul in a mixed kernel: a second does not compile in "
            "the same block, and hangs in another, since the cube core never leaves the first",
            "use one object, with init or set_org_shape between its products",
        )
    if tiling is not None:
        engine.init(matmul._translate(tiling), registering=True)


class Matmul:
    """C = A B + bias, for one core's share of the matrices."""

    @partial(typed, name="Matmul")
    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: MatmulPolicy | None = MatmulPolicy.MatmulPolicy,
    ) -> None:
        self._config = config = matmul_config or MatmulConfig()
        self._signature = signature_of(a, b, c, bias or c, config, matmul_policy or 0)
        self._registered: Engine | None = None
        self._batch_sizes = (0, 0)
        self.a_dtype, self.b_dtype, self.c_dtype = a.dtype, b.dtype, c.dtype

    @property
    def _engine(self) -> Engine:
        if self._registered is None:
            current_core().fail(
                Kind.BAD_PARAMETER,
                "a Matmul is used before it is registered",
                "call asc.adv.register_matmul first",
            )
        return self._registered

    @typed
    def init(self, tiling: TCubeTiling) -> None:
        self._engine.init(self._translate(tiling))

    def _translate(self, tiling: TCubeTiling) -> Tiling:
        translated = translate(tiling)
        check_fixed_sizes(self._config, translated)
        if self._config.iterate_order != IterateOrder.UNDEF:
            translated.order = self._config.iterate_order == IterateOrder.ORDER_N
        return translated

    def _needs(self, call: str, switch: str, bits: int = 1) -> None:
        """A switch that is off removes the call from the server. A local object may still obey."""
        if not getattr(self._config, switch) & bits:
            current_core().report(
                Kind.BAD_PARAMETER if self._engine.route.remote else Kind.NOT_PORTABLE,
                f"{call} is used, but {switch} in the MatmulConfig leaves it out of the library",
                f"leave {switch} at its default",
            )

    def end(self) -> None:
        self._engine.end()

    @casting
    def set_org_shape(
        self,
        org_m: int,
        org_n: int,
        org_ka: int,
        org_kb: int | None = None,
        org_kc: int | None = None,
    ) -> None:
        """The sizes of the whole matrices. `org_kc` is C's width, where that is not B's."""
        self._needs("set_org_shape", "enable_set_org_shape")
        k_b = org_ka if org_kb is None else org_kb
        width = org_n if org_kb is None else org_kc or org_n
        self._engine.set_whole(Whole(org_m, org_n, org_ka, k_b, width))

    @casting
    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        self._needs("set_tail or set_single_shape", "enable_set_tail")
        self._engine.set_single(Shape(single_m, single_n, single_k))

    @casting
    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """This core's sizes, where they differ from the tiling's. -1 keeps one."""
        self.set_single_shape(tail_m, tail_n, tail_k)

    @overloaded
    def set_tensor_a(self, tensor: BaseTensor, transpose: bool | np.bool_ = False) -> None:
        self._engine.set_factor("a", _target(tensor), bool(transpose))

    @set_tensor_a.form
    def _scalar_a(self, scalar: float) -> None:
        self._engine.set_factor("a", float(scalar), False)

    @overloaded
    def set_tensor_b(self, tensor: BaseTensor, transpose: bool | np.bool_ = False) -> None:
        self._engine.set_factor("b", _target(tensor), bool(transpose))

    @set_tensor_b.form
    def _scalar_b(self, scalar: float) -> None:
        self._engine.set_factor("b", float(scalar), False)

    @typed
    def set_bias(self, tensor: BaseTensor) -> None:
        self._engine.set_bias(_target(tensor))

    def disable_bias(self) -> None:
        self._engine.inputs.bias = None

    @casting
    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        self._engine.configure("set_hf32")
        self._engine.inputs.set_hf32(enable_hf32, trans_mode)

    @casting
    def set_quant_scalar(self, quant_scalar: SupportsIndex) -> None:
        self._needs("set_quant_scalar", "enable_quant_vector")
        self._engine.set_quantization("set_quant_scalar", int(quant_scalar) % 2**64)

    @typed
    def set_quant_vector(self, quant_vector: GlobalTensor) -> None:
        if quant_vector.element is not UINT64:
            raise TypeError("set_quant_vector takes a GlobalTensor of uint64")
        self._needs("set_quant_vector", "enable_quant_vector")
        self._engine.set_quantization("set_quant_vector", quant_vector.moved(0))

    @casting
    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        if self._engine.route.remote:
            current_core().report(
                Kind.NOT_PORTABLE,
                "Ascend C has no set_batch_num in a mixed kernel; it does not compile there",
                "pass batch_a and batch_b to iterate_batch",
            )
        self._batch_sizes = batch_a, batch_b

    @casting
    def set_workspace(self, addr: GlobalTensor | GlobalAddress, size: int | None = None) -> None:
        """Where asynchronous results wait. As on the card, `size` limits nothing."""
        self._engine.workspace = addr.moved(0)

    @casting
    def set_self_define_data(self, data_ptr: GlobalAddress | SupportsIndex) -> None:
        """Only callbacks read this, and pyasc cannot declare any."""

    @typed
    def set_user_def_info(self, tiling_ptr: GlobalAddress) -> None:
        """Only callbacks read this, and pyasc cannot declare any."""
        self._engine.configure("set_user_def_info")

    @typed
    def set_sparse_index(self, index_global: GlobalTensor) -> NoReturn:
        raise NotModelledError("set_sparse_index needs a sparse B, which pyasc cannot declare")

    def get_offset_c(self) -> NoReturn:
        raise NotModelledError("get_offset_c is reserved, and its result is not documented")

    @typed
    def iterate(
        self,
        en_partial_sum: bool = False,
        sync: bool = True,
        local_c_matrix: BaseTensor | None = None,
    ) -> "MatmulIterator":
        """`with matmul.iterate() as count` runs its body once for each base tile."""
        self._needs("iterate", "iterate_mode", _UNBATCHED)
        return MatmulIterator(self, en_partial_sum, local_c_matrix, sync)

    @overloaded
    @typed
    def get_tensor_c(
        self,
        tensor: BaseTensor,
        en_atomic: int = 0,
        en_sequential_write: bool = False,
        sync: bool = True,
        optional_tensor: LocalTensor | None = None,
    ) -> None:
        """Take the latest tile: to its place in C, or packed with `en_sequential_write`."""
        if optional_tensor is not None and not isinstance(tensor, GlobalTensor):
            raise TypeError("with optional_tensor, get_tensor_c's first tensor must be in GM")
        self._needs("get_tensor_c", "enable_get_tensor_c")
        engine, atomic = self._engine, _atomic("get_tensor_c", en_atomic)
        engine.get_tensor_c(_target(tensor), atomic, en_sequential_write, sync)
        if optional_tensor is not None:
            engine.copy_back(_target(optional_tensor), tensor)

    @get_tensor_c.form
    @partial(typed, name="Matmul.get_tensor_c")
    def _tile_in_workspace(
        self, en_atomic: int = 0, en_sequential_write: bool = False, sync: bool = True
    ) -> GlobalTensor:
        # The tile is already written, so the card ignores the first two as well.
        _require_asynchronous("get_tensor_c without a tensor", sync)
        report_dropped_result("get_tensor_c", "pass the tensor that is to take the tile")
        base = self._engine.tiling.base
        return _global(self._engine.next_cached("get_tensor_c"), base.m * base.n)

    @typed
    def async_get_tensor_c(self, c: LocalTensor) -> None:
        self._engine.fetch_cached("async_get_tensor_c", _target(c))

    def wait_get_tensor_c(self) -> None:
        self._engine.require_client("wait_get_tensor_c")
        self._engine.route.pulse(Pipe.MTE2, Pipe.V)

    @typed
    def iterate_all(
        self,
        tensor: BaseTensor,
        en_atomic: int = 0,
        sync: bool = True,
        en_sequential_write: bool | None = None,
        wait_iterate_all: bool | None = None,
        fake_msg: bool | None = None,
    ) -> None:
        """Compute all of this core's C."""
        self._needs("iterate_all", "iterate_mode", _UNBATCHED)
        for_gm = (en_sequential_write, wait_iterate_all, fake_msg)
        if isinstance(tensor, LocalTensor) and any(value is not None for value in for_gm):
            raise UsageError("iterate_all into a LocalTensor takes only en_atomic and sync")
        if fake_msg:
            raise NotModelledError(
                "iterate_all with fake_msg needs a shared operand, which pyasc cannot declare"
            )
        waits = _waits("iterate_all", wait_iterate_all, sync, tensor)
        self._engine.iterate_all(
            _target(tensor),
            _atomic("iterate_all", en_atomic),
            bool(en_sequential_write),
            sync,
            waits,
        )

    def wait_iterate_all(self) -> None:
        self._engine.wait("wait_iterate_all")

    def iterate_batch(self, tensor: BaseTensor, *args: Any, **kwargs: Any) -> None:
        """One product for each matrix of the larger batch, in the mixed or the cube-only form."""
        self._needs("iterate_batch", "iterate_mode", IterateMode.ITERATE_MODE_BATCH)
        # Given by position, the two forms look alike. C++ tells them apart by the kernel's mode.
        by_position = len(args) >= 2 and (self._engine.route.remote or not any(self._batch_sizes))
        form = self._batch_of if by_position or "batch_b" in kwargs else self._batch_as_set
        form(tensor, *args, **kwargs)

    @partial(typed, name="Matmul.iterate_batch")
    def _batch_of(
        self,
        tensor: BaseTensor,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        en_partial_sum: bool | None = None,
        en_atomic: int | None = None,
        sync: bool = True,
        wait_iterate_batch: bool | None = None,
    ) -> None:
        if en_sequential_write != isinstance(tensor, LocalTensor):
            raise UsageError("iterate_batch needs en_sequential_write for UB, and not for GM")
        if en_partial_sum:
            raise NotModelledError("iterate_batch with en_partial_sum")
        batch = Batch(batch_a, batch_b, matrix_stride_a, matrix_stride_b, matrix_stride_c)
        waits = _waits("iterate_batch", wait_iterate_batch, sync, tensor)
        atomic = _atomic("iterate_batch", en_atomic or 0)
        batches.iterate_batch(self._engine, _target(tensor), batch, atomic, sync, waits)

    @partial(typed, name="Matmul.iterate_batch")
    def _batch_as_set(
        self,
        tensor: BaseTensor,
        en_partial_sum: bool,
        en_atomic: int,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
    ) -> None:
        strides = (matrix_stride_a, matrix_stride_b, matrix_stride_c)
        self._batch_of(
            tensor, *self._batch_sizes, en_sequential_write, *strides, en_partial_sum, en_atomic
        )

    vars(iterate_batch)["forms"] = (_batch_of, _batch_as_set)

    def wait_iterate_batch(self) -> None:
        self._engine.wait("wait_iterate_batch")

    @casting
    def iterate_n_batch(
        self,
        batch_loop: int,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        sync: bool = True,
        wait_iterate_batch: bool = False,
    ) -> None:
        """`iterate_batch`, `batch_loop` times over, into the memory of `set_workspace`."""
        self._needs("iterate_n_batch", "iterate_mode", IterateMode.ITERATE_MODE_N_BATCH)
        if en_sequential_write:
            raise NotModelledError("iterate_n_batch with en_sequential_write")
        batch = Batch(batch_a, batch_b, matrix_stride_a, matrix_stride_b, matrix_stride_c)
        batches.iterate_n_batch(self._engine, batch_loop, batch, sync, bool(wait_iterate_batch))

    @overloaded
    @typed
    def get_batch_tensor_c(
        self, batch_a: int, batch_b: int, en_sequential_write: bool = False, sync: bool = True
    ) -> GlobalTensor:
        """The next results of an asynchronous `iterate_n_batch`. The third argument is reserved."""
        _require_asynchronous("get_batch_tensor_c", sync)
        report_dropped_result("get_batch_tensor_c", "pass a LocalTensor to take the results")
        engine, size = self._engine, max(batch_a, batch_b)
        m, n, _ = engine.tiling.single
        return _global(engine.next_cached("get_batch_tensor_c"), size * m * n)

    @get_batch_tensor_c.form
    @partial(typed, name="Matmul.get_batch_tensor_c")
    def _batch_into_ub(
        self,
        tensor: LocalTensor,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool = False,
        sync: bool = True,
    ) -> None:
        _require_asynchronous("get_batch_tensor_c", sync)
        batches.fetch_batch(self._engine, tensor, Batch(batch_a, batch_b))


class MatmulIterator(Iterator[int]):
    """What `Matmul.iterate` gives. A kernel's `with matmul.iterate()` runs as a loop over it."""

    @partial(typed, name="MatmulIterator")
    def __init__(
        self, matmul: Matmul, partial_sum: bool, local_c_matrix: BaseTensor | None, sync: bool
    ) -> None:
        self._step = partial(matmul._engine.iterate, partial_sum, sync, local_c_matrix)
        self._count = -1

    def __next__(self) -> int:
        if not self._step():
            raise StopIteration
        self._count += 1
        return Int32(self._count)

    def __enter__(self) -> NoReturn:
        raise NotModelledError(
            "a MatmulIterator that is kept for later, or shares its `with`; "
            "write `with matmul.iterate() as count:` in an asc.jit function"
        )

    def __exit__(self, *exception: object) -> None:
        """Never reached, but `with` looks for it first."""


def _target(tensor: BaseTensor) -> Target:
    return Target(tensor.moved(0), int(tensor.get_size()) if isinstance(tensor, LocalTensor) else 0)


def _global(start: Pointer, length: int) -> GlobalTensor:
    tensor = GlobalTensor()
    tensor.set_global_buffer(GlobalAddress(start.region, start.offset, start.element), length)
    return tensor


def _atomic(call: str, en_atomic: int) -> Atomic | None:
    if en_atomic not in _ATOMICS:
        raise UsageError(
            f"{call} takes en_atomic 0 (off), 1 (add), 2 (max) or 3 (min), not {en_atomic}"
        )
    return _ATOMICS[en_atomic]


def _waits(call: str, asked: int | None, sync: bool, tensor: BaseTensor) -> bool:
    if asked and sync:
        raise UsageError(f"{call} with wait_{call} needs sync=False")
    if not sync and isinstance(tensor, LocalTensor):
        raise UsageError(f"{call} with sync=False needs a GlobalTensor: no result would reach UB")
    return bool(asked)


def _require_asynchronous(what: str, sync: bool) -> None:
    if sync:
        raise UsageError(f"{what} needs sync=False")
