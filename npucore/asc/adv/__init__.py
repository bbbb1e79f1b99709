"""pyasc's high-level API."""

from npucore.asc._order import concat as concat
from npucore.asc._order import extract as extract
from npucore.asc.adv._configs import *
from npucore.asc.adv._matmul import *
from npucore.asc.adv._routines import *
