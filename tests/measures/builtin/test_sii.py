import pytest

import optenh
from tests.support import generate_speech_shaped_noise

FS = 24_000
STANDARD_SPEECH_LEVEL_DB_SPL = 62.35


@pytest.mark.parametrize(("snr_db", "expected"), [(-10, 0.125), (0, 0.466), (10, 0.805)])
def test_sii_and_esii_of_signals_match_standard_in_stationary_noise(snr_db, expected):
    # The expected values are those of ANSI S3.5 for standard speech in noise of the same spectrum.
    reference = generate_speech_shaped_noise(8, FS, seed=0)
    noise = generate_speech_shaped_noise(8, FS, seed=1) * 10 ** (-snr_db / 20)

    scores = optenh.score(
        reference + noise, FS, reference, ["sii", "esii"], level=STANDARD_SPEECH_LEVEL_DB_SPL
    )

    assert scores["sii"] == pytest.approx(expected, abs=0.02)
    assert scores["esii"] == pytest.approx(expected, abs=0.03)
