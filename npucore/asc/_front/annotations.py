"""pyasc's annotations for a number that may be a constant or a run-time scalar."""

from npucore.asc._scalars import Scalar

RuntimeBool = Scalar | bool
RuntimeInt = Scalar | int
RuntimeFloat = Scalar | float
RuntimeNumeric = Scalar | int | float
