"""pyasc's high-level API."""

from npucore.asc._order.adv import *
from npucore.asc.adv._matmul import *
from npucore.asc.adv._routines.elementwise import *
from npucore.asc.adv._routines.rows import *
