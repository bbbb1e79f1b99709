"""The cycles for which one instruction occupies its pipe, and its share of global memory."""

from collections import Counter
from collections.abc import Mapping
from math import ceil, prod

from npucore.contract.hardware import BLOCK_BYTES, Pipe, Space
from npucore.contract.instructions import Flow, Instruction
from npucore.contract.operands import Access, Storage
from npucore.contract.products import Product
from npucore.contract.rates import Rates

# The basic vector instructions that a library routine stands for, per element. `add` means any
# full-rate one. They are assumed from the kind of formula, not counted in the vendor's code.
_RECIPES: Mapping[str, Mapping[str, float]] = {
    "adv.ceil adv.floor adv.round adv.trunc": {"add": 1},
    "adv.frac adv.axpy": {"add": 2},
    "adv.quant adv.xor": {"add": 4},
    "adv.sign": {"add": 6},
    "adv.exp": {"exp": 1},
    "adv.log": {"ln": 1},
    "adv.power": {"ln": 1, "exp": 1, "add": 12},
    "adv.tanh": {"exp": 1, "div": 1, "add": 5},
    "adv.sinh adv.cosh": {"exp": 1, "div": 1, "add": 3},
    "adv.asinh adv.acosh": {"ln": 1, "sqrt": 1, "add": 6},
    "adv.atanh": {"ln": 1, "div": 1, "add": 4},
    "adv.sin adv.cos": {"add": 30},
    "adv.tan adv.erf": {"div": 1, "add": 26},
    "adv.asin adv.acos": {"sqrt": 1, "add": 50},
    "adv.atan": {"div": 3, "add": 60},
    "adv.erfc": {"exp": 1, "div": 2, "add": 36},
    "adv.lgamma adv.digamma": {"ln": 4, "div": 6, "add": 80},
    # A maximum and a sum along each row, a subtraction, an exponential and a division.
    "adv.softmax": {"exp": 1, "div": 1, "add": 3},
    "adv.rmsnorm": {"add": 4},
    "sort": {"sort32": 1},
    # Folding the repeats into one leaves a single short reduction.
    "reduce_sum": {"add": 1},
    "reduce_max": {"whole_reduce_max": 1},
    "reduce_min": {"whole_reduce_min": 1},
}
_ROUTINES = {name: recipe for names, recipe in _RECIPES.items() for name in names.split()}
# A Matmul object stages each on-chip operand in a new array, so there is no end to them.
_ARRAYS = 256


def elements(access: Access) -> int:
    return prod(access.shape)


def size(access: Access) -> int:
    return access.element.bytes_for(elements(access))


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


def cube_cycles(rates: Rates, m: int, n: int, k: int, dtype: str) -> int:
    side_m, side_n, side_k = rates.cube
    return ceil(m / side_m) * ceil(n / side_n) * ceil(k / rates.cube_k.get(dtype, side_k))


def product_cycles(rates: Rates, product: Product) -> int:
    m, n, k, element, hf32 = product
    return cube_cycles(rates, m, n, k, "hf32" if hf32 else element.name)


def vector_rate(rates: Rates, name: str, dtype: str | None) -> float | None:
    """The elements per cycle of an instruction that is slower than the vector unit's full rate."""
    return rates.vector.get(f"{name}:{dtype}") or rates.vector.get(name)


def vector_cycles(rates: Rates, instruction: Instruction) -> float:
    """Whole repeats of its widest operand, at the rate of each instruction that it stands for."""
    operands = instruction.reads + instruction.writes[:1]
    if instruction.flow is Flow.SPOIL or not operands:
        return 0
    if (way := ends(instruction)) in rates.paths and instruction.reads and instruction.writes:
        return ceil(size(instruction.writes[0]) / rates.paths[way])
    repeats = ceil(max(map(size, operands)) / rates.vector_bytes)
    first, recipe = operands[0], _ROUTINES.get(instruction.name)
    if instruction.flow is Flow.COPY:
        return repeats
    # Under a mask, an operand has a row for each repeat, however few of its lanes take part.
    if not recipe and instruction.flow in (Flow.LANES, Flow.REDUCE) and first.shape[1:]:
        repeats = max(repeats, first.shape[0])
    # A gather reads a whole table to pick a few elements, and the others read all that they use.
    count = elements(operands[-1] if instruction.name in ("gather", "gatherb") else first)
    cycles = 0.0
    for name, times in (recipe or {instruction.name: 1}).items():
        rate = vector_rate(rates, name, first.element.name)
        cycles += times * max(repeats, ceil(count / rate) if rate else 0)
    return cycles


class Traffic:
    """One core's share of the bandwidth to global memory.

    Cores are timed one after another, so each assumes that its peers do as it does.
    Of each array, a core's equal part must come from memory. What it moves beyond that part, a
    peer or the core itself has moved before, and is found in L2 if the array fits there.
    """

    def __init__(self, rates: Rates, start: float, running: int, total: int) -> None:
        """`running` cores of this kind share the chip now, and `total` share the launch."""
        self._memory_rate = rates.memory_rate / running
        self._l2_rate = rates.l2_rate / running
        self._l2_size = rates.l2_size
        self._total = total
        self._moved: Counter[tuple[Storage, int]] = Counter()
        # When the memory, at this core's share, has served all its loads and stores so far.
        self._served = start

    def stop(self, start: float, access: Access, count: int, path_rate: float) -> float:
        """When a transfer of `count` bytes of the access's array ends."""
        region = access.region
        length, missed = region.stop - region.start, float(count)
        if length <= self._l2_size:
            key = (region.storage, region.address)
            missed = min(count, max(0, length / self._total - self._moved[key]))
            if len(self._moved) > _ARRAYS:
                self._moved.clear()
            self._moved[key] += count
        hit_rate = min(path_rate, self._l2_rate)
        stop = start + missed / min(hit_rate, self._memory_rate) + (count - missed) / hit_rate
        if not missed:
            return stop
        self._served += missed / self._memory_rate
        return max(stop, self._served)
