"""The vector unit's lane-wise instructions, and the addressing that all its families share."""

from npucore.isa.vector import arithmetic, masks

__all__ = ["arithmetic", "masks"]
