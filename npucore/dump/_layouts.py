"""The layout conversions, raising npucore's errors, which `numerics` lies too low to import."""

from collections.abc import Iterator
from contextlib import contextmanager

from npucore.numerics import layouts
from npucore.numerics.layouts_table import LayoutError, UndefinedLayoutError
from npucore.support.errors import NotModelledError, UsageError


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except LayoutError as error:
        raise UsageError(str(error)) from None
    except UndefinedLayoutError as error:
        raise NotModelledError(str(error)) from None


as_format = _explained()(layouts.as_format)
locate = _explained()(layouts.locate)
to_logical = _explained()(layouts.to_logical)
to_stored = _explained()(layouts.to_stored)
