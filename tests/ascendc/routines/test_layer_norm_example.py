import runpy
from pathlib import Path

import numpy as np
import pytest
from kernel_kit import V200, V220, findings_of, noise

from npucore.asc.alias import install_alias


@pytest.mark.parametrize("soc", [V200, V220])  # v100 has no float32 reduce_sum
@pytest.mark.parametrize("shape", [(1, 8), (7, 200), (5, 4096)])
def test_layer_norm_matches_numpy_and_is_clean(soc, shape):
    undo = install_alias()
    try:
        example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "layer_norm.py"))
    finally:
        undo()
    x, (gamma, beta) = noise(shape, np.float32, 10, 14), noise((2, shape[1]), np.float32, seed=1)
    results = []
    assert findings_of(lambda: results.append(example["layer_norm"](x, gamma, beta)), soc) == []
    x = x.astype(np.float64)
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(results[0], normal * gamma + beta, atol=1e-4)
