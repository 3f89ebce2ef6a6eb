"""The spectrum and spatial coherence of diffuse noise."""

import numpy as np
import pytest
from scipy.signal import csd, spectrogram, welch

from optenh.audio.hrtf import compute_interaural_coherence
from optenh.scenes.base import Split
from optenh.scenes.noise import DIFFUSE_AUGMENTATION, generate_diffuse_noise, split_noise_sources
from tests.support import FS


@pytest.mark.parametrize("augmentation", [None, DIFFUSE_AUGMENTATION])
@pytest.mark.parametrize("name", ["pink", "speech_shaped", "babble"])
def test_diffuse_noise_has_sinc_coherence(name, augmentation):
    spacing_m = 0.1
    mics = np.array([[0, 0, 0], [spacing_m, 0, 0]])
    rng = np.random.default_rng(0)
    source = next(split_noise_sources(name, rng)[Split.TUNE])

    first, second = generate_diffuse_noise(
        source, 14 * FS, mics, FS, rng, augmentation=augmentation
    )

    frequencies_hz, cross_psd = csd(first, second, FS)
    coherence = cross_psd.real / np.sqrt(welch(first, FS)[1] * welch(second, FS)[1])
    expected = np.sinc(2 * frequencies_hz * spacing_m / 343)
    band = (frequencies_hz > 100) & (frequencies_hz < 4000)
    assert np.abs(coherence - expected)[band].mean() < 0.06


def test_interaural_coherence_is_high_only_at_low_frequencies():
    at_50_hz, at_2_khz = compute_interaural_coherence(np.array([50.0, 2_000]))[0, 1]

    assert at_50_hz > 0.95
    assert abs(at_2_khz) < 0.15


def test_pink_noise_falls_3_db_per_octave():
    rng = np.random.default_rng(0)
    (signal,) = generate_diffuse_noise("pink", 30 * FS, np.zeros((1, 3)), FS, rng)
    frequencies_hz, psd = welch(signal, FS, nperseg=1024)

    slope, _ = np.polyfit(np.log2(frequencies_hz[13:400]), 10 * np.log10(psd[13:400]), 1)

    assert slope == pytest.approx(-3.01, abs=0.1)


def test_white_noise_has_unit_variance():
    rng = np.random.default_rng(0)

    signals = generate_diffuse_noise("white", 5 * FS, np.zeros((1, 3)), FS, rng)

    assert signals.var() == pytest.approx(1, rel=0.02)


def test_augmented_noise_spectrum_varies_between_scenes_and_over_time():
    def compute_band_ratios_db(augmentation):
        """Return the level of 3-6 kHz over that of 100-400 Hz, shape (scenes, segments)."""
        rng = np.random.default_rng(0)
        signals = [
            generate_diffuse_noise("pink", 4 * FS, np.zeros((1, 3)), FS, rng, 0, augmentation)[0]
            for _ in range(16)
        ]
        _, _, psd = spectrogram(np.array(signals), FS, nperseg=FS // 2)  # 2 Hz for each bin.
        return 10 * np.log10(psd[:, 1500:3000].sum(axis=1) / psd[:, 50:200].sum(axis=1))

    stationary = compute_band_ratios_db(None)
    augmented = compute_band_ratios_db(DIFFUSE_AUGMENTATION)

    assert augmented.mean(axis=1).std() > 10 * stationary.mean(axis=1).std()
    assert augmented.std(axis=1).mean() > 2 * stationary.std(axis=1).mean()
