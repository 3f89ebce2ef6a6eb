"""The yardstick for the enhancers: nara_wpe, a plain mask MVDR, and `se` at fixed values."""

from common import FS, load_reference_implementation

# isort: split
import numpy as np
from nara_wpe.utils import istft, stft
from nara_wpe.wpe import wpe_v8

import optenh

# The frames, taps, delay and iterations equal the defaults of optenh's WPE.
FRAME_LENGTH = 1024
HOP = 256
WPE_OPTIONS = {"taps": 6, "delay": 2, "iterations": 3}
# All that have an effect are listed, so that the defaults of `se` do not change the yardstick.
SE_PARAMS = {
    "se.frame_ms": 32.0,
    "se.noise_window_s": 3.0,
    "se.noise_weight": 2.0,
    "se.t60_scale": 1.0,
    "se.late_delay_ms": 64.0,
    "se.reverb_smoothing": 0.1,
    "se.reverb_weight": 0.25,
    "se.snr_method": "tcs",
    "se.tcs_envelope": 0.5,
    "se.tcs_fine": 0.75,
    "se.tcs_pitch": 0.2,
    "se.xi_min_db": -25.0,
    "se.mu": 0.5,
    "se.beta": 0.5,
    "se.gain_floor_db": -21.0,
    "se.lookahead": 0.5,
    "se.low_cut_hz": 100.0,
    "se.suppression_low_db": 0.0,
    "se.suppression_high_db": 0.0,
    "se.floor_low_db": 0.0,
    "se.floor_high_db": 0.0,
}


def apply_nara_wpe(mixture: np.ndarray) -> np.ndarray:
    """Dereverberate `mixture`. It and the result have the shape (samples, channels)."""
    spectrum = stft(mixture.T.astype(float), FRAME_LENGTH, HOP).transpose(2, 0, 1)
    spectrum = wpe_v8(spectrum, **WPE_OPTIONS)
    return istft(spectrum.transpose(1, 2, 0), FRAME_LENGTH, HOP).T[: len(mixture)]


def apply_yardstick(
    mixture: np.ndarray, mics: np.ndarray, azimuth_deg: float | None = None
) -> np.ndarray:
    """Enhance `mixture`, shape (samples, channels), and return the shape (samples,).

    Args:
        mixture: The microphones' signals at `FS`.
        mics: Positions in metres, shape (channels, 3). They are used only with `azimuth_deg`.
        azimuth_deg: The talker's direction, or None for the strongest talker.
    """
    look_arguments = () if azimuth_deg is None else (mics, azimuth_deg)
    apply_mask_mvdr = load_reference_implementation("mask_mvdr").apply_mask_mvdr
    signal = apply_mask_mvdr(apply_nara_wpe(mixture), *look_arguments)
    return optenh.enhance(signal, FS, "se", params=SE_PARAMS)
