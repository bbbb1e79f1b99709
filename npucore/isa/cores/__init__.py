"""What cores do to one another, and to their own system state."""

from npucore.isa.cores import flags

OPS = (*flags.OPS,)
