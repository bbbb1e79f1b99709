"""The cycles for which one instruction occupies its pipe."""

from math import ceil, isqrt, prod

from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.operands import Access
from npucore.contract.products import Product
from npucore.contract.rates import Rates
from npucore.profile._routines import ROUTINES


def elements(access: Access) -> int:
    return prod(access.shape)


def size(access: Access) -> int:
    return elements(access) * access.element.size


def moved(access: Access) -> int:
    """The bytes that a transfer pays for: each separate stretch takes at least a block."""
    stretches = 1 if access.layout is None else len(access.layout.runs[0])
    return max(size(access), stretches * BLOCK_BYTES)


def path_rate(rates: Rates, source: Space, destination: Space) -> float:
    return rates.paths.get((source, destination), rates.vector_bytes)


def ends(instruction: Instruction) -> tuple[Space, Space]:
    """The memories between which it moves data. A Matmul object shows only one of them."""
    reads, writes = instruction.reads, instruction.writes
    destination = writes[0].storage.space if writes else Space.L1
    if reads:
        return reads[0].storage.space, destination
    if destination is Space.GM:
        return Space.L0C if instruction.pipe is Pipe.FIX else Space.UB, destination
    return Space.GM if instruction.pipe is Pipe.MTE2 else destination, destination


def cube_cycles(rates: Rates, product: Product) -> int:
    m, n, k, element, hf32 = product
    dtype = "hf32" if hf32 else element.name
    side_m, side_n, side_k = rates.cube
    return ceil(m / side_m) * ceil(n / side_n) * ceil(k / rates.cube_k.get(dtype, side_k))


def mmad_shape(instruction: Instruction) -> tuple[int, int, int] | None:
    """Its m, n and k, from the sizes of its operands. None if it multiplies no matrices."""
    if instruction.flow is not Flow.REDUCE or not (instruction.reads[1:] and instruction.writes):
        return None
    a, b, c = map(elements, (*instruction.reads[:2], instruction.writes[0]))
    if instruction.name == "mmad_with_sparse":
        b *= 2
    m = isqrt(a * c // b) if b else 0
    return (m, c // m, a // m) if m else None


def vector_cycles(rates: Rates, instruction: Instruction) -> float:
    """Whole repeats of its widest operand, at the rate of each instruction that it stands for."""
    operands = instruction.reads + instruction.writes[:1]
    if instruction.flow is Flow.SPOIL or not operands:
        return 0
    if (way := ends(instruction)) in rates.paths and instruction.reads and instruction.writes:
        return ceil(size(instruction.writes[0]) / rates.paths[way])
    repeats = ceil(max(map(size, operands)) / rates.vector_bytes)
    first, recipe = operands[0], ROUTINES.get(instruction.name)
    if instruction.flow is Flow.COPY:
        return repeats
    # Under a mask, an operand has a row for each repeat, however few of its lanes take part.
    if not recipe and instruction.flow in (Flow.LANES, Flow.REDUCE) and first.shape[1:]:
        repeats = max(repeats, first.shape[0])
    # A gather reads a whole table to pick a few elements, and the others read all that they use.
    count = elements(operands[-1] if instruction.name in ("gather", "gatherb") else first)
    dtype = first.element.name
    cycles = 0.0
    for name, times in (recipe or {instruction.name: 1}).items():
        rate = rates.vector.get(f"{name}:{dtype}") or rates.vector.get(name)
        cycles += times * max(repeats, ceil(count / rate) if rate else 0)
    return cycles
