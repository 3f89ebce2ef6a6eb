import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import optenh
from optenh.enhancers.stages.compressor import BAND_COUNT, PARAMETERS, Compressor
from optenh.hearing import Listener, nalr
from tests.support import FS, compute_energy_ratio_db, generate_speech_shaped_noise, load_speech

TIMES_S = np.arange(FS) / FS
TONE_LEVEL_DB_SPL = 65  # That of an RMS of 1.
TONE = 2**0.5 * np.sin(2 * np.pi * 1125 * TIMES_S)[:, None]  # In the middle of the second band.
LINEAR_PARAMS = {"compressor.ratio": 1}


def compress_without_makeup_gain(signal, ratio=2, attack_s=0.005, **listener_options):
    """Compress above 50 dB SPL for normal hearing, and remove the delay."""
    listener = Listener(audiogram="normal", **listener_options)
    compressor = Compressor(FS, channel_count=1, listener=listener, calibration_gain=1)
    output = compressor.compress_block(
        signal,
        band_gains_db=np.zeros(BAND_COUNT),
        threshold_db_spl=50,
        slope=1 - 1 / ratio,
        attack_s=attack_s,
        release_s=0.1,
    )
    return output[compressor.delay_samples :]


def generate_tone(level_db_spl):
    return TONE * 10 ** ((level_db_spl - TONE_LEVEL_DB_SPL) / 20)


def compute_level_db_spl(signal):
    return TONE_LEVEL_DB_SPL + 10 * np.log10(np.mean(signal**2))


def test_ratio_of_one_is_identity_for_normal_hearing():
    speech = load_speech()

    output = optenh.enhance(speech, FS, "compressor", params=LINEAR_PARAMS, audiogram="normal")

    np.testing.assert_allclose(output, speech, atol=1e-5)


@pytest.mark.parametrize(("input_db_spl", "expected_db_spl"), [(40, 40), (65, 57.5), (80, 65)])
def test_static_curve_halves_level_above_threshold(input_db_spl, expected_db_spl):
    output = compress_without_makeup_gain(generate_tone(input_db_spl))

    assert compute_level_db_spl(output[FS // 2 :]) == pytest.approx(expected_db_spl, abs=0.5)


def test_gain_reduction_reaches_63_percent_after_attack_time():
    # From 50 to 80 dB SPL the reduction rises by 15 dB. The level window adds up to 4 ms.
    level_step = np.where(TIMES_S[:, None] < 0.5, generate_tone(50), generate_tone(80))

    output = compress_without_makeup_gain(level_step, attack_s=0.1)

    index = round((0.5 + 0.1) * FS)
    level_db_spl = compute_level_db_spl(output[index - 32 : index + 32])
    assert level_db_spl == pytest.approx(80 - 0.632 * 15, abs=0.5)


def test_limiter_holds_peak_at_max_level():
    output = compress_without_makeup_gain(generate_tone(125), ratio=1, max_level=85)

    # A sine wave at 85 dB SPL has an RMS of 10.
    assert abs(output).max() == pytest.approx(2**0.5 * 10, rel=1e-6)


def test_linear_frequency_response_matches_nalr():
    audiogram = "moderately_severe"
    impulse = np.zeros(FS // 10)  # Its spectrum has bins 10 Hz apart.
    impulse[400] = 1

    output = optenh.enhance(
        impulse, FS, "compressor", params=LINEAR_PARAMS, audiogram=audiogram, level=40
    )

    response = np.fft.rfft(output)[nalr.PRESCRIPTION_FREQUENCIES_HZ // 10]
    expected_db = nalr.compute_gains_db(Listener(audiogram=audiogram).audiogram.ears[0])
    assert 20 * np.log10(abs(response)) == pytest.approx(expected_db, abs=1)


@given(
    fractions=st.lists(st.floats(0, 1), min_size=len(PARAMETERS), max_size=len(PARAMETERS)),
    audiogram=st.sampled_from(["mild", "moderately_severe"]),
)
def test_output_level_does_not_exceed_nalr_for_any_params(fractions, audiogram):
    params = {
        parameter.name: min(parameter.from_unit_interval(fraction), parameter.high)
        for parameter, fraction in zip(PARAMETERS, fractions, strict=True)
    }
    noise = generate_speech_shaped_noise(2, FS, seed=0)

    output = optenh.enhance(noise, FS, "compressor", params=params, audiogram=audiogram)

    nalr_output = nalr.apply_prescription(noise[:, None], FS, Listener(audiogram=audiogram))
    assert compute_energy_ratio_db(output, nalr_output) < 1.5
