"""The talker's direct path from the delays between the channels, without their positions.

The delays maximise a generalised cross-correlation (Knapp and Carter, IEEE Trans. ASSP 1976). They
also describe a near talker, and microphones that are not where their positions say.
"""

import numpy as np
from scipy import fft

from optenh.audio import SPEED_OF_SOUND
from optenh.audio.coherence import MAX_APERTURE_M
from optenh.audio.stft import get_bin_frequencies
from optenh.enhancers.dsp.doa import select_band_bins
from optenh.enhancers.dsp.spatial import covariance

BAND_HZ = (200, 6400)
LAG_RATE_HZ = 32_000  # The lowest rate at which the cross-correlation is sampled.
MIN_PATH_SIMILARITY = 0.7  # The mean squared cosine between two direct paths of the same talker.
MIN_CHANGE_FRAMES = 24  # Of speech from another path. A clap lasts for fewer.


class DelayEstimator:
    """Finds the delay of each channel relative to the first.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
    """

    def __init__(self, fs: int, bin_count: int) -> None:
        frequencies_hz = get_bin_frequencies(bin_count, fs)
        low_hz, high_hz = BAND_HZ
        self._is_in_band = (frequencies_hz >= low_hz) & (frequencies_hz <= high_hz)
        self._angular_frequencies = (2 * np.pi * frequencies_hz).astype(np.float32)
        self._lag_count = fft.next_fast_len(round(LAG_RATE_HZ / frequencies_hz[1]))
        lag_step_s = 1 / (self._lag_count * frequencies_hz[1])
        max_lag = int(MAX_APERTURE_M / SPEED_OF_SOUND / lag_step_s)
        self._lags = np.arange(-max_lag, max_lag + 1)
        self._lag_step_s = lag_step_s

    def find_direct_path(self, matrix: np.ndarray) -> np.ndarray:
        """Return the vector of pure delays that fits a covariance `matrix` best."""
        cross_spectra = matrix[:, 0, 0] + 1j * matrix[:, 0, 1]  # With the first channel.
        # Half of the phase transform, which leaves less weight on the incoherent bins.
        cross_spectra /= np.sqrt(np.abs(cross_spectra) + covariance.MIN_POWER)
        delays_s = np.r_[0, self._find_peaks(cross_spectra[1:])]
        phase = np.outer(delays_s.astype(np.float32), self._angular_frequencies)
        return np.cos(phase) - 1j * np.sin(phase)

    def _find_peaks(self, cross_spectra: np.ndarray) -> np.ndarray:
        """Return each channel's lag in seconds at the maximum of its cross-correlation."""
        correlations = fft.irfft(cross_spectra * self._is_in_band, self._lag_count)
        peak_lags = self._lags[correlations[:, self._lags].argmax(axis=1)]
        rows = np.arange(len(correlations))
        before, peak, after = (correlations[rows, peak_lags + offset] for offset in (-1, 0, 1))
        # The vertex of the parabola through the three points.
        curvature = np.maximum(2 * peak - before - after, covariance.MIN_POWER)
        return (peak_lags + np.clip((after - before) / (2 * curvature), -1, 1)) * self._lag_step_s


class TalkerChangeDetector:
    """Detects a lasting jump of the direct path. A path that drifts is followed.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
    """

    def __init__(self, fs: int, bin_count: int) -> None:
        self._bins = select_band_bins(bin_count, fs)
        self._talker_path: np.ndarray | None = None
        self._deviating_frame_count = 0

    def step(self, direct_path: np.ndarray, speech_frame_count: int) -> bool:
        """Return whether the next block, with this path and amount of speech, confirms a change."""
        path = direct_path[:, self._bins]
        is_changed = False
        if self._talker_path is not None:
            cosines = np.abs((self._talker_path.conj() * path).mean(axis=0))
            if np.square(cosines).mean() < MIN_PATH_SIMILARITY:
                self._deviating_frame_count += speech_frame_count
                is_changed = self._deviating_frame_count >= MIN_CHANGE_FRAMES
                if not is_changed:
                    return False
        self._talker_path = path
        self._deviating_frame_count = 0
        return is_changed
