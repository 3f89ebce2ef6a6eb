"""Speech PSD by temporal cepstrum smoothing (Breithaupt, Gerkmann and Martin, ICASSP 2008).

Smoothing the fine structure of the spectrum over time, but not its envelope or its pitch, removes
musical noise and preserves onsets.
"""

import math
from functools import partial

import numpy as np
from scipy import fft

from optenh._internal.jit import kernel
from optenh.enhancers.parameters import Params

MIN_PITCH_HZ = 70
MAX_PITCH_HZ = 400


class CepstrumSmoother:
    """Estimates the speech PSD.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
    """

    def __init__(self, fs: int, bin_count: int) -> None:
        self._fs = fs
        self._previous_cepstrum = np.zeros(bin_count, np.float32)
        self._has_previous = False

    def step(self, power: np.ndarray, interference_psd: np.ndarray, params: Params) -> np.ndarray:
        """Return the speech PSD, shape (frames, bins).

        Args:
            power: Power of the noisy signal, shape (frames, bins).
            interference_psd: PSD of noise and late reverberation, shape (frames, bins).
            params: Parameters of the `se` stage, without the prefix.
        """
        min_snr = np.float32(10 ** (params["xi_min_db"] / 10))
        speech_psd = _subtract_interference(power, interference_psd, min_snr)
        # A log spectrum is real and even, so its inverse Fourier transform is a DCT-I.
        cepstra = fft.idct(np.log(speech_psd, out=speech_psd), type=1, overwrite_x=True)
        self._apply_smoothing(cepstra, params)
        cepstra[:, 0] += np.euler_gamma / 2  # Averaging logarithms underestimates the power.
        return np.exp(fft.dct(cepstra, type=1, overwrite_x=True), out=speech_psd)

    def _apply_smoothing(self, cepstra: np.ndarray, params: Params) -> None:
        fs = self._fs
        smoothing = np.full(len(self._previous_cepstrum), params["tcs_fine"], np.float32)
        smoothing[: math.ceil(fs / 1000)] = params["tcs_envelope"]  # Quefrencies below 1 ms.
        smoothing[: math.ceil(fs / 2000)] = 0  # Quefrencies below 0.5 ms.
        smooth_cepstra = partial(
            _smooth_cepstra,
            smoothing=smoothing,
            pitch_smoothing=np.float32(params["tcs_pitch"]),
            min_period=round(fs / MAX_PITCH_HZ),
            max_period=round(fs / MIN_PITCH_HZ),
            pitch_half_width=round(fs / 8000),
            voicing_threshold=6400 / fs,
        )
        reversed_cepstra = cepstra[::-1].copy() if params["lookahead"] else None
        smooth_cepstra(cepstra, self._previous_cepstrum, has_previous=self._has_previous)
        self._has_previous = True
        # Smoothing in both directions neither delays onsets nor prolongs decays.
        if reversed_cepstra is not None:
            unused_state = np.empty_like(self._previous_cepstrum)
            smooth_cepstra(reversed_cepstra, unused_state, has_previous=False)
            cepstra += np.float32(params["lookahead"]) * (reversed_cepstra[::-1] - cepstra)


@kernel
def _subtract_interference(
    power: np.ndarray, interference_psd: np.ndarray, min_snr: np.float32
) -> np.ndarray:
    """Return the maximum-likelihood speech PSD, limited to an SNR of at least `min_snr`."""
    speech_psd = np.empty(power.shape, np.float32)
    for frame in range(len(power)):
        for k in range(power.shape[1]):
            interference = interference_psd[frame, k]
            speech_psd[frame, k] = max(power[frame, k] - interference, min_snr * interference)
    return speech_psd


@kernel
def _smooth_cepstra(
    cepstra: np.ndarray,
    previous: np.ndarray,
    has_previous: bool,
    smoothing: np.ndarray,
    pitch_smoothing: np.float32,
    min_period: int,
    max_period: int,
    pitch_half_width: int,
    voicing_threshold: float,
) -> None:
    """Smooth `cepstra` over frames in place, and leave the last frame in `previous`.

    The one-pole factor at quefrency `q` is `smoothing[q]`, or `pitch_smoothing` around the pitch
    peak of a voiced frame. The periods and `pitch_half_width` are in samples.
    """
    pitch_scores = np.empty(max_period - min_period, np.float32)
    alpha = np.empty(len(previous), np.float32)
    for frame in range(len(cepstra)):
        cepstrum = cepstra[frame]
        if has_previous or frame > 0:
            region = cepstrum[min_period - 1 :]
            max_score = np.float32(0)
            for q in range(len(pitch_scores)):
                pitch_scores[q] = region[q] + np.float32(2) * region[q + 1] + region[q + 2]
                max_score = max(max_score, pitch_scores[q])
            for q in range(len(cepstrum)):
                alpha[q] = smoothing[q]
            if max_score > voicing_threshold:
                peak_index = 0
                while peak_index < len(pitch_scores) - 1 and pitch_scores[peak_index] < max_score:
                    peak_index += 1
                period = min_period + peak_index
                for q in range(period - pitch_half_width, period + pitch_half_width + 1):
                    alpha[q] = pitch_smoothing
            for q in range(len(cepstrum)):
                cepstrum[q] += alpha[q] * (previous[q] - cepstrum[q])
        for q in range(len(cepstrum)):
            previous[q] = cepstrum[q]
