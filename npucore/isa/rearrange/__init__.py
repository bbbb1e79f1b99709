"""Moving elements within the unified buffer."""

from npucore.isa.rearrange import bilinear, compaction, copies, gathers, transposes

__all__ = ["bilinear", "compaction", "copies", "gathers", "transposes"]
