"""The two kinds of record that get sorted, and the order of their scores."""

from typing import NamedTuple

import numpy as np

from npucore.contract.features import Feature
from npucore.contract.findings import Kind
from npucore.contract.operands import Access, Pointer
from npucore.machine.context import Context
from npucore.numerics.dtypes import UNSIGNED_OF_SIZE, Array, DType

# A pair has its score first, and a uint32 index in its upper half.
PAIR_BYTES = 8
PAIRS_PER_REPEAT = 32
# A region proposal is x1, y1, x2, y2, score, label and two idle elements.
PROPOSAL_FIELDS = 8
PROPOSALS_PER_REPEAT = 16
Y1, SCORE, LABEL = 1, 4, 5


class Record(NamedTuple):
    """In bytes: a record's length, and where in it the score lies."""

    size: int
    score_at: int

    @staticmethod
    def proposal(element: DType) -> "Record":
        return Record(PROPOSAL_FIELDS * element.size, SCORE * element.size)

    def scores(self, start: Pointer, numbers: Array) -> Access:
        """The scores of these records, in a shape that broadcasts against `whole`."""
        return start.indexed(numbers[..., None] * self.size + self.score_at, 1)

    def whole(self, start: Pointer, numbers: Array, alignment: int = 0) -> Access:
        """These records as bit patterns, field by field, since some may be unwritten."""
        size = start.element.size
        offsets = numbers[..., None] * self.size + np.arange(0, self.size, size)
        return start.moved(0, UNSIGNED_OF_SIZE[size]).indexed(offsets, alignment)

    def listed(self, start: Pointer, times: int, step: int, length: int) -> tuple[Access, Access]:
        """`whole` and `scores` of lists of `length` records that start `step` records apart."""
        size, strides = start.element.size, (step * self.size, self.size, start.element.size)
        fields = start.moved(0, UNSIGNED_OF_SIZE[size])
        return (
            fields.strided((times, length, self.size // size), strides, self.size),
            start.moved(self.score_at).strided((times, length, 1), strides, 1),
        )


PAIR = Record(PAIR_BYTES, 0)


def uses_proposals(core: Context, name: str) -> bool:
    return core.chip.offers(Feature.PROPOSALS, name)


def ranks(scores: Array) -> Array:
    """Keys that rise as the scores fall. NaN comes first."""
    keys: Array = np.fmax(np.negative(scores, dtype=np.float32), -np.inf)
    return keys


def falling_order(scores: Array) -> Array:
    """The order along the last axis. Of equal scores, the earlier comes first."""
    return ranks(scores).argsort(kind="stable")


def check_scores(core: Context, name: str, scores: Array) -> None:
    if np.count_nonzero(np.isnan(scores)):
        core.report(
            Kind.NOT_PORTABLE,
            f"[[{name}]] meets a NaN score; the reference does not say where the card puts it",
            "fill unused places with the lowest number; unwritten memory reads as NaN here",
        )
