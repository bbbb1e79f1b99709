"""Time one vector call, repeated on the same tile and at a new offset each time.

    python benchmarks/calls.py [--rounds N] [--check MODE]

A figure is the median over the rounds of the CPU time per call. The script fails if a call at a
new offset costs more than three times a repeated one.
"""

import argparse
import statistics
import sys
import time

from npucore import asc
from npucore.device import Device

# Each call takes one 32-byte block. Together they fill 80 KiB of each operand.
CALLS, LANES = 2560, 8
LIMIT = 3


@asc.jit
def walk(step: int, calls: int, shape: asc.ConstExpr[str]):
    pipe = asc.TPipe()
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, 2 * CALLS * LANES * 4)
    source = buffer.get(asc.float32)
    result = source[CALLS * LANES :]
    asc.duplicate(source, 1.0, 2 * CALLS * LANES)
    for call in range(calls):
        offset = call * step
        if shape == "adds":
            asc.adds(result[offset:], source[offset:], 1.0, LANES)
        elif shape == "adds in place":
            asc.adds(source[offset:], source[offset:], 1.0, LANES)
        else:
            asc.mul(result[offset:], source[offset:], source, LANES)


def microseconds(step: int, shape: str) -> float:
    """Per call, without the launch itself."""
    seconds = []
    for calls in (0, CALLS):
        start = time.process_time()
        walk[1](step, calls, shape)
        seconds.append(time.process_time() - start)
    return (seconds[1] - seconds[0]) / CALLS * 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--check", default="error", choices=["error", "off"])
    options = parser.parse_args()
    worst = 0.0
    print(f"{'call':16}{'repeated':>10}{'new offset':>12}{'ratio':>7}")
    with Device(check=options.check):
        for shape in ("adds", "adds in place", "mul"):
            rounds = [
                (microseconds(0, shape), microseconds(LANES, shape)) for _ in range(options.rounds)
            ]
            repeated, new = map(statistics.median, zip(*rounds, strict=True))
            ratio = statistics.median(new / repeated for repeated, new in rounds)
            worst = max(worst, ratio)
            print(f"{shape:16}{repeated:7.1f} us{new:9.1f} us{ratio:7.1f}")
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
