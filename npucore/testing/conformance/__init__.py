"""The conformance suite behind `npucore backends verify`. It is not a public interface."""

from npucore.testing.conformance.suite import Outcome, Result, verify

__all__ = ["Outcome", "Result", "verify"]
