"""Cheap features of an enhancer's output, from which a search's proxies predict slow measures.

They describe how the output's auditory spectrogram differs from a reference's. Without a clean
reference, the unprocessed signal takes that role. A second of audio takes about 0.4 ms.
"""

import numpy as np

from optenh.audio import Signal
from optenh.audio.stft import Spectrum, get_bin_frequencies, get_hop_length, stft

BAND_COUNT = 24
GROUP_COUNT = 4  # Features are pooled over this many groups of adjacent bands.
LOWEST_HZ = 60
HIGHEST_HZ = 8000
ERB_CORNER_HZ = 229  # The ERB scale is logarithmic in the frequency plus this offset.
LOUDNESS_EXPONENT = 0.25
SPEECH_QUANTILE = 0.4  # Frames above this quantile of the reference's loudness count as speech.
POWER_FLOOR = 1e-9  # Relative to the reference's mean band power.


class ProxyFeatureExtractor:
    """Computes the features of outputs for one scene.

    Args:
        reference: Clean speech, or else the unprocessed signal, shape (samples, ears).
        fs: Sample rate in Hz.
    """

    def __init__(self, reference: Signal, fs: int) -> None:
        self._hop = get_hop_length(fs)
        self._gain = 1 / (float(np.std(reference)) or 1)
        self._band_weights = _design_bands(self._hop + 1, fs)
        self._spectrum = stft(reference, self._hop, gain=self._gain)
        power = self._sum_bands(self._spectrum, self._spectrum)
        self._floor = np.float32(POWER_FLOOR * (power.mean() or 1))
        power += self._floor
        self._mean_power = power.mean(axis=0)
        self._loudness = power**LOUDNESS_EXPONENT
        frame_loudness = self._loudness.mean(axis=(1, 2))
        is_speech = frame_loudness >= np.quantile(frame_loudness, SPEECH_QUANTILE)
        self._frame_weights = np.array([is_speech, ~is_speech], np.float32) / len(is_speech)

    def extract_features(self, signal: Signal) -> np.ndarray:
        """Return float32 features of `signal`, which has the reference's shape: (features,)."""
        spectrum = stft(signal, self._hop, gain=self._gain)
        power = self._sum_bands(spectrum, spectrum) + self._floor
        mean_power = power.mean(axis=0)
        coloration = mean_power / self._mean_power
        loudness = (power / coloration) ** LOUDNESS_EXPONENT
        difference = (loudness - self._loudness) / self._loudness.mean()
        excess = np.maximum(difference, 0)
        frame_features = np.array(
            [
                excess,
                excess - difference,  # The deficit.
                difference**2,
                excess * self._loudness.mean() / (loudness + self._loudness),
                np.abs(np.diff(difference, axis=0, prepend=difference[:1])),  # Musical noise.
            ]
        )
        pooled = self._frame_weights @ frame_features.reshape(*frame_features.shape[:2], -1)
        cross_power = self._sum_bands(spectrum, self._spectrum).mean(axis=0)
        band_features = [
            *pooled.reshape(-1, *mean_power.shape),
            np.log(coloration),
            cross_power / np.sqrt(mean_power * self._mean_power),  # Sensitive to the phase.
        ]
        groups = np.mean(band_features, axis=1).reshape(len(band_features), GROUP_COUNT, -1)
        return groups.mean(axis=2).ravel().astype(np.float32)

    def _sum_bands(self, spectrum: Spectrum, other: Spectrum) -> np.ndarray:
        """Return the real part of the cross-power, shape (frames, ears, bands)."""
        products = spectrum.view(np.float32) * other.view(np.float32)
        band_sums = products.reshape(-1, products.shape[2]) @ self._band_weights
        return band_sums.reshape(*products.shape[:2], BAND_COUNT)


def _design_bands(bin_count: int, fs: int) -> np.ndarray:
    """Return triangular weights on the ERB scale, shape (2 * bins, bands).

    Each row occurs twice: for a bin's real part and for its imaginary part.
    """
    limits_hz = np.array([LOWEST_HZ, min(HIGHEST_HZ, fs / 2)])
    low, high = np.log(limits_hz + ERB_CORNER_HZ)
    erb_rates = np.log(get_bin_frequencies(bin_count, fs) + ERB_CORNER_HZ)
    positions = (erb_rates - low) / (high - low) * (BAND_COUNT - 1)
    weights = np.maximum(1 - np.abs(positions[:, None] - np.arange(BAND_COUNT)), 0)
    return np.repeat(weights, 2, axis=0).astype(np.float32)
