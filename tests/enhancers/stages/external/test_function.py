import numpy as np

import optenh
from tests.support import FS


def test_annotations_of_user_function_are_not_evaluated():
    def halve_signal(signal: Unimported, fs: int) -> Unimported:  # noqa: F821
        return signal / 2

    signal = np.random.default_rng(0).standard_normal(FS)

    np.testing.assert_allclose(optenh.enhance(signal, FS, halve_signal), signal / 2)
