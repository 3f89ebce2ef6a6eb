"""WPE with one filter for a complete signal."""

import numpy as np

from optenh._internal.simd import LANES
from optenh.audio.stft import Spectrum
from optenh.enhancers.linear_prediction import kernels
from optenh.enhancers.linear_prediction.layout import FilterLayout

RELATIVE_POWER_FLOOR = 1e-3  # Of a bin's geometric mean power, so that no frame dominates the fit.
ABSOLUTE_POWER_FLOOR = 1e-13  # For a signal with a peak of 1.


def dereverberate_spectrum(
    spectrum: Spectrum,
    is_muted: np.ndarray,
    layout: FilterLayout,
    *,
    iteration_count: int,
    initial_channel_count: int,
) -> None:
    """Subtract the late reverberation from `spectrum` in place.

    Args:
        spectrum: Shape (frames, channels, bins).
        is_muted: Whether to leave each frame out of the fit, shape (frames,). Not all are True.
        layout: The lags of the filters.
        iteration_count: Number of fits.
        initial_channel_count: Number of channels in all fits but the last. These fits only serve
            to estimate the speech power, and their time grows with the square of the count.
    """
    frame_count, channel_count, _ = spectrum.shape
    start = layout.delay_frames + max(layout.tap_counts) - 1
    stop = start + frame_count
    x = kernels.allocate_vectors(channel_count, stop, 2)
    z = kernels.allocate_vectors(channel_count, frame_count, 2)
    initial_channels = np.arange(initial_channel_count) * channel_count // initial_channel_count
    initial_x = kernels.allocate_vectors(initial_channel_count, stop, 2)
    max_row_count = (max(layout.tap_counts) + 1) * channel_count
    workspace = kernels.allocate_vectors(max_row_count, max_row_count, 2)
    is_active = (~is_muted).astype(np.float32)
    frame_weights = np.repeat(is_active[:, None], LANES, axis=1)

    for group_index, tap_count in enumerate(layout.tap_counts):
        kernels.gather_bins(spectrum, group_index * LANES, x, start)
        np.take(x, initial_channels, axis=0, out=initial_x, mode="clip")
        lags = kernels.create_lags(layout.delay_frames, tap_count)
        powers = kernels.compute_frame_powers(x, start, stop)
        mean_powers = np.exp(is_active @ np.log(powers + 1e-20) / is_active.sum())
        power_floor = RELATIVE_POWER_FLOOR * mean_powers + ABSOLUTE_POWER_FLOOR
        for _ in range(iteration_count - 1):
            weights = frame_weights / (powers + power_floor)
            _fit_and_subtract(initial_x, weights, lags, workspace, z)
            powers = kernels.compute_frame_powers(z[:initial_channel_count], 0, frame_count)
        _fit_and_subtract(x, frame_weights / (powers + power_floor), lags, workspace, z)
        kernels.scatter_bins(z, group_index * LANES, spectrum)


def _fit_and_subtract(
    x: np.ndarray, weights: np.ndarray, lags: np.ndarray, workspace: np.ndarray, z: np.ndarray
) -> None:
    """Fit the filters to the last `len(weights)` frames of `x`, and write the residual to `z`."""
    start = x.shape[1] - len(weights)
    covariance = kernels.get_matrix_view(workspace, len(lags) * len(x))
    covariance.fill(0)
    kernels.accumulate_covariance(x, start, weights, lags, covariance)
    filters = kernels.solve_filters(
        covariance, len(x), kernels.compute_loadings(0, len(lags) - 1, len(x))
    )
    kernels.subtract_prediction(x, start, lags, filters, z[: len(x)])
