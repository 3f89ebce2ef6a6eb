"""Energy-based detection of voice activity.

The activity of a frame is its mean log power in `BAND_HZ`, minus the minimum of that level over the
last 3 s. Callers compare it with a threshold.
"""

import numpy as np
from scipy.ndimage import minimum_filter1d

from optenh.audio.stft import HOP_S, get_bin_frequencies

BAND_HZ = (200, 4000)
MINIMUM_WINDOW_FRAMES = round(3.0 / HOP_S)


class VoiceActivityDetector:
    """Measures the level of each frame above the running minimum.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
        padded_frame_count: Number of initial frames that contain zero padding. The first call to
            `step` needs at least one frame more than this.
    """

    def __init__(self, fs: int, bin_count: int, padded_frame_count: int = 0) -> None:
        frequencies_hz = get_bin_frequencies(bin_count, fs)
        low_hz, high_hz = BAND_HZ
        self._band = slice(
            np.searchsorted(frequencies_hz, low_hz),
            np.searchsorted(frequencies_hz, high_hz, side="right"),
        )
        self._padded_frame_count = padded_frame_count
        self._past_levels_db: np.ndarray | None = None

    def step(self, power: np.ndarray) -> np.ndarray:
        """Return the activity in dB, shape (frames,), for a power of shape (frames, bins)."""
        levels_db = 10 * np.log10(power[:, self._band]).mean(axis=1)
        if self._past_levels_db is None:
            levels_db[: self._padded_frame_count] = levels_db[self._padded_frame_count]
            self._past_levels_db = np.full(MINIMUM_WINDOW_FRAMES - 1, levels_db[0])
        history_db = np.concatenate([self._past_levels_db, levels_db])
        self._past_levels_db = history_db[1 - MINIMUM_WINDOW_FRAMES :]
        minima_db = minimum_filter1d(history_db, MINIMUM_WINDOW_FRAMES)  # Of centred windows.
        return levels_db - minima_db[MINIMUM_WINDOW_FRAMES // 2 :][: len(levels_db)]
