"""The Matmul object, in pyasc's forms."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

from npucore.asc._dtypes import DataType
from npucore.asc._pipe import TPipe
from npucore.asc._scalars import Int32
from npucore.asc._tensors import BaseTensor, GlobalAddress, GlobalTensor, LocalTensor
from npucore.asc.adv._binding import casting, library
from npucore.asc.adv._configs import report_dropped_result
from npucore.ascendc.enums import MatmulPolicy
from npucore.ascendc.kernel import current_core, not_portable
from npucore.ascendc.matmul import calls
from npucore.ascendc.matmul.config import MatmulConfig, MatmulType
from npucore.ascendc.matmul.routes import is_client, route_of
from npucore.ascendc.matmul.tiling import TCubeTiling
from npucore.contract.operands import Pointer
from npucore.support.errors import NotModelledError


@library
def register_matmul(
    pipe: TPipe, workspace: GlobalAddress, matmul: "Matmul", tiling: TCubeTiling | None = None
) -> None:
    """Start the object. In a mixed kernel the cube core only serves it, and runs no later line."""
    calls.register_matmul(workspace, matmul, tiling)
    core = current_core()
    if is_client(core) and core.state(route_of).objects > 1:
        not_portable(
            "pyasc can register only one Matmul in a mixed kernel: a second does not compile in "
            "the same block, and hangs in another, since the cube core never leaves the first",
            "use one object, with init or set_org_shape between its products",
        )


class Matmul(calls.Matmul):
    """C = A B + bias, for one core's share of the matrices."""

    @library.checked
    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: MatmulPolicy | None = MatmulPolicy.MatmulPolicy,
    ) -> None:
        super().__init__(a, b, c, bias, matmul_config, matmul_policy)
        self.a_dtype, self.b_dtype, self.c_dtype = (DataType.of(each.dtype) for each in (a, b, c))
        self._has_batch_num = False

    init = library(calls.Matmul.init)
    end = library(calls.Matmul.end)
    set_org_shape = casting(calls.Matmul.set_org_shape)
    set_single_shape = casting(calls.Matmul.set_single_shape)
    set_tail = casting(calls.Matmul.set_tail)
    set_tensor_a = library(calls.Matmul.set_tensor_a, tensor=BaseTensor)
    set_tensor_b = library(calls.Matmul.set_tensor_b, tensor=BaseTensor)
    set_bias = library(calls.Matmul.set_bias)
    disable_bias = library(calls.Matmul.disable_bias)
    set_hf32 = casting(calls.Matmul.set_hf32)
    set_quant_scalar = casting(calls.Matmul.set_quant_scalar)
    set_quant_vector = library(calls.Matmul.set_quant_vector)
    set_self_define_data = casting(calls.Matmul.set_self_define_data)
    set_user_def_info = library(calls.Matmul.set_user_def_info)
    set_sparse_index = library(calls.Matmul.set_sparse_index)
    get_offset_c = library(calls.Matmul.get_offset_c)
    async_get_tensor_c = library(calls.Matmul.async_get_tensor_c)
    wait_get_tensor_c = library(calls.Matmul.wait_get_tensor_c)
    wait_iterate_all = library(calls.Matmul.wait_iterate_all)
    wait_iterate_batch = library(calls.Matmul.wait_iterate_batch)
    iterate_n_batch = casting(calls.Matmul.iterate_n_batch)

    @set_tensor_a.form
    def _scalar_a(self, scalar: float) -> None:
        super().set_tensor_a(float(scalar))
        _report_scalar("set_tensor_a")

    @set_tensor_b.form
    def _scalar_b(self, scalar: float) -> None:
        super().set_tensor_b(float(scalar))
        _report_scalar("set_tensor_b")

    @casting
    def set_workspace(self, addr: GlobalTensor | GlobalAddress, size: int | None = None) -> None:
        """Where asynchronous results wait. As on the card, `size` limits nothing."""
        super().set_workspace(addr)

    @casting
    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        super().set_batch_num(batch_a, batch_b)
        self._has_batch_num = bool(batch_a or batch_b)

    @library
    def iterate(
        self,
        en_partial_sum: bool = False,
        sync: bool = True,
        local_c_matrix: BaseTensor | None = None,
    ) -> "MatmulIterator":
        """`with matmul.iterate() as count` runs its body once for each base tile."""
        return MatmulIterator(self, en_partial_sum, local_c_matrix, sync)

    @library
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
        super().get_tensor_c(tensor, optional_tensor, en_atomic, en_sequential_write, sync)

    @get_tensor_c.form
    def _tile_in_workspace(
        self, en_atomic: int = 0, en_sequential_write: bool = False, sync: bool = True
    ) -> GlobalTensor:
        report_dropped_result("get_tensor_c", "pass the tensor that is to take the tile")
        return _global_tensor(super().get_tensor_c(sync=sync))

    @library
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
        for_gm = (en_sequential_write, wait_iterate_all, fake_msg)
        if isinstance(tensor, LocalTensor) and any(value is not None for value in for_gm):
            raise TypeError("iterate_all into a LocalTensor takes only en_atomic and sync")
        sequential, waits, fake = map(bool, for_gm)
        super().iterate_all(tensor, en_atomic, sequential, waits, fake, sync)

    def iterate_batch(self, tensor: BaseTensor, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        """One product for each matrix of the larger batch, in the mixed or the cube-only form."""
        # Given by position, the two forms look alike. C++ tells them apart by the kernel's mode.
        by_position = len(args) >= 2 and (is_client(current_core()) or not self._has_batch_num)
        form = self._batch_of if by_position or "batch_b" in kwargs else self._batch_as_set
        form(tensor, *args, **kwargs)

    def _given_sizes(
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
        strides = matrix_stride_a, matrix_stride_b, matrix_stride_c
        adds, atomic, waits = bool(en_partial_sum), en_atomic or 0, bool(wait_iterate_batch)
        super().iterate_batch(
            tensor, batch_a, batch_b, en_sequential_write, *strides, adds, atomic, sync, waits
        )

    def _preset_sizes(
        self,
        tensor: BaseTensor,
        en_partial_sum: bool,
        en_atomic: int,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
    ) -> None:
        strides = matrix_stride_a, matrix_stride_b, matrix_stride_c
        super().iterate_batch(
            tensor, None, None, en_sequential_write, *strides, en_partial_sum, en_atomic
        )

    _batch_of = library(_given_sizes, "Matmul.iterate_batch")
    _batch_as_set = library(_preset_sizes, "Matmul.iterate_batch")
    vars(iterate_batch)["forms"] = _batch_of.forms + _batch_as_set.forms

    @library
    def get_batch_tensor_c(
        self, batch_a: int, batch_b: int, en_sequential_write: bool = False, sync: bool = True
    ) -> GlobalTensor:
        """The next results of an asynchronous `iterate_n_batch`. The third argument is reserved."""
        report_dropped_result("get_batch_tensor_c", "pass a LocalTensor to take the results")
        return _global_tensor(super().get_batch_tensor_c(None, batch_a, batch_b, sync=sync))

    @get_batch_tensor_c.form
    def _batch_into_ub(
        self,
        tensor: LocalTensor,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool = False,
        sync: bool = True,
    ) -> None:
        super().get_batch_tensor_c(tensor, batch_a, batch_b, en_sequential_write, sync)


class MatmulIterator(Iterator[int]):
    """What `Matmul.iterate` gives. A kernel's `with matmul.iterate()` runs as a loop over it."""

    @library.checked
    def __init__(
        self, matmul: Matmul, partial_sum: bool, local_c_matrix: BaseTensor | None, sync: bool
    ) -> None:
        self._step = partial(calls.Matmul.iterate, matmul, partial_sum, local_c_matrix, sync)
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


def _report_scalar(call: str) -> None:
    not_portable(
        f"{call} with a number needs the SCALAR format, which pyasc cannot declare",
        "pass a tensor that is filled with the number",
    )


def _global_tensor(result: tuple[Pointer, int] | None) -> GlobalTensor:
    assert result is not None
    start, size = result
    tensor = GlobalTensor()
    tensor.set_global_buffer(GlobalAddress(start.region, start.offset, start.element), size)
    return tensor
