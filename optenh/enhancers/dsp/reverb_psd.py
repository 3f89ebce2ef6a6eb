"""Late-reverberation PSD by Lebart's exponential-decay model (Acta Acustica 2001).

The late reverberation is the PSD of the reverberant speech `late_delay_ms` earlier, attenuated by
60 dB per T60.
"""

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio.stft import HOP_S
from optenh.enhancers.parameters import Params

MAX_DELAY_MS = 128


class ReverbEstimator:
    """Estimates the PSD of the late reverberation, and adds it to that of the noise.

    Args:
        initial_power: Power of the first frame, shape (bins,).
    """

    def __init__(self, initial_power: np.ndarray) -> None:
        self._smoothed_power = initial_power.copy()
        history_shape = (_to_frame_count(MAX_DELAY_MS), len(initial_power))
        self._speech_history = np.zeros(history_shape, np.float32)
        self._frame_index = 0

    def step(
        self, power: np.ndarray, noise_psd: np.ndarray, t60_s: float, params: Params
    ) -> np.ndarray:
        """Return the weighted sum of the noise and late-reverberation PSDs, shape (frames, bins).

        Args:
            power: Power of the noisy signal, shape (frames, bins).
            noise_psd: Shape (frames, bins).
            t60_s: Reverberation time.
            params: Parameters of the `se` stage, without the prefix.
        """
        delay_frames = _to_frame_count(params["late_delay_ms"])
        decay = 10 ** (-6 * delay_frames * HOP_S / (params["t60_scale"] * t60_s))
        interference_psd = np.empty_like(power)
        _estimate_interference(
            power=power,
            noise_psd=noise_psd,
            smoothed_power=self._smoothed_power,
            speech_history=self._speech_history,
            first_frame_index=self._frame_index,
            delay_frames=delay_frames,
            noise_weight=np.float32(params["noise_weight"]),
            alpha=np.float32(params["reverb_smoothing"]),
            reverb_weight=np.float32(params["reverb_weight"] * decay),
            output=interference_psd,
        )
        self._frame_index += len(power)
        return interference_psd


def _to_frame_count(duration_ms: float) -> int:
    return round(duration_ms / 1000 / HOP_S)


@kernel
def _estimate_interference(
    power: np.ndarray,
    noise_psd: np.ndarray,
    smoothed_power: np.ndarray,
    speech_history: np.ndarray,
    first_frame_index: int,
    delay_frames: int,
    noise_weight: np.float32,
    alpha: np.float32,
    reverb_weight: np.float32,
    output: np.ndarray,
) -> None:
    """Write the result to `output`. `speech_history` is a ring buffer of speech PSDs."""
    for frame in range(len(power)):
        delayed = speech_history[(first_frame_index + frame - delay_frames) % len(speech_history)]
        current = speech_history[(first_frame_index + frame) % len(speech_history)]
        for k in range(len(smoothed_power)):
            output[frame, k] = noise_weight * noise_psd[frame, k] + reverb_weight * delayed[k]
        for k in range(len(smoothed_power)):
            smoothed_power[k] = (
                alpha * smoothed_power[k] + (np.float32(1) - alpha) * power[frame, k]
            )
            current[k] = max(smoothed_power[k] - noise_weight * noise_psd[frame, k], np.float32(0))
