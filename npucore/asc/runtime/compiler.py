"""The compiler's options, under the path that pyasc gives them. There is no compiler here."""

from npucore.asc._jit.options import CompileOptions

__all__ = ["CompileOptions"]
