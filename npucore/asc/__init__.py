"""pyasc's surface. Under `npucore run`, `import asc` gives this package."""

from npucore.asc import lib as lib
from npucore.asc import runtime as runtime
from npucore.asc._copy import *
from npucore.asc._dtypes import *
from npucore.asc._enums import *
from npucore.asc._front import *
from npucore.asc._pipe import *
from npucore.asc._reduce import *
from npucore.asc._shapes import *
from npucore.asc._sync import *
from npucore.asc._system import *
from npucore.asc._tensors import *
from npucore.asc._vector import *
