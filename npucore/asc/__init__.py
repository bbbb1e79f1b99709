"""pyasc's surface. Under `npucore run`, `import asc` gives this package."""

from npucore.asc import adv as adv
from npucore.asc import lib as lib
from npucore.asc import runtime as runtime
from npucore.asc._convert import *
from npucore.asc._copy import *
from npucore.asc._cores import *
from npucore.asc._cube import *
from npucore.asc._dtypes import *
from npucore.asc._jit.kernels import jit as jit
from npucore.asc._jit.options import *
from npucore.asc._language.arrays import *
from npucore.asc._language.constants import *
from npucore.asc._language.loops import *
from npucore.asc._language.properties import *
from npucore.asc._language.structs import *
from npucore.asc._load import *
from npucore.asc._order import *
from npucore.asc._pipe import *
from npucore.asc._printing import *
from npucore.asc._queues import *
from npucore.asc._rearrange import *
from npucore.asc._reduce import *
from npucore.asc._shapes import *
from npucore.asc._system import *
from npucore.asc._tensor_lists import *
from npucore.asc._tensors import *
from npucore.asc._vector import *
from npucore.ascendc.enums import *
