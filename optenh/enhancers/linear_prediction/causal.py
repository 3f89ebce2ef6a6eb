"""Block-recursive WPE without latency.

The covariances are exponential averages. The groups of bins take turns to add their latest frames
and solve for new filters, so every hop takes about the same time. Unlike recursive least squares,
this never updates an inverse, and so cannot diverge.

The reverberation in a hop depends only on earlier input. So it is predicted before the hop arrives,
from frames in which the future samples are zero, and subtracted in the time domain.
"""

from math import exp

import numpy as np

from optenh._internal.simd import LANES
from optenh.audio import Signal
from optenh.audio.stft import Spectrum, get_bin_frequencies, istft, transform_frames
from optenh.enhancers.dsp.silence import find_silent_runs
from optenh.enhancers.linear_prediction import kernels
from optenh.enhancers.linear_prediction.layout import FilterLayout

UPDATE_PERIOD_FRAMES = 8
HIGH_BAND_UPDATE_PERIOD_FRAMES = 24
HIGH_BAND_HZ = 2_000
RELATIVE_POWER_FLOOR = 0.05  # Of the predictors' power, so that no frame dominates the fit.
ABSOLUTE_POWER_FLOOR = 1e-12


class ReverbPredictor:
    """Predicts the late reverberation of each channel, one hop ahead."""

    def __init__(self, layout: FilterLayout, fs: int, channel_count: int) -> None:
        self.layout = layout
        self._fs = fs
        # All groups solve in the same memory, which stays in the CPU cache.
        max_row_count = (max(layout.tap_counts) + 1) * channel_count
        workspace = kernels.allocate_vectors(max_row_count, max_row_count, 2)
        frequencies_hz = get_bin_frequencies(layout.overlap * layout.hop // 2 + 1, fs)[::LANES]
        periods = np.where(
            frequencies_hz < HIGH_BAND_HZ, UPDATE_PERIOD_FRAMES, HIGH_BAND_UPDATE_PERIOD_FRAMES
        )
        self._groups = [
            _BinGroup(index, layout, channel_count, update_period=period, workspace=workspace)
            for index, period in enumerate(periods.tolist())
        ]
        # The latest frame, and zeros for the future that later frames overlap.
        future_hop_count = max(layout.overlap - layout.delay_frames, 0)
        buffer_length = (layout.overlap + future_hop_count) * layout.hop
        self._samples = np.zeros((channel_count, buffer_length), np.float32)
        self._is_active = np.zeros(HIGH_BAND_UPDATE_PERIOD_FRAMES, np.float32)
        self._frame_index = 0

    def step(self, samples: Signal, *, time_constant_s: float, loading: float) -> Signal:
        """Add one hop of input, and return the reverberation of the next one.

        Args:
            samples: Shape (hop, channels), as is the result.
            time_constant_s: Of the covariances, not counting digital silence.
            loading: For `kernels.compute_loadings`.
        """
        hop, overlap, *_ = self.layout
        frame = self._samples[:, : overlap * hop]
        frame[:, :-hop] = frame[:, hop:]
        frame[:, -hop:] = samples.T
        is_muted = bool(find_silent_runs(frame.T, self._fs, full_scale=1))
        self._is_active = np.append(self._is_active[1:], np.float32(not is_muted))

        spectrum = transform_frames(self._samples, hop, overlap)
        prediction = np.empty((overlap, *spectrum.shape[1:]), np.complex64)
        for index, group in enumerate(self._groups):
            group.predict_frames(spectrum, prediction)
            if (self._frame_index + index) % group.update_period == 0:
                is_active = self._is_active[-group.update_period :]
                decay = exp(-float(is_active.sum()) * hop / self._fs / time_constant_s)
                group.update_filters(is_active, decay, loading)
        self._frame_index += 1
        return np.zeros(samples.shape) if is_muted else istft(prediction, hop, overlap)


class _BinGroup:
    """The recent frames, the covariance and the filters of `LANES` bins."""

    def __init__(
        self,
        index: int,
        layout: FilterLayout,
        channel_count: int,
        *,
        update_period: int,
        workspace: np.ndarray,
    ) -> None:
        self.update_period = update_period
        self._first_bin = index * LANES
        self._lags = kernels.create_lags(layout.delay_frames, layout.tap_counts[index])
        row_count = len(self._lags) * channel_count
        self._covariance = kernels.allocate_vectors(row_count, row_count, 2)
        self._matrix = kernels.get_matrix_view(workspace, row_count)
        self._filters = kernels.allocate_vectors(channel_count, row_count, 2)
        # The frames move to the start of `_x` at each update.
        self._history_length = int(self._lags[0]) + update_period
        self._stop = self._history_length  # The index after the latest complete frame.
        # It averages the history over the lags of each of the latest frames.
        self._predictor_averages = sum(
            np.eye(update_period, self._history_length, self._lags[0] - lag, np.float32)
            for lag in self._lags[:-1]
        ) / np.float32(len(self._lags) - 1)
        capacity = self._history_length + update_period + layout.overlap
        self._x = kernels.allocate_vectors(channel_count, capacity, 2)
        self._z = kernels.allocate_vectors(channel_count, update_period, 2)

    def predict_frames(self, spectrum: Spectrum, prediction: Spectrum) -> None:
        """Append a frame, and write the prediction of the next frames to this group's bins.

        Args:
            spectrum: The frame, followed by incomplete ones that later calls replace.
            prediction: Shape (frames, channels, bins).
        """
        kernels.predict_next_frames(
            spectrum, self._first_bin, self._x, self._stop, self._lags, self._filters, prediction
        )
        self._stop += 1

    def update_filters(self, is_active: np.ndarray, decay: float, loading: float) -> None:
        """Add the frames since the last update to the covariance, and solve for the filters.

        Args:
            is_active: 0 for each of those frames that has digital silence, and otherwise 1.
            decay: The factor on the covariance until the next update.
            loading: For `kernels.compute_loadings`.
        """
        x = self._x
        discarded_count = self._stop - self._history_length
        x[:, :-discarded_count] = x[:, discarded_count:]
        self._stop = self._history_length
        if not is_active.any():
            return
        start = self._stop - self.update_period
        kernels.subtract_prediction(x, start, self._lags, self._filters, self._z)
        powers = kernels.compute_frame_powers(self._z, 0, self.update_period)
        predictor_powers = self._predictor_averages @ kernels.compute_frame_powers(x, 0, self._stop)
        powers += RELATIVE_POWER_FLOOR * predictor_powers + ABSOLUTE_POWER_FLOOR
        weights = is_active[:, None] / powers
        kernels.accumulate_covariance(x, start, weights, self._lags, self._covariance)
        kernels.copy_and_decay(self._covariance, self._matrix, decay)
        loadings = kernels.compute_loadings(loading, len(self._lags) - 1, len(x))
        self._filters[:] = kernels.solve_filters(self._matrix, len(x), loadings)
