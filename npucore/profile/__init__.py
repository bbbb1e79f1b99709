"""Estimated timelines of launches and graph runs."""

from typing import TYPE_CHECKING

from npucore.support.lazy import lazy_names

# Every device loads this package as a plugin, so nothing more loads before it is wanted.
if TYPE_CHECKING:
    from npucore.profile._profile import Profile
else:
    __getattr__, __dir__ = lazy_names(__name__, {"npucore.profile._profile": "Profile"})

__all__ = ["Profile"]
