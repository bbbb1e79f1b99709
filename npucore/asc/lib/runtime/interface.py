"""The calls of `asc.lib.runtime`, under the path where pyasc defines them."""

from npucore.asc.lib.runtime import *  # noqa: F403
