"""The spatial model of a stream, which is updated after each short block of frames."""

from collections import deque

import numpy as np

from optenh.audio.stft import Spectrum
from optenh.enhancers.dsp.spatial.estimator import SpatialEstimator, SpatialModel
from optenh.enhancers.dsp.spatial.masks import PresenceEstimator
from optenh.enhancers.dsp.spatial.sector import Sector

MIXTURE_ITERATION_COUNT = 1  # Each block continues from the estimates of the earlier ones.
HISTORY_BLOCK_COUNT = 12  # Analysed again when the sector changes.
# A bin's power counts only up to this multiple of its noise power. Otherwise a clap, or an earlier
# and louder talker, would dominate the decaying covariances for many time constants.
MAX_POWER_RATIO = 20


class SpatialTracker:
    """Follows the talker and the noise.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
    """

    def __init__(self, fs: int, bin_count: int) -> None:
        self._fs = fs
        self._bin_count = bin_count
        self._presence = PresenceEstimator(bin_count)
        self._sector: Sector | None = None
        self._estimator = SpatialEstimator(fs, bin_count, None, MIXTURE_ITERATION_COUNT)
        self._history: deque[tuple[np.ndarray, ...]] = deque(maxlen=HISTORY_BLOCK_COUNT)

    def step(
        self, spectrum: Spectrum, power: np.ndarray, is_speech: np.ndarray, sector: Sector | None
    ) -> SpatialModel:
        """Return the model after the next block.

        Args:
            spectrum: Shape (frames, channels, bins).
            power: Its power averaged over channels, shape (frames, bins).
            is_speech: The frames that update the talker's statistics, shape (frames,).
            sector: Where the talker is, or None to follow whoever speaks.
        """
        presence = self._presence.step(power)
        limiter_gains = 1 / (1 + power / (MAX_POWER_RATIO * self._presence.noise_power))
        block: tuple[np.ndarray, ...] = (spectrum, power, presence, is_speech, limiter_gains)
        self._history.append(block)
        if sector is not self._sector:
            # The new talker has been counted as noise, so no statistics can be kept.
            self._sector = sector
            self._estimator = SpatialEstimator(
                self._fs, self._bin_count, sector, MIXTURE_ITERATION_COUNT
            )
            block = tuple(map(np.concatenate, zip(*self._history, strict=True)))
        return self._estimator.step(*block)
