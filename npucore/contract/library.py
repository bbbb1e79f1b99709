"""What a generation's build of the vendor's library uses and does behind a call."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class RoutineRules:
    """How an element-wise routine of the library works for one data type.

    It cuts its temporary buffer into equal parts, and takes as many elements at a time as one part
    holds. So it writes at the start of each part.
    """

    # 0 means that it needs no temporary memory.
    parts: int = 1
    # How many of the last parts it never writes.
    idle_parts: int = 0
    # A part's length is a multiple of this many bytes.
    part_unit: int = 128
    # The bytes of a part that one element takes.
    element_bytes: int = 4
    # A part is no longer than the call's elements need.
    packed: bool = False
    # It lays the buffer out in another way, and may write anywhere in it.
    scattered: bool = False
    # The least size in bytes that the reference allows, by its GetXxxMaxMinTmpSize.
    advised_bytes: int = 0
    # Its code gives the right result when dst is a source.
    works_in_place: bool = False
    # Its last instruction is followed by a barrier of pipe V.
    ends_with_barrier: bool = True
    # After that barrier, one more instruction works on dst alone.
    ends_in_dst: bool = False
    # The reference claims the reserved bytes for it, though its code does not write them.
    reserves: bool = False
    # It overwrites the compare register.
    compares: bool = False
    # The scalar unit waits for the vector unit.
    waits: bool = False
    # It takes a reciprocal with the instruction of that name.
    uses_reciprocal: bool = False


@dataclass(frozen=True, kw_only=True)
class VectorLibrary:
    """The defaults describe exact arithmetic, and a library that borrows nothing."""

    # The bytes of UB that the library keeps for itself: TMP_UB_OFFSET and TMP_UB_SIZE.
    reserved_start: int = 0
    reserved_bytes: int = 0
    # The bits in the estimates of reciprocal and rsqrt. 0 means that both are exact.
    estimate_bits: int = 0
    # select stages its scalar, or the address of its selector, in the reserved bytes.
    staged_select: bool = False
    # add_deq_relu is a routine, which works in the reserved bytes and in both its sources.
    software_add_deq_relu: bool = False
    # brcb is a routine, which works in the reserved bytes or through the scalar unit.
    software_brcb: bool = False
    # softmax broadcasts through the scalar unit if a row has fewer elements than this.
    softmax_waits_below: int = 0
    # By call, such as `adv.sin`, and then by variant. `float32:reuse` has is_reuse_source.
    routines: Mapping[str, Mapping[str, RoutineRules]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class MatmulServer:
    """How a cube core serves the Matmul objects of its vector cores, which are its clients.

    Client `block * clients_per_block + sub_block` has a queue, a mark and a staging area in the
    system workspace. Sizes and places are in bytes.
    """

    # What the reference sets aside for the library, and how many clients that has room for.
    workspace_bytes: int
    clients: int
    clients_per_block: int
    # A queue is a ring of messages. A client builds each one in the last bytes of its UB.
    message_bytes: int
    queue_length: int
    queue_stride: int
    # The mark says how much of the staging area the server has finished with.
    mark_start: int
    mark_stride: int
    # Tilings, and operands and results in UB, pass through the staging area.
    staging_start: int
    staging_bytes: int
    # Object i replies to sub-block s on the cross-core flag `i * clients_per_block + s`.
    documented_objects: int
    objects: int
    # The cross-core flag that tells the clients that the workspace is ready.
    ready_flag: int
    # Asynchronous work gives at most this many replies. The last one covers all that is left.
    replies: int


@dataclass(frozen=True, kw_only=True)
class MatmulRules:
    """The defaults describe a library that uses nothing but the cube's own memories."""

    # None where every object runs on its caller's core.
    server: MatmulServer | None = None
    # Whether vector instructions change the layouts, in a local workspace in UB.
    through_ub: bool = False
    # Whether `iterate_all` first writes back and drops the whole scalar cache.
    flushes_cache: bool = False
    # The longest row pitch of A and B, in elements, without `intrinsics_check`. 0 means any.
    longest_row: int = 0
