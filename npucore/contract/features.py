"""The ways in which one instruction differs between generations, apart from its types."""

from enum import StrEnum, unique
from typing import Self

_MMAD = "mmad mmad_with_sparse"
_GROUP_REDUCTIONS = (
    "whole_reduce_sum whole_reduce_max whole_reduce_min repeat_reduce_sum "
    "block_reduce_sum block_reduce_max block_reduce_min pair_reduce_sum"
)


@unique
class Feature(StrEnum):
    """A behaviour that a backend turns on by listing this word for an instruction."""

    # The instructions that may list it, and what it means for them.
    instructions: tuple[str, ...]
    meaning: str

    def __new__(cls, word: str, instructions: str, meaning: str) -> Self:
        member = str.__new__(cls, word)
        member._value_ = word
        member.instructions, member.meaning = tuple(instructions.split()), meaning
        return member

    # Copies
    TO_L1_BY_MESSAGE = (
        "to-L1-by-message",
        "data_copy",
        "A vector core reaches L1 only through a message to the matmul server.",
    )
    L1_IN_HARDWARE = (
        "L1-in-hardware",
        "data_copy_nd2nz",
        "The copy into L1 is one instruction. Otherwise it is a routine that works in UB.",
    )
    UB_WIDE_FLOAT32 = (
        "UB-wide-float32",
        "data_copy_nd2nz",
        "The routine that copies into UB makes float32 columns two blocks wide.",
    )
    UB_PITCH_IN_BLOCKS = (
        "UB-pitch-in-blocks",
        "data_copy_nd2nz",
        "The routine that copies into UB counts `src_d_value` in blocks, not in elements.",
    )
    STARTS_ADD = (
        "starts-add",
        "set_atomic_type",
        "Setting the type also turns atomic addition on.",
    )

    # Loads into the cube's memories
    DST_GAP = "dst_gap", "load_data", "The call takes a `dst_gap` other than 0."
    ADDR_MODE = "addr_mode", "load_data", "The call takes an `addr_mode` that reads backwards."
    BLOCK_NUM = (
        "block_num",
        "init_const_value",
        "The call uses `block_num` and `dst_gap`. Otherwise a repeat is one fractal, with no gap.",
    )

    # The cube
    BIAS = "bias", _MMAD, "The sums can start from the bias table."
    UNIT_FLAG = "unit-flag", _MMAD, "`unit_flag` orders the product and the copy out of L0C."
    IGNORES_LEGACY_FIELDS = (
        "ignores-legacy-fields",
        _MMAD,
        "`fm_offset`, `en_ssparse` and `en_winograd` do nothing. Otherwise they are not modelled.",
    )
    HALF_SCALE_IN_WORD = (
        "half-scale-in-word",
        "data_copy_enhanced",
        "`DEQ` takes its float16 scale from the low 16 bits of `deq_value`.",
    )

    # The Matmul object
    HF32 = "hf32", "register_matmul", "`set_hf32` can turn HF32 on."
    SCALAR = "scalar", "register_matmul", "A or B can be one scalar."
    OWN_L0C = "own-l0c", "register_matmul", "`iterate` can write to the caller's tensor in L0C."
    N_BATCH = "n-batch", "register_matmul", "The object has `iterate_n_batch`."

    # The vector unit
    EMPTY_MASK = "empty-mask", "set_vector_mask", "A vector call can have a mask of 0."
    ACCUMULATOR = (
        "accumulator",
        "reduce_sum",
        "The count form adds the sums of its repeats in turn, and does not use the work tensor.",
    )
    DST_STRIDE_0 = "dst-stride-0", _GROUP_REDUCTIONS, "Every repeat can store to the same place."
    SKIPS_IDLE = (
        "skips-idle",
        _GROUP_REDUCTIONS,
        "A result for which the mask selects no element is not stored. Otherwise it is unknown.",
    )
    WIDE_STRIDE = "wide-stride", "gather", "`dst_rep_stride` has 16 bits, not 8."
    COUNTS_TOTAL = (
        "counts-total",
        "gather_mask",
        "With `reduce_mode`, the mask counts all elements, not those of one repeat.",
    )
    ENDS_COUNTER_MODE = "ends-counter-mode", "brcb", "The call leaves the mask in normal mode."
    WORK_BUFFER = (
        "work-buffer",
        "transpose",
        "A change between NCHW and NHWC writes to the caller's work buffer.",
    )
    IN_SOFTWARE = (
        "in-software",
        "bilinear_interpolation",
        "A routine gathers, multiplies and adds in the caller's work buffer.",
    )
    PROPOSALS = (
        "proposals",
        "sort mrg_sort concat extract get_sort_len",
        "The call works on region proposals, not on pairs of a score and an index.",
    )

    # The vector routines
    THROUGH_INT32 = (
        "through-int32",
        "adv.ceil adv.floor adv.frac adv.round adv.trunc",
        "The routine rounds by a cast to int32 and back, so its input must fit an int32.",
    )
    RECIPROCAL = "reciprocal", "adv.softmax", "The routine multiplies by 1 / sum, with no division."
    FIXED_SIZES = (
        "fixed-sizes",
        "adv.quant",
        "The count and the buffer size in a `QuantConfig` replace those of the call.",
    )

    # Cores and buffers
    MIXED = (
        "mixed",
        "ib_set ib_wait",
        "Without `is_aiv_only`, each event has two slots for each block.",
    )
    MESSAGE_RESERVED = (
        "message_reserved",
        "pop_stack_buffer",
        "The stack buffer leaves the end of UB free for messages to the matmul server.",
    )
