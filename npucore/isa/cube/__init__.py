"""The cube unit: matrix products, and the ways out of its accumulator L0C."""

from npucore.isa.cube import enhanced, fixpipe, mmad, registers

OPS = (*enhanced.OPS, *fixpipe.OPS, *mmad.OPS, *registers.OPS)
