"""A plugin's instruction on int4, which the checks see as the bytes that it touches."""

import numpy as np
from kernel_kit import run_plain

from npucore import asc
from npucore.backend import ELEMENT_TYPES, Flow, Op, Pipe, Pointer, dense_operands, hookimpl
from npucore.plugins import registry

INT4 = ELEMENT_TYPES["int4"]


def negate(core, tensor: Pointer, count: int):
    (codes,) = dense_operands(core, "negate", count, tensor.moved(0, INT4))

    def effect(source, out):
        INT4.pack(-INT4.unpack(source)[:count], out)

    core.issue("negate", Pipe.V, Flow.OPAQUE, effect, (codes,), (codes,))


class Plugin:
    @hookimpl
    def npucore_ops(self):
        return [Op("negate", negate, Pipe.V)]

    @hookimpl
    def npucore_instruction_set(self):
        return {"negate": frozenset({"int4"})}


def run(count, *, synced=True):
    """The findings and the result of negating the first `count` of 64 values, 1, 2, 1, 2..."""

    def body(gm):
        tile = asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 0, 32)
        asc.data_copy(tile, gm, 32)
        if synced:
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.ext.negate(tile, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(gm, tile, 32)

    data = np.full(32, 0x21, np.uint8)
    with registry().registered(Plugin()):
        return [finding.kind for finding in run_plain(body, data)], data.tolist()


def test_two_elements_share_a_byte():
    assert run(64) == ([], [0xEF] * 32)
    assert run(3) == ([], [0xEF, 0x2F] + [0x21] * 30)


def test_bounds_and_races_are_checked():
    assert "out-of-bounds" in run(65)[0]
    assert set(run(64, synced=False)[0]) == {"race"}
