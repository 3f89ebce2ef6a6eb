import numpy as np
import pytest
from scipy.signal import resample_poly

import optenh
from tests.support import FS, load_speech, render_default_scenes

# The arguments that select each variant in the reference implementation.
VARIANT_OPTIONS = {
    "srmr": {"norm": False, "max_cf": 128},
    "srmr_norm": {"norm": True, "max_cf": 40},
    "srmr_norm_30": {"norm": True, "max_cf": 30},
}


def compute_score(name, signal, fs=FS):
    return optenh.score(signal, fs, measures=name)[name]


@pytest.mark.parametrize("name", VARIANT_OPTIONS)
@pytest.mark.parametrize("fs", [8000, 16000])
@pytest.mark.slow
def test_srmr_matches_full_rate_reference_implementation(name, fs, load_reference_implementation):
    # The length is not a multiple of 16 or of the hop, so it exercises the padding.
    reverberant = render_default_scenes()[0].mixture[:41234, 0].astype(float)
    for signal in (load_speech("june"), reverberant):
        resampled = resample_poly(signal, fs, FS)
        expected = load_reference_implementation("srmr").srmr(
            resampled, fs, **VARIANT_OPTIONS[name]
        )

        assert compute_score(name, resampled, fs) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("modulation_hz", [4, 10, 50, 100])
def test_srmr_of_modulated_tone_equals_ratio_of_filter_responses(modulation_hz):
    # The envelope is one sinusoid, so each filter's energy is its power response at that frequency:
    # that of a band-pass filter with Q = 2. The carrier frequency is high, so the ratio includes
    # all eight filters. The taper prevents an onset transient.
    t = np.arange(20 * FS) / FS
    taper = np.sin(np.pi * t / t[-1]) ** 2
    envelope = 1 + 0.9 * np.sin(2 * np.pi * modulation_hz * t)
    tone = taper * envelope * np.sin(2 * np.pi * 6000 * t)
    frequency_ratios = modulation_hz / np.geomspace(4, 128, 8)
    power_responses = 1 / (1 + 4 * (frequency_ratios - 1 / frequency_ratios) ** 2)
    expected = power_responses[:4].sum() / power_responses[4:].sum()

    assert compute_score("srmr", tone) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", VARIANT_OPTIONS)
def test_srmr_decreases_with_reverberation(name):
    for scene in render_default_scenes():
        assert compute_score(name, scene.mixture[:, 0]) < compute_score(name, scene.reference)
