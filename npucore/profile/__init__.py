"""Estimated timelines of launches and graph runs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from npucore.profile._profile import Profile

__all__ = ["Profile"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Every device loads this package as a plugin, so nothing more loads before it is wanted.
        if name != "Profile":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from npucore.profile._profile import Profile

        return Profile

    def __dir__() -> list[str]:
        return list(__all__)
