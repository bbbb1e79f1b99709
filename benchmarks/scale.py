"""Measure how time and memory grow with a launch, with every check on.

    python benchmarks/scale.py [CASE ...]

Each case runs in a process of its own, so that the peak of memory is its own. Memory is that
peak, less what the process held once the arrays were made. It is not measured on Windows.
"""

import argparse
import subprocess
import sys
import time

import numpy as np

from npucore import asc
from npucore.asc.runtime.config import KernelType

TILE = 64
CORES = 48


@asc.jit(kernel_type=KernelType.MIX_AIV_1_0)
def increment(
    x: asc.GlobalAddress, y: asc.GlobalAddress, tiles: int, exchange: asc.ConstExpr[bool]
):
    """Three instructions a tile. With `exchange`, a core reads what its neighbour just wrote."""
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    loads, stores = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(loads, 2, TILE * 4)
    pipe.init_buffer(stores, 2, TILE * 4)
    block, blocks = asc.get_block_idx(), asc.get_block_num()
    for step in range(tiles):
        place = (step * blocks + block) * TILE
        tile = loads.alloc_tensor(asc.float32)
        if exchange and step > 0:
            asc.data_copy(tile, y_gm[((step - 1) * blocks + (block + 1) % blocks) * TILE :], TILE)
        else:
            asc.data_copy(tile, x_gm[place:], TILE)
        loads.enque(tile)
        tile = loads.deque(asc.float32)
        result = stores.alloc_tensor(asc.float32)
        asc.adds(result, tile, 1.0, TILE)
        loads.free_tensor(tile)
        stores.enque(result)
        result = stores.deque(asc.float32)
        asc.data_copy(y_gm[place:], result, TILE)
        stores.free_tensor(result)
        if exchange:
            asc.sync_all()


def peak_megabytes() -> float:
    if sys.platform == "win32":
        return float("nan")
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def launch(blocks: int, tiles: int, exchange: bool) -> tuple[float, float]:
    """CPU seconds and megabytes. A finding or a wrong result raises."""
    x, y = np.ones((2, tiles, blocks * TILE), np.float32)
    before, start = peak_megabytes(), time.process_time()
    increment[blocks](x, y, tiles, exchange)
    cost = time.process_time() - start, peak_megabytes() - before
    for step, row in enumerate(y):
        np.testing.assert_array_equal(row, 2 + step * exchange)
    return cost


def growth(tiles: int, exchange: bool) -> str:
    launch(CORES, 2, exchange)
    before, large, after = (launch(CORES, n, exchange)[0] for n in (tiles, 10 * tiles, tiles))
    return f"ten times the tiles take {2 * large / (before + after):.1f} times as long"


def cost(blocks: int, tiles: int, exchange: bool) -> str:
    seconds, megabytes = launch(blocks, tiles, exchange)
    return f"{3 * blocks * tiles:,} instructions in {seconds:.1f} s and {megabytes:.0f} MB"


MILLION = -(-1_000_000 // (3 * CORES))
CASES = {
    "tiles": lambda: growth(100, exchange=False),
    "tiles-synced": lambda: growth(15, exchange=True),
    "million": lambda: cost(CORES, MILLION, exchange=False),
    "million-synced": lambda: cost(CORES, MILLION, exchange=True),
    "blocks": lambda: cost(65535, 1, exchange=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    names = parser.parse_args().cases or list(CASES)
    if unknown := sorted(set(names) - set(CASES)):
        parser.error(f"no case {unknown[0]}; choose from {', '.join(CASES)}")
    if len(names) == 1:
        print(f"{names[0]}: {CASES[names[0]]()}")
    else:
        for name in names:
            subprocess.run([sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    main()
