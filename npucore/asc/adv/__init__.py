"""pyasc's high-level API."""

from npucore.asc.adv._matmul import *
from npucore.asc.adv._routines import *
