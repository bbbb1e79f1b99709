"""What cores do to one another, and to their own system state."""

from npucore.isa.cores import flags, handshakes, system, watchpoints

OPS = (*flags.OPS, *handshakes.OPS, *system.OPS, *watchpoints.OPS)
