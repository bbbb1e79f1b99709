"""pyasc's runtime library."""

from npucore.asc.lib.runtime import interface, support
from npucore.asc.lib.runtime.interface import *  # noqa: F403
from npucore.asc.lib.runtime.support import *  # noqa: F403

__all__ = []
__all__ += interface.__all__
__all__ += support.__all__
