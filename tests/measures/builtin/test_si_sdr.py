import numpy as np
import pytest

import optenh
from tests.support import FS, load_speech


@pytest.mark.parametrize("ratio_db", [-5.0, 12.0, 60.0])
def test_si_sdr_equals_level_ratio_for_orthogonal_distortion(ratio_db):
    # The distortion has no projection on the reference, so the target is the reference itself, and
    # the common gain cancels.
    reference = load_speech()
    distortion = np.random.default_rng(0).standard_normal(len(reference))
    distortion -= reference * (reference @ distortion) / (reference @ reference)
    distortion *= np.linalg.norm(reference) / np.linalg.norm(distortion) * 10 ** (-ratio_db / 20)

    scores = optenh.score(-0.3 * (reference + distortion), FS, reference, "si_sdr")

    assert scores["si_sdr"] == pytest.approx(ratio_db, abs=1e-8)
