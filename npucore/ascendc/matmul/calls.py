"""The Matmul object, with the methods of Ascend C's."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NoReturn, SupportsIndex, TypeVar, cast

from npucore.ascendc.enums import IterateMode, IterateOrder, MatmulPolicy
from npucore.ascendc.matmul import batches, rules
from npucore.ascendc.matmul.batches import Batch
from npucore.ascendc.matmul.buffers import Buffers
from npucore.ascendc.matmul.client import Client
from npucore.ascendc.matmul.config import OP, MatmulConfig, MatmulType, Signature
from npucore.ascendc.matmul.gaps import add_with_gaps
from npucore.ascendc.matmul.inputs import Inputs
from npucore.ascendc.matmul.matrices import require_room
from npucore.ascendc.matmul.outputs import Outputs, Piece
from npucore.ascendc.matmul.routes import is_client, route_of
from npucore.ascendc.matmul.servers import Servers
from npucore.ascendc.matmul.tiling import TCubeTiling, Tile
from npucore.ascendc.tensors import GlobalTensor, LocalTensor, Tensor
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import Pipe, Space
from npucore.contract.operands import Pointer
from npucore.isa.scalar import flush_cache
from npucore.machine.core import Core
from npucore.machine.ops import routine
from npucore.machine.scheduler import KernelReturn
from npucore.numerics.dtypes import UINT64, Array
from npucore.support.errors import NotModelledError

Method = TypeVar("Method", bound=Callable[..., Any])

# A TCubeTiling, in whole cache lines.
_TILING_BYTES = 256
# The server keeps both Iterate and IterateAll if either is asked for.
_UNBATCHED = IterateMode.ITERATE_MODE_NORMAL | IterateMode.ITERATE_MODE_ALL


@routine(OP)
def register_matmul(
    core: Core, workspace: Pointer, matmul: "Matmul", tiling: TCubeTiling | None = None
) -> None:
    """Start the object, or end the kernel on a core that does not call it.

    The library is built for cube cores alone or not, whatever cores the kernel has. If so, a vector
    core ends here. If not, a cube core only serves its vector cores.
    """
    a, b, c, *_ = matmul._signature
    core.require(OP, f"{a.dtype}:{b.dtype}>{c.dtype}")
    cube_only = core.spec.cube_only
    if cube_only is None:
        cube_only = all(Pipe.M in slot.kind.pipes for slot in core.core_plan.slots)
    if cube_only and is_client(core):
        core.skip("a cube-only Matmul")
        raise KernelReturn
    if not cube_only and Pipe.V not in core.kind.pipes:
        core.launch.state(Servers).start(core, workspace)
        raise KernelReturn
    matmul._register(core, workspace)
    if tiling is not None:
        # The cube core has its own copy of this tiling, so no message carries it.
        matmul._take(tiling)


@routine(None)
def _run_method(core: Core, method: Callable[..., Any], matmul: "Matmul", *call: Any) -> Any:
    if not matmul._is_registered:
        core.refuse("a Matmul is used before it is registered", "call [[register_matmul]] first")
    operands, named = call
    return method(matmul, *operands, **named)


def _call(method: Method) -> Method:
    """Make a method a call of the running core, on an object that must be registered."""

    @wraps(method)
    def call(matmul: "Matmul", *operands: Any, **named: Any) -> Any:
        return _run_method(method, matmul, operands, named)

    return cast("Method", call)


class Matmul:
    """C = A B + bias, for one core's share of the matrices."""

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        config: MatmulConfig | None = None,
        policy: MatmulPolicy | None = None,
    ) -> None:
        self._config = config or MatmulConfig()
        rules.require_modelled(self._config, policy)
        self._signature = Signature(a, b, c, bias or c, self._config)
        self._batch_sizes = (0, 0)
        self._given_tiling: TCubeTiling | None = None
        self._workspace: Pointer | None = None
        # None until the first iteration over the current operands.
        self._tiles: Iterator[Tile] | None = None
        self._l0c: tuple[Tile, Array] | None = None
        self._is_asynchronous = self._is_registered = False

    @_call
    def init(self, tiling: TCubeTiling) -> None:
        self._take(tiling)
        self._route.stage(_TILING_BYTES)
        self._client.send("init")

    @_call
    def end(self) -> None:
        self._client.end()

    @_call
    def set_org_shape(
        self,
        org_m: int,
        org_n: int,
        org_ka: int,
        org_kb: int | None = None,
        org_kc: int | None = None,
    ) -> None:
        """The sizes of the whole matrices. `org_kc` is C's width, where that is not B's."""
        self._require_switch("set_org_shape", "enable_set_org_shape")
        self._client.send("set_org_shape")
        k_b, width = (org_ka, None) if org_kb is None else (org_kb, org_kc)
        self._given_tiling = self._tiling._replace(m=org_m, n=org_n, k_a=org_ka, k_b=k_b)
        self._outputs.width = width or org_n

    @_call
    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        self._resize("set_single_shape", single_m, single_n, single_k)

    @_call
    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """This core's sizes, where they differ from the tiling's. -1 keeps one."""
        self._resize("set_tail", tail_m, tail_n, tail_k)

    @_call
    def set_tensor_a(self, tensor: Tensor | float, transpose: bool = False) -> None:
        self._set_factor("a", tensor, transpose)

    @_call
    def set_tensor_b(self, tensor: Tensor | float, transpose: bool = False) -> None:
        self._set_factor("b", tensor, transpose)

    @_call
    def set_bias(self, tensor: Tensor) -> None:
        signature, enabled = self._signature, self._config.enable_set_bias
        if not (self._tiling.is_bias and enabled):
            cause = "the tiling has [[is_bias]]=0" if enabled else "[[enable_set_bias]] is off"
            self._core.report(
                Kind.NOT_PORTABLE,
                f"[[set_bias]] adds nothing, since {cause}",
                "call [[enable_bias]]([[true]]) before [[get_tiling]], and leave "
                "[[enable_set_bias]] on",
            )
            return
        self._core.require(OP, f"{signature.a.dtype}+{signature.bias.dtype}")
        self._inputs.bias = self._inputs.accept("set_bias", signature.bias, tensor)
        self._client.note("set_bias")
        if not self._route.remote:
            self._tiles = None

    @_call
    def disable_bias(self) -> None:
        self._inputs.bias = None

    @_call
    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        self._client.send("set_hf32")
        self._inputs.set_hf32(enable_hf32, trans_mode)

    @_call
    def set_quant_scalar(self, quant_scalar: SupportsIndex) -> None:
        self._set_quantization("set_quant_scalar", int(quant_scalar) % 2**64)

    @_call
    def set_quant_vector(self, quant_vector: GlobalTensor) -> None:
        if quant_vector.element is not UINT64:
            self._core.refuse(
                f"[[set_quant_vector]] takes a tensor of uint64, not of {quant_vector.element}",
                "give one 64-bit quantisation word for each column of C",
            )
        self._set_quantization("set_quant_vector", quant_vector.moved(0))

    @_call
    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        if self._route.remote:
            self._core.report(
                Kind.NOT_PORTABLE,
                "Ascend C has no [[set_batch_num]] in a mixed kernel; it does not compile there",
                "pass [[batch_a]] and [[batch_b]] to [[iterate_batch]]",
            )
        self._batch_sizes = batch_a, batch_b

    @_call
    def set_workspace(self, addr: Pointer) -> None:
        """Where asynchronous results wait. The card takes a size too, which limits nothing."""
        self._workspace = addr.moved(0, self._signature.c.dtype)

    def set_self_define_data(self, data_ptr: Pointer | SupportsIndex) -> None:
        """Only callbacks read this, and npucore models none."""

    @_call
    def set_user_def_info(self, tiling_ptr: Pointer) -> None:
        """Only callbacks read this, and npucore models none."""
        self._client.send("set_user_def_info")

    def set_sparse_index(self, index_global: GlobalTensor) -> NoReturn:
        raise NotModelledError("[[set_sparse_index]] needs a Matmul with a sparse B")

    def get_offset_c(self) -> NoReturn:
        raise NotModelledError("[[get_offset_c]] is reserved, and its result is not documented")

    @_call
    def iterate(
        self, en_partial_sum: bool = False, local_c_matrix: Tensor | None = None, sync: bool = True
    ) -> bool:
        """Compute the next base tile, if there is one."""
        name, tiles, first = "iterate", self._tiles, self._tiles is None
        if first:
            self._require_switch(name, "iterate_mode", _UNBATCHED)
        self._check_shape(name)
        if tiles is None:
            rules.require_unbatched(self._core, name, self._signature)
            tiles = self._tiles = self._tiling.tiles()
            self._is_asynchronous = self._route.remote and not sync
        tile = next(tiles, None)
        if tile is None:
            return False
        if first or not self._is_asynchronous:
            self._start(name, sync=sync, iterating=sync)
        if en_partial_sum and self._inputs.bias is not None:
            raise NotModelledError("[[iterate]] with both [[en_partial_sum]] and a bias")
        if local_c_matrix is not None:
            self._outputs.check_l0c(local_c_matrix)
            total = self._inputs.product(name, self._tiling, tile)
            self._outputs.write_l0c(local_c_matrix, total, accumulate=en_partial_sum)
        elif not self._is_asynchronous:
            self._accumulate(tile, en_partial_sum)
        elif first:
            self._iterate_ahead(en_partial_sum)
        return True

    @_call
    def get_tensor_c(
        self,
        tensor: Tensor | None = None,
        co2_local: Tensor | None = None,
        en_atomic: int = 0,
        en_sequential_write: bool = False,
        sync: bool = True,
    ) -> tuple[Pointer, int] | None:
        """Take the latest tile: to its place in C, or packed with `en_sequential_write`.

        `co2_local` gets a copy. With no tensor, give the tile's place and size in the workspace.
        """
        name, core = "get_tensor_c", self._core
        if tensor is None:
            # The tile is already written, so the card ignores the other arguments.
            rules.require_asynchronous(core, f"[[{name}]] without a tensor", sync)
            size = self._tiling.base_m * self._tiling.base_n
            return self._client.next_result(name), size
        self._require_switch(name, "enable_get_tensor_c")
        atomic = rules.atomic_of(core, name, en_atomic)
        if self._is_asynchronous:
            if atomic is not None:
                raise NotModelledError(f"[[{name}]] with [[en_atomic]] after an asynchronous call")
            self._fetch_tile(name, tensor)
            self._route.pulse(Pipe.MTE2, Pipe.V)
        elif self._l0c is None:
            core.refuse(f"[[{name}]] has no tile to get", "call [[iterate]] first")
        else:
            self._client.send(name, iterating=True)
            if self._signature.quantizes:
                self._client.report_lost()
            piece = self._piece(name, tensor, *self._l0c, packed=en_sequential_write)
            self._outputs.write(name, tensor, [piece], atomic)
            self._client.conclude(sync=sync or tensor.space is Space.UB)
            if sync:
                self._route.hold()
        if co2_local is not None:
            self._outputs.copy_back(name, co2_local, tensor)
        return None

    @_call
    def async_get_tensor_c(self, c: LocalTensor) -> None:
        self._fetch_tile("async_get_tensor_c", c)

    @_call
    def wait_get_tensor_c(self) -> None:
        self._client.require_server("wait_get_tensor_c")
        self._route.pulse(Pipe.MTE2, Pipe.V)

    @_call
    def iterate_all(
        self,
        tensor: Tensor,
        en_atomic: int = 0,
        en_sequential_write: bool = False,
        wait_iterate_all: bool = False,
        fake_msg: bool = False,
        sync: bool = True,
    ) -> None:
        """Compute all of this core's C."""
        name, core = "iterate_all", self._core
        self._require_switch(name, "iterate_mode", _UNBATCHED)
        if fake_msg:
            raise NotModelledError("[[iterate_all]] with [[fake_msg]], for a shared operand")
        rules.check_waiting(core, name, tensor, sync=sync, waits=wait_iterate_all)
        atomic, tiling = rules.atomic_of(core, name, en_atomic), self._tiling
        self._check_shape(name)
        rules.require_unbatched(core, name, self._signature)
        require_room(core, name, "C", tensor, *tiling.single[:2])
        if core.chip.rules.matmul.through_ub and tensor.space is not Space.GM:
            core.report(
                Kind.NOT_PORTABLE,
                f"the reference has no [[{name}]] into a LocalTensor on {core.chip.soc.name}",
                "use [[iterate]] and [[get_tensor_c]]",
            )
        if core.chip.rules.matmul.flushes_cache:
            flush_cache(None)
        if self._tiles is not None:
            core.report(
                Kind.NOT_PORTABLE,
                f"[[{name}]] follows an iteration over the same operands, so a card may skip tiles",
                "call [[set_tensor_a]] or [[set_tensor_b]] again first",
            )
        if en_sequential_write and not self._route.remote:
            what = "[[iterate_all]] with [[en_sequential_write]] outside a mixed kernel"
            rules.require_one_tile(what, tiling)
        self._tiles, self._l0c = iter(()), None
        self._start(name, sync=sync)
        slots = self._slots(tensor) if en_sequential_write else [(tiling.share_of_c, tensor)]
        pieces = []
        for tile, start in slots:
            total = self._inputs.product(name, tiling, tile)
            pieces.append(self._piece(name, start, tile, total, packed=en_sequential_write))
        self._outputs.write(name, tensor, pieces, atomic)
        self._client.conclude(sync=sync, reply=wait_iterate_all)

    @_call
    def wait_iterate_all(self) -> None:
        self._client.wait("wait_iterate_all")

    @_call
    def iterate_batch(
        self,
        tensor: Tensor,
        batch_a: int | None,
        batch_b: int | None,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        en_partial_sum: bool = False,
        en_atomic: int = 0,
        sync: bool = True,
        wait_iterate_batch: bool = False,
    ) -> None:
        """One product for each matrix of the larger batch. None takes SetBatchNum's sizes."""
        name, core, in_ub = "iterate_batch", self._core, tensor.space is not Space.GM
        self._require_switch(name, "iterate_mode", IterateMode.ITERATE_MODE_BATCH)
        if en_sequential_write != in_ub:
            core.refuse(
                f"[[{name}]] needs [[en_sequential_write]] for UB, and not for GM",
                "pass [[en_sequential_write]]=" + ("[[true]]" if in_ub else "[[false]]"),
            )
        if en_partial_sum:
            raise NotModelledError("[[iterate_batch]] with [[en_partial_sum]]")
        rules.check_waiting(core, name, tensor, sync=sync, waits=wait_iterate_batch)
        atomic = rules.atomic_of(core, name, en_atomic)
        sizes = self._batch_sizes if batch_a is None or batch_b is None else (batch_a, batch_b)
        batch = Batch(*sizes, matrix_stride_a, matrix_stride_b, matrix_stride_c)
        self._check_batch(name, tensor, batch, 1)
        if in_ub:
            rules.require_one_tile("[[iterate_batch]] into UB", self._tiling)
            batches.check_rows(core, name, self._signature, self._tiling)
        self._start(name, sync=sync)
        self._outputs.write(name, tensor, self._batch_pieces(name, tensor, batch, 0), atomic)
        self._client.conclude(sync=sync, reply=wait_iterate_batch)

    @_call
    def wait_iterate_batch(self) -> None:
        self._client.wait("wait_iterate_batch")

    @_call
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
        name, core = "iterate_n_batch", self._core
        self._require_switch(name, "iterate_mode", IterateMode.ITERATE_MODE_N_BATCH)
        if en_sequential_write:
            raise NotModelledError("[[iterate_n_batch]] with [[en_sequential_write]]")
        core.require_feature(Feature.N_BATCH, OP)
        if not self._config.is_n_batch:
            core.report(
                Kind.BAD_PARAMETER,
                f"[[{name}]] does nothing unless the MatmulConfig has [[is_n_batch]]=[[true]]",
                "pass [[get_normal_config]]([[batch_loop]]=[[true]]) to the Matmul",
            )
            return
        start = self._require_workspace(f"[[{name}]]")
        if batch_loop < 0:
            core.refuse(f"[[{name}]] has [[batch_loop]] {batch_loop}; it must not be negative")
        batch = Batch(batch_a, batch_b, matrix_stride_a, matrix_stride_b, matrix_stride_c)
        self._check_batch(name, start, batch, batch_loop)
        batches.check_loop_layouts(core, name, self._signature)
        self._client.require_server(name)
        self._start(name, sync=sync)
        for loop in range(batch_loop):
            pieces = self._batch_pieces(name, start, batch, loop)
            self._outputs.stage(name, pieces)
            if not (sync or wait_iterate_batch):
                self._client.add_result(loop, batch_loop, pieces[0].matrix.start)
        self._client.conclude(sync=sync, reply=wait_iterate_batch)

    @_call
    def get_batch_tensor_c(
        self,
        tensor: Tensor | None,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool = False,
        sync: bool = True,
    ) -> tuple[Pointer, int] | None:
        """Copy the next results of an asynchronous `iterate_n_batch` into UB, one after another.

        With no tensor, give their place and size. `en_sequential_write` is reserved.
        """
        name, core, count = "get_batch_tensor_c", self._core, max(batch_a, batch_b)
        rules.require_asynchronous(core, f"[[{name}]]", sync)
        tiling, outputs = self._tiling, self._outputs
        (m, n, _), share = tiling.single, tiling.share_of_c
        if tensor is None:
            return self._client.next_result(name), count * m * n
        outputs.check(name, tensor)
        self._check_shape(name)
        batches.check_layouts(core, name, self._signature, tiling)
        batches.check_rows(core, name, self._signature, tiling)
        require_room(core, name, "C", tensor, count, m, n)
        start = self._client.next_result(name)
        for index in range(count):
            packed = outputs.matrix(tensor.moved(index * m * n * tensor.element.size), m, n)
            stored = outputs.matrix_in_batch(tiling, start, index)
            outputs.fetch(name, packed.part(share), stored.part(share))
        self._route.pulse(Pipe.MTE2, Pipe.V)
        return None

    def _register(self, core: Core, workspace: Pointer) -> None:
        self._core, self._route = core, core.state(route_of)
        self._client = Client(self._route, workspace)
        rules.check_signature(core, self._signature, self._route.remote)
        self._inputs = Inputs(self._route, self._signature)
        self._outputs = Outputs(self._route, self._signature, self._inputs)
        # Nothing of an earlier registration stays.
        self._given_tiling = self._workspace = self._tiles = self._l0c = None
        self._is_asynchronous, self._is_registered = False, True

    @property
    def _tiling(self) -> TCubeTiling:
        if self._given_tiling is None:
            self._core.refuse(
                "this Matmul has no tiling",
                "pass one to [[register_matmul]], or call [[init]] first",
            )
        return self._given_tiling

    def _take(self, tiling: TCubeTiling) -> None:
        if self._config.iterate_order is not IterateOrder.UNDEF:
            tiling = tiling._replace(iterate_order=int(self._config.iterate_order))
        rules.check_tiling(self._core, self._signature, tiling)
        self._buffers = Buffers(self._route, self._signature, tiling)
        self._given_tiling, self._tiles, self._outputs.width = tiling, None, tiling.n

    def _require_switch(self, name: str, switch: str, bits: int = 1) -> None:
        """A switch that is off removes the call from the server. A local object may still obey."""
        if not getattr(self._config, switch) & bits:
            self._core.report(
                Kind.BAD_PARAMETER if self._route.remote else Kind.NOT_PORTABLE,
                f"[[{name}]] is used, but [[{switch}]] in the MatmulConfig leaves it out of the "
                "library",
                f"leave [[{switch}]] at its default",
            )

    def _require_workspace(self, what: str) -> Pointer:
        if self._workspace is None:
            self._core.refuse(
                f"{what} has nowhere to put its results", "call [[set_workspace]] first"
            )
        return self._workspace

    def _resize(self, name: str, *sizes: int) -> None:
        self._require_switch(name, "enable_set_tail")
        tiling = self._tiling
        m, n, k = (old if new == -1 else new for old, new in zip(tiling.single, sizes, strict=True))
        if (m, n, k) != tiling.single:
            self._client.note("set_tail")
            self._given_tiling = tiling._replace(single_core_m=m, single_core_n=n, single_core_k=k)

    def _set_factor(self, operand: str, source: Tensor | float, transpose: bool) -> None:
        """A number stands for a matrix that is full of it."""
        self._tiles = None
        self._client.note(f"set_tensor_{operand}")
        self._inputs.set_factor(operand, source, transpose)

    def _set_quantization(self, name: str, words: int | Pointer) -> None:
        self._require_switch(name, "enable_quant_vector")
        self._client.note(name)
        self._outputs.quantization = words

    def _check_shape(self, name: str, batch_a: int = 1, batch_b: int = 1) -> None:
        tiling = self._tiling
        rules.require_positive(self._core, tiling, self._outputs.width)
        self._inputs.require_room(name, tiling.single, batch_a, batch_b)
        rules.check_tails(self._core, name, self._config, tiling)

    def _check_batch(self, name: str, c: Pointer, batch: Batch, loops: int) -> None:
        core, tiling = self._core, self._tiling
        batches.check_sizes(core, batch)
        self._check_shape(name, loops * batch.a, loops * batch.b)
        require_room(core, name, "C", c, loops * batch.size, *tiling.single[:2])
        batches.check_layouts(core, name, self._signature, tiling)
        batches.check_limits(core, name, self._signature, tiling, batch)

    def _start(self, name: str, *, sync: bool, iterating: bool = False) -> None:
        """Ask for a product. New operands that come with no bias make the server drop its own."""
        sent = self._client.send_settings(name)
        if sent and "set_bias" not in sent and self._inputs.bias is not None:
            self._inputs.bias = None
            self._core.report(
                Kind.NOT_PORTABLE,
                f"[[{name}]] adds no bias: in a mixed kernel, new operands drop the earlier one",
                "call [[set_bias]] again with each [[set_tensor_a]]; or [[disable_bias]], if that "
                "is meant",
            )
        self._client.start(name, sync=sync, iterating=iterating)
        self._buffers.use(name, self._tiling.single)

    def _accumulate(self, tile: Tile, partial_sum: bool) -> Array:
        total = self._inputs.product("iterate", self._tiling, tile)
        if partial_sum:
            rules.require_one_tile("[[iterate]] with [[en_partial_sum]]", self._tiling)
            if self._l0c is None or self._l0c[1].shape != total.shape:
                self._core.fail(
                    Kind.UNINITIALIZED,
                    "[[en_partial_sum]] adds to L0C, which holds no tile of this shape",
                    "pass [[en_partial_sum]]=[[false]] for the first term",
                )
            total = add_with_gaps(total, self._l0c[1])
        self._l0c = tile, total
        return total

    def _iterate_ahead(self, partial_sum: bool) -> None:
        """An asynchronous iteration puts all its tiles in the workspace."""
        name, workspace = "iterate", self._require_workspace("an asynchronous [[iterate]]")
        require_room(self._core, name, "C", workspace, *self._tiling.single[:2])
        slots = self._slots(workspace)
        for index, (tile, start) in enumerate(slots):
            total = self._accumulate(tile, partial_sum)
            self._outputs.stage(name, [self._piece(name, start, tile, total, packed=True)])
            self._client.add_result(index, len(slots), start)

    def _fetch_tile(self, name: str, tensor: Tensor) -> None:
        if tensor.space is not Space.UB:
            raise NotModelledError(f"[[{name}]] into {tensor.space} after an asynchronous call")
        self._outputs.check(name, tensor)
        # The card fetches the tensor's whole length, but what follows the tile is of no use.
        count = min(tensor.size, self._tiling.base_m * self._tiling.base_n)
        self._outputs.fetch(name, tensor.dense(count), self._client.next_result(name).dense(count))

    def _slots(self, start: Pointer) -> list[tuple[Tile, Pointer]]:
        """Each tile, and its place when all are written one after another."""
        size = self._tiling.base_m * self._tiling.base_n * start.element.size
        return [(tile, start.moved(i * size)) for i, tile in enumerate(self._tiling.tiles())]

    def _piece(self, name: str, start: Pointer, tile: Tile, total: Array, *, packed: bool) -> Piece:
        values = self._outputs.convert(name, total, tile.column)
        if packed:
            return self._outputs.packed(start, values)
        return Piece(self._outputs.whole_matrix(name, self._tiling, start), tile, values)

    def _batch_pieces(self, name: str, c: Pointer, batch: Batch, loop: int) -> list[Piece]:
        tiling, outputs, pieces = self._tiling, self._outputs, []
        for index in range(loop * batch.size, (loop + 1) * batch.size):
            total = self._inputs.product_in_batch(name, tiling, batch, index)
            values = outputs.convert(name, total, 0)
            if c.space is Space.GM:
                matrix = outputs.matrix_in_batch(tiling, c, index)
                pieces.append(Piece(matrix, tiling.share_of_c, values))
            else:
                pieces.append(outputs.packed(c.moved(index * values.nbytes), values))
        return pieces
