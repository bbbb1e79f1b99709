import numpy as np
import pytest
from kernel_kit import findings_of, kinds

from npucore import asc
from npucore.asc.runtime.config import KernelType

# Each core of two blocks: is it a vector core, its block index, sub-block index and task ratio.
CUBES = [(0, 0, 0, 1), (0, 1, 0, 1)]
VECTORS = [(1, 0, 0, 1), (1, 1, 0, 1)]
CORES = {
    "AIV_ONLY": VECTORS,
    "MIX_AIV_1_0": VECTORS,
    "MIX_AIV_HARD_SYNC": VECTORS,
    "AIC_ONLY": CUBES,
    "MIX_AIC_1_0": CUBES,
    "MIX_AIC_HARD_SYNC": CUBES,
    "MIX_AIC_1_1": CUBES + VECTORS,
    "MIX_AIC_1_2": [*CUBES, (1, 0, 0, 2), (1, 1, 1, 2), (1, 2, 0, 2), (1, 3, 1, 2)],
}


@asc.jit
def introduce(address):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(address)
    vector = 1 if asc.ascend_is_aiv() else 0
    row = (asc.get_block_idx() + 4 * vector) * 16
    asc.sync_all()
    gm.set_value(row, asc.get_block_num())
    gm.set_value(row + 1, vector)
    gm.set_value(row + 2, asc.get_block_idx())
    gm.set_value(row + 3, asc.get_sub_block_idx())
    gm.set_value(row + 4, asc.get_task_ratio())


@pytest.mark.parametrize("kernel_type", KernelType, ids=lambda known: known.name)
def test_each_type_starts_its_cores_and_joins_them(kernel_type):
    rows = np.zeros((8, 16), np.int32)
    found = findings_of(lambda: introduce[2](rows, kernel_type=kernel_type))
    assert kinds(found) == ["not-portable"] * kernel_type.name.endswith("_ONLY")
    written = [tuple(row[:5]) for row in rows.tolist() if row[0]]
    assert written == [(2, *core) for core in CORES[kernel_type.name]]
