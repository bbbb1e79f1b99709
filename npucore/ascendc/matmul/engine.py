"""One Matmul object on one core."""

from collections import deque
from collections.abc import Iterator
from math import prod

from npucore.ascendc.matmul.buffers import Buffers
from npucore.ascendc.matmul.gaps import Accumulation, Delivery, add_with_gaps
from npucore.ascendc.matmul.inputs import Inputs
from npucore.ascendc.matmul.matrices import Matrix
from npucore.ascendc.matmul.outputs import Outputs, Piece, Target
from npucore.ascendc.matmul.plan import (
    OP,
    BatchLayout,
    Shape,
    Signature,
    Tile,
    Tiling,
    Whole,
)
from npucore.ascendc.matmul.room import require_room
from npucore.ascendc.matmul.routes import route_of
from npucore.ascendc.matmul.rules import check_pitch, check_product, check_signature, check_tiling
from npucore.ascendc.matmul.servers import Servers
from npucore.ascendc.matmul.settings import Unsent
from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.hardware import FRACTAL_ROWS, Pipe, Space
from npucore.contract.instructions import Atomic, Flow
from npucore.contract.operands import Pointer
from npucore.isa.scalar import flush_cache
from npucore.machine.core import Core
from npucore.machine.scheduler import KernelReturn
from npucore.numerics.dtypes import Array
from npucore.numerics.sizes import round_up
from npucore.support.errors import NotModelledError

# A number that stands for a matrix is spread out in the host's memory.
_LARGEST_FILL = 2**24
# A TCubeTiling, in whole cache lines.
_TILING_BYTES = 256


def register_matmul(
    core: Core, signature: Signature, workspace: Pointer, cube_only: bool
) -> "Engine":
    """Make the object, or end the kernel on a core that does not call it.

    The library is built for `cube_only` or not, whatever cores the kernel has. If so, a vector
    core ends here. If not, a cube core only serves its vector cores.
    """
    a, b, c = (kind.element for kind in (signature.a, signature.b, signature.c))
    core.require(OP, f"{a}:{b}>{c}")
    pipes = core.kind.pipes
    if Pipe.M not in pipes and cube_only:
        core.skip("a cube-only Matmul")
    elif Pipe.V not in pipes and not cube_only:
        core.launch.state(Servers).start(core, workspace)
    else:
        return Engine(core, signature, workspace)
    raise KernelReturn


class Engine:
    """Results are computed when they are asked for. `route` says when the card would have them."""

    def __init__(self, core: Core, signature: Signature, workspace: Pointer) -> None:
        self.core = core
        self.signature = signature
        self.route = core.state(route_of)
        self.replies = self.route.open(workspace)
        check_signature(core, signature, self.route.remote)
        self.inputs = Inputs(self.route, signature)
        self.outputs = Outputs(self.route, signature, self.inputs)
        self.workspace: Pointer | None = None
        # Where the results of asynchronous work lie, and whether getting each takes a reply.
        self._cached: deque[tuple[Pointer, bool]] = deque()
        self._tiling: Tiling | None = None
        self.buffers: Buffers
        # None until the first iteration over the current operands.
        self._tiles: Iterator[Tile] | None = None
        # What L0C holds.
        self._latest: tuple[Tile, Array] | None = None
        self._asynchronous = False
        self._unsent = Unsent(core)
        self._latest_call_waited = True

    @property
    def tiling(self) -> Tiling:
        if self._tiling is None:
            self.core.fail(
                Kind.BAD_PARAMETER,
                "this Matmul has no tiling",
                "pass one to register_matmul, or call init first",
            )
        return self._tiling

    def init(self, tiling: Tiling, *, registering: bool = False) -> None:
        """Take a tiling. The cube core has its own copy of one that is given at registration."""
        check_tiling(self.core, self.signature, tiling)
        self.buffers = Buffers(self.route, self.signature, tiling)
        self._tiling, self._tiles = tiling, None
        if not registering:
            self.route.stage(_TILING_BYTES)
            self.configure("init")

    def set_whole(self, whole: Whole) -> None:
        self.configure("set_org_shape")
        self.tiling.whole = whole

    def configure(self, name: str) -> None:
        """Send a message that carries one setting, and none of the operands."""
        self._unsent.discard(name)
        self.route.request()

    def start(self, name: str, sync: bool, *, iterating: bool = False) -> None:
        """Ask for a product. New operands that come with no bias make the server drop its own."""
        route = self.route
        sent = self._unsent.send(name)
        if sent and "set_bias" not in sent and self.inputs.bias is not None:
            self.inputs.bias = None
            self.core.report(
                Kind.NOT_PORTABLE,
                f"{name} adds no bias: in a mixed kernel, new operands drop the earlier one",
                "call set_bias again with each set_tensor_a; or disable_bias, if that is meant",
            )
        self._latest_call_waited = sync
        if route.busy is not None and route.busy[0] is not self:
            self.core.report(
                Kind.NOT_PORTABLE,
                f"{name} starts while another Matmul object holds the cube's memories",
                "call end on that object first",
                locations=[self.core.locate(), self.core.locate(route.busy[1], note="it ran here")],
            )
        # A server ends every product but a synchronous iteration by itself.
        route.busy = (self, self.core.site) if iterating or not route.remote else None
        route.request(iterating=iterating)
        if sync:
            route.await_turn(queued=False)
        self.buffers.use(name)

    def end(self) -> None:
        """The library sends nothing after asynchronous work."""
        if self.route.busy is not None and self.route.busy[0] is self:
            self.route.busy = None
        if self._latest_call_waited:
            self.configure("end")

    def set_single(self, shape: Shape) -> None:
        pairs = zip(self.tiling.single, shape, strict=True)
        single = Shape(*(old if new == -1 else new for old, new in pairs))
        if single != self.tiling.single:
            self._note("set_tail")
        self.tiling.single = single

    def set_quantization(self, name: str, given: int | Pointer) -> None:
        self._note(name)
        self.outputs.quantization = given

    def set_factor(self, operand: str, source: Target | float, transposed: bool) -> None:
        """Take "a" or "b", which starts the iteration afresh."""
        name, kind = f"set_tensor_{operand}", getattr(self.signature, operand)
        self._tiles = None
        self._note(name)
        setattr(self.inputs, operand, self.inputs.factor(name, kind, source, transposed))

    def _note(self, setter: str) -> None:
        if self.route.remote:
            self._unsent.add(setter)

    def set_bias(self, source: Target) -> None:
        signature = self.signature
        if not (self.tiling.has_bias and signature.takes_bias):
            cause = "the tiling has is_bias=0" if signature.takes_bias else "enable_set_bias is off"
            self.core.report(
                Kind.NOT_PORTABLE,
                f"set_bias adds nothing, since {cause}",
                "call enable_bias(True) before get_tiling, and leave enable_set_bias on",
            )
            return
        self.core.require(OP, f"{signature.a.element}+{signature.bias.element}")
        self.inputs.bias = self.inputs.accept("set_bias", signature.bias, *source)
        self._note("set_bias")
        if not self.route.remote:
            self._tiles = None

    def iterate(self, partial_sum: bool, sync: bool, own_l0c: Pointer | None) -> bool:
        """Compute the next tile, if there is one."""
        first = self._tiles is None
        self.check_shape("iterate")
        if self._tiles is None:
            self._require_unbatched("iterate")
            self._tiles = self.tiling.tiles()
            self._asynchronous = self.route.remote and not sync
        tile = next(self._tiles, None)
        if tile is None:
            return False
        if first or not self._asynchronous:
            self.start("iterate", sync, iterating=sync)
        if partial_sum and self.inputs.bias is not None:
            raise NotModelledError("iterate with both en_partial_sum and a bias")
        if own_l0c is not None:
            self._iterate_into(own_l0c, tile, partial_sum)
        elif not self._asynchronous:
            self._accumulate(tile, partial_sum)
        elif first:
            self._cache_tiles(partial_sum)
        return True

    def get_tensor_c(
        self, target: Target, atomic: Atomic | None, sequential: bool, sync: bool
    ) -> None:
        name = "get_tensor_c"
        if self._asynchronous:
            if atomic is not None:
                raise NotModelledError(f"{name} with en_atomic after an asynchronous iterate")
            self.fetch_cached(name, target)
            self.route.pulse(Pipe.MTE2, Pipe.V)
            return
        if self._latest is None:
            self.core.fail(Kind.BAD_PARAMETER, f"{name} has no tile to get", "call iterate first")
        self._unsent.discard(name)
        if self.signature.quantizes:
            self._unsent.report_lost()
        self.route.request(iterating=True)
        piece = self._piece(name, target.tensor, *self._latest, sequential)
        self.outputs.write(name, target, [piece], atomic)
        self.conclude(sync or target.tensor.space is Space.UB, False)
        if sync:
            self.route.hold()

    def copy_back(self, target: Target, source: Pointer) -> None:
        """The second half of a `get_tensor_c` to both memories."""
        if not self.route.remote:
            raise NotModelledError("get_tensor_c to both GM and UB outside a mixed kernel")
        tensor, length = target
        self.outputs.check("get_tensor_c", tensor)
        require_room(self.core, "get_tensor_c", "optional_tensor", tensor, length)
        self.outputs.fetch("get_tensor_c", tensor.dense(length), source.dense(length))
        self.route.pulse(Pipe.MTE2, Pipe.V)

    def iterate_all(
        self, target: Target, atomic: Atomic | None, sequential: bool, sync: bool, reply: bool
    ) -> None:
        name, tiling = "iterate_all", self.tiling
        self.check_shape(name)
        self._require_unbatched(name)
        require_room(self.core, name, "C", target.tensor, *tiling.single[:2])
        if self.core.launch.rules.matmul.through_ub and target.tensor.space is not Space.GM:
            self.core.report(
                Kind.NOT_PORTABLE,
                f"the reference has no {name} into a LocalTensor on {self.core.launch.soc.name}",
                "use iterate and get_tensor_c",
            )
        if self.core.launch.rules.matmul.flushes_cache:
            flush_cache(None)
        if self._tiles is not None:
            self.core.report(
                Kind.NOT_PORTABLE,
                f"{name} follows an iteration over the same operands, so a card may skip tiles",
                "call set_tensor_a or set_tensor_b again first",
            )
        if sequential and not self.route.remote:
            self.require_one_tile(f"{name} with en_sequential_write outside a mixed kernel")
        self._tiles, self._latest = iter(()), None
        self.start(name, sync)
        slots = self._slots(target.tensor) if sequential else [(tiling.block, target.tensor)]
        pieces = [
            self._piece(name, start, tile, self._product(name, tile), sequential)
            for tile, start in slots
        ]
        self.outputs.write(name, target, pieces, atomic)
        self.conclude(sync, reply)

    def conclude(self, sync: bool, reply: bool) -> None:
        """Wait for the work so far, or ask for a reply to wait for later."""
        if sync or reply:
            self.replies.send()
        if sync:
            self.route.await_turn(queued=True)
            self.replies.take()

    def require_client(self, name: str) -> None:
        if not self.route.remote:
            self.core.report(
                Kind.NOT_PORTABLE,
                f"Ascend C has {name} only in a mixed kernel; it does not compile in any other",
                "use the synchronous calls, and order the result with a flag or a barrier",
            )

    def wait(self, name: str) -> None:
        self.require_client(name)
        if self.replies:
            self.replies.take()
        elif self.route.remote:
            self.core.fail(
                Kind.DEADLOCK,
                f"{self.core.name} waits in {name} for ever: no call asked for a reply",
                f"pass sync=False and {name}=True to the call that it waits for",
            )

    def next_cached(self, name: str) -> Pointer:
        """Wait for the next asynchronous result, and say where it is."""
        if not self.route.remote:
            raise NotModelledError(f"{name} from the workspace outside a mixed kernel")
        if not self._cached or (self._cached[0][1] and not self.replies):
            self.core.fail(
                Kind.DEADLOCK,
                f"{self.core.name} waits in {name} for ever: no result is on its way",
                "get each result once, after iterate or iterate_n_batch with sync=False",
            )
        start, replied = self._cached.popleft()
        if replied:
            self.replies.take()
        return start

    def cache(self, index: int, count: int, start: Pointer) -> None:
        """Result `index` of `count` is in the workspace. One last reply covers the late ones."""
        most = self.replies.most or count
        if not index:
            self._cached.clear()
        self._cached.append((start, index < most))
        if index < most - 1 or index == count - 1:
            self.replies.send()

    def fetch_cached(self, name: str, target: Target) -> None:
        tensor, length = target
        if tensor.space is not Space.UB:
            raise NotModelledError(f"{name} into {tensor.space} after an asynchronous iterate")
        self.outputs.check(name, tensor)
        # The card fetches the tensor's whole length, but what follows the tile is of no use.
        count = min(length, self.tiling.base.m * self.tiling.base.n)
        self.outputs.fetch(name, tensor.dense(count), self.next_cached(name).dense(count))

    def need_workspace(self, what: str) -> Pointer:
        if self.workspace is None:
            self.core.fail(
                Kind.BAD_PARAMETER,
                f"{what} has nowhere to put its results",
                "call set_workspace first",
            )
        return self.workspace.moved(0, self.signature.c.element)

    def check_shape(self, name: str, batch_a: int = 1, batch_b: int = 1) -> None:
        single, whole = self.tiling.single, self.tiling.whole
        if min(*single, *whole) <= 0:
            self.core.fail(
                Kind.BAD_PARAMETER,
                f"Matmul needs positive sizes, but this core's m, n and k are {tuple(single)} "
                f"and the whole m, n, k_a and k_b are {whole[:4]}",
                "check the tiling and set_tail, and skip cores from used_core_num on",
            )
        (a, b), (m, n, k) = self.inputs.factors(), single
        for what, factor, shape in (("A", a, (batch_a, m, k)), ("B", b, (batch_b, k, n))):
            if isinstance(factor.source, Pointer):
                require_room(self.core, name, what, factor.source, *shape[shape[0] == 1 :])
            elif prod(shape) > _LARGEST_FILL:
                raise NotModelledError(f"{name} with a number for {prod(shape)} elements of {what}")
        check_product(self.core, name, self.signature, self.tiling)

    def _require_unbatched(self, name: str) -> None:
        if self.signature.a.layout is not BatchLayout.NONE:
            self.core.fail(
                Kind.BAD_PARAMETER,
                f"a Matmul with the batch layout {self.signature.a.layout} has no {name}",
                "call iterate_batch, or leave the layouts at LayoutMode.NONE",
            )

    def require_one_tile(self, what: str) -> None:
        single, base = self.tiling.single, self.tiling.base
        if single.m > base.m or single.n > base.n:
            raise NotModelledError(f"{what} over more than one base tile")

    def _product(self, name: str, tile: Tile) -> Array:
        (a, b), (m, n, k), whole = self.inputs.factors(), self.tiling.single, self.tiling.whole
        a_size = self.inputs.stored(name, "A", a, (m, k), (whole.m, whole.k_a))
        b_size = self.inputs.stored(name, "B", b, (k, n), (whole.k_b, whole.n))
        left = a.part(Tile(tile.row, 0, tile.height, k), *a_size)
        right = b.part(Tile(0, tile.column, k, tile.width), *b_size)
        return self.inputs.multiply(name, left, right, tile.column, self.tiling.base)

    def _accumulate(self, tile: Tile, partial_sum: bool) -> Array:
        total = self._product("iterate", tile)
        if partial_sum:
            self.require_one_tile("iterate with en_partial_sum")
            if self._latest is None or self._latest[1].shape != total.shape:
                self.core.fail(
                    Kind.UNINITIALIZED,
                    "en_partial_sum adds to L0C, which holds no tile of this shape",
                    "pass en_partial_sum=False for the first term",
                )
            total = add_with_gaps(total, self._latest[1])
        self._latest = tile, total
        return total

    def _piece(self, name: str, start: Pointer, tile: Tile, total: Array, packed: bool) -> Piece:
        values = self.outputs.convert(name, total, tile.column)
        whole = self.tiling.whole
        if packed:
            return self.outputs.packed(start, values)
        matrix = self.outputs.matrix(start, whole.m, whole.c_width)
        own = self.outputs.matrix(start, *self.tiling.single[:2])
        if start.space is Space.UB and not self.route.remote and matrix.pitch != own.pitch:
            raise NotModelledError(f"{name} into UB, where C's pitch is not this core's size")
        if not matrix.lanes:
            check_pitch(self.core, name, "C", self.tiling.single[:2], matrix.pitch)
        return matrix, tile, values

    def _cache_tiles(self, partial_sum: bool) -> None:
        name = "iterate"
        workspace = self.need_workspace("an asynchronous iterate")
        require_room(self.core, name, "C", workspace, *self.tiling.single[:2])
        slots = self._slots(workspace)
        for index, (tile, start) in enumerate(slots):
            piece = self._piece(name, start, tile, self._accumulate(tile, partial_sum), True)
            self.outputs.write(name, Target(start, 0), [piece], flow=Flow.STAGE)
            self.cache(index, len(slots), start)

    def _slots(self, start: Pointer) -> list[tuple[Tile, Pointer]]:
        """Each tile, and its place when all are written one after another."""
        size = self.tiling.base.m * self.tiling.base.n * start.element.size
        return [(tile, start.moved(i * size)) for i, tile in enumerate(self.tiling.tiles())]

    def _iterate_into(self, l0c: Pointer, tile: Tile, partial_sum: bool) -> None:
        core, accumulator = self.core, self.signature.accumulator
        core.require_feature(Feature.OWN_L0C, OP)
        if self.route.remote or l0c.space is not Space.L0C or l0c.element is not accumulator:
            core.fail(
                Kind.BAD_PARAMETER,
                f"local_c_matrix must be {accumulator} at CO1, in a cube-only kernel",
                "or leave it out and call get_tensor_c",
            )
        total = self._product("iterate", tile)
        matrix = Matrix(l0c, round_up(tile.height, FRACTAL_ROWS), FRACTAL_ROWS)
        part, pipe = matrix.part(Tile(0, 0, *total.shape)), self.route.store(Space.L0C)
        if partial_sum:
            core.issue("iterate", pipe, Flow.LANES, Accumulation(total), (part,), (part,))
        else:
            core.issue("iterate", pipe, Flow.OPAQUE, Delivery(total), (), (part,))
