"""Noise PSD by minimum statistics (Martin, IEEE Trans. Speech Audio Process. 2001)."""

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio.stft import HOP_S

SUBWINDOW_COUNT = 8
UNSET_MINIMUM = np.float32(1e30)
# Martin's M(D), which gives the bias of a minimum over D frames.
BIAS_TABLE_D = (8, 15, 30, 60, 120, 160, 300)
BIAS_TABLE_M = (0.58, 0.668, 0.762, 0.841, 0.89, 0.91, 0.94)


class NoiseTracker:
    """Tracks the noise PSD.

    Args:
        initial_power: A power spectrum that is assumed to be noise, shape (bins,).
    """

    def __init__(self, initial_power: np.ndarray) -> None:
        padded_power = np.pad(initial_power, 4, mode="edge")
        psd = np.convolve(padded_power, np.full(9, 1 / 9, np.float32), mode="valid")
        # Rows: the noise PSD, the smoothed power, and the latter's first and second moments.
        self._statistics = np.array([psd, psd, psd, 1.1 * psd**2], np.float32)
        # Rows: the minimum of each past subwindow, of all of those, and of the current subwindow.
        self._minima = np.full((SUBWINDOW_COUNT + 2, len(initial_power)), UNSET_MINIMUM)
        self._frame_index = 0
        self._alpha_correction = 1.0

    def step(self, power: np.ndarray, window_s: float) -> np.ndarray:
        """Return the noise PSD, shape (frames, bins).

        Args:
            power: Power of the noisy signal, shape (frames, bins).
            window_s: Duration over which the minimum is taken.
        """
        subwindow_frames = max(round(window_s / HOP_S / SUBWINDOW_COUNT), 1)
        bias_m = np.interp(SUBWINDOW_COUNT * subwindow_frames, BIAS_TABLE_D, BIAS_TABLE_M)
        noise_psd = np.empty_like(power)
        self._alpha_correction = _track_noise(
            power=power,
            statistics=self._statistics,
            minima=self._minima,
            first_frame_index=self._frame_index,
            alpha_correction=self._alpha_correction,
            subwindow_frames=subwindow_frames,
            bias_m=np.float32(bias_m),
            output=noise_psd,
        )
        self._frame_index += len(power)
        return noise_psd


@kernel
def _track_noise(
    power: np.ndarray,
    statistics: np.ndarray,
    minima: np.ndarray,
    first_frame_index: int,
    alpha_correction: float,
    subwindow_frames: int,
    bias_m: np.float32,
    output: np.ndarray,
) -> float:
    """Write the noise PSD to `output`, and update `statistics` and `minima` in place.

    Returns:
        The broadband correction of the smoothing factor, Martin's α_c, after the last frame.
    """
    f32 = np.float32
    bin_count = power.shape[1]
    noise = statistics[0]
    smoothed = statistics[1]
    first_moment = statistics[2]
    second_moment = statistics[3]
    past_minimum = minima[SUBWINDOW_COUNT]
    current_minimum = minima[SUBWINDOW_COUNT + 1]
    inverse_dof = np.empty(bin_count, f32)  # 1 / Q, for Q equivalent degrees of freedom.
    bias_scale = f32(2 * (SUBWINDOW_COUNT * subwindow_frames - 1) * (1 - bias_m))
    for frame in range(len(power)):
        frame_index = first_frame_index + frame
        noisy = power[frame]
        if frame_index > 0:  # Half of the first frame is padding.
            smoothed_sum = noisy_sum = inverse_dof_sum = f32(0)
            for k in range(bin_count):
                smoothed_sum += smoothed[k]
                noisy_sum += noisy[k]
            frame_correction = 1 / (1 + (float(smoothed_sum / noisy_sum) - 1) ** 2)
            alpha_correction = 0.7 * alpha_correction + 0.3 * max(frame_correction, 0.7)
            max_alpha = f32(0.96 * alpha_correction)

            # Smooth the power with the optimal factor, and estimate the variance of the result.
            for k in range(bin_count):
                inverse_noise = f32(1) / noise[k]
                error = smoothed[k] * inverse_noise - f32(1)
                alpha = max(max_alpha / (f32(1) + error * error), f32(0.3))
                psd = alpha * smoothed[k] + (f32(1) - alpha) * noisy[k]
                beta = min(alpha * alpha, f32(0.8))
                mean = beta * first_moment[k] + (f32(1) - beta) * psd
                mean_square = beta * second_moment[k] + (f32(1) - beta) * psd * psd
                relative_variance = (mean_square - mean * mean) * inverse_noise * inverse_noise
                smoothed[k] = psd
                first_moment[k] = mean
                second_moment[k] = mean_square
                inverse_dof[k] = min(max(f32(0.5) * relative_variance, f32(1e-4)), f32(0.5))
                inverse_dof_sum += inverse_dof[k]

            # Take the minimum of the bias-compensated power.
            broadband_bias = f32(1 + 2.12 * np.sqrt(inverse_dof_sum / bin_count))
            for k in range(bin_count):
                bias = f32(1) + bias_scale * inverse_dof[k] / (
                    f32(1) - f32(2) * bias_m * inverse_dof[k]
                )
                current_minimum[k] = min(current_minimum[k], smoothed[k] * bias * broadband_bias)
                noise[k] = min(past_minimum[k], current_minimum[k])

            # A completed subwindow replaces the oldest one.
            if frame_index % subwindow_frames == 0:
                oldest = frame_index // subwindow_frames % SUBWINDOW_COUNT
                for k in range(bin_count):
                    minima[oldest, k] = current_minimum[k]
                    past_minimum[k] = current_minimum[k] = UNSET_MINIMUM
                for subwindow in range(SUBWINDOW_COUNT):
                    for k in range(bin_count):
                        past_minimum[k] = min(past_minimum[k], minima[subwindow, k])
        for k in range(bin_count):
            output[frame, k] = noise[k]
    return alpha_correction
