"""The decorator and its companions, under the path that pyasc gives them."""

from npucore.asc._jit.arguments import MockTensor, MockValue
from npucore.asc._jit.kernels import JITFunction, jit

__all__ = ["JITFunction", "MockTensor", "MockValue", "jit"]
