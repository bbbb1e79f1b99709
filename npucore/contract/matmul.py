"""What a generation's Matmul library uses without being given it."""

from dataclasses import dataclass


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
