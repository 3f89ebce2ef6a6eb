"""Coherence speech intelligibility index (Kates and Arehart, JASA 2005).

The CSII is computed for high-level, mid-level and low-level frames of the reference. I3 combines
the last two. As in Loizou's code, the low-level class has no lower limit.
"""

from functools import cache, partial

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.errors import InputError
from optenh.measures.base import Direction, Measure, Scorer
from optenh.measures.dsp import framing
from optenh.measures.dsp.band_importance import (
    BAND_IMPORTANCE,
    CENTER_FREQUENCIES_HZ,
    compute_transmission_index,
)

# Bounds [lower, upper) on a frame's power, relative to the mean power of the reference.
LEVEL_CLASS_BOUNDS = {"high": (1, np.inf), "mid": (0.1, 1), "low": (0, 0.1)}
BANDWIDTHS_HZ = np.array(
    [100, 100, 100, 110, 120, 140, 150, 160, 190, 210, 240, 280, 320, 380, 450, 550]
)
BAND_COUNT = len(BANDWIDTHS_HZ)
BAND_WEIGHTS = BAND_IMPORTANCE[:BAND_COUNT] / BAND_IMPORTANCE[:BAND_COUNT].sum()
MIN_FILTER_GAIN = 1e-15  # -150 dB. It keeps products out of the slow subnormal range.


def create_level_class_scorer(reference: Signal, fs: int, level_class: str) -> Scorer:
    """Return a function from a signal, shape (samples,), to its CSII in one level class.

    Args:
        reference: Clean speech, shape (samples,).
        fs: Sample rate in Hz.
        level_class: "high", "mid" or "low".

    Raises:
        InputError: If no frame of `reference` is in the class.
    """
    frame_starts = _find_frames_in_class(reference, fs, level_class)
    filters = _design_filters(fs)
    bin_count = len(filters)
    reference_batches = [
        spectra for _, spectra in framing.iterate_spectra(reference, frame_starts, fs)
    ]

    def compute_csii(signal: Signal) -> float:
        spectral_sums = np.zeros((4, bin_count))
        signal_powers = np.empty((len(frame_starts), bin_count), np.float32)
        signal_batches = framing.iterate_spectra(signal, frame_starts, fs)
        for x, (batch, y) in zip(reference_batches, signal_batches, strict=True):
            _accumulate_spectra(x, y, spectral_sums, signal_powers[batch])

        # Magnitude-squared coherence: C = |Σ X Y*|² / (Σ |X|² Σ |Y|²).
        xy_real, xy_imag, xx, yy = spectral_sums
        coherence = (xy_real**2 + xy_imag**2) / np.maximum(xx * yy, 1e-300)
        coherence = coherence.clip(0, 1)[:, None].astype(np.float32)
        # In each frame and band, speech is Σ G C |Y|² and distortion is Σ G (1 - C) |Y|².
        band_powers = signal_powers @ np.hstack([filters * coherence, filters * (1 - coherence)])
        speech_powers, distortion_powers = np.hsplit(band_powers, 2)
        transmission = compute_transmission_index(speech_powers, distortion_powers)
        return min(transmission.mean(axis=0, dtype=float) @ BAND_WEIGHTS, 1)

    return compute_csii


def create_i3_scorer(reference: Signal, fs: int) -> Scorer:
    """Return a function from a signal, shape (samples,), to its I3 intelligibility prediction.

    Args:
        reference: Clean speech, shape (samples,).
        fs: Sample rate in Hz.
    """
    compute_csii_low = create_level_class_scorer(reference, fs, "low")
    compute_csii_mid = create_level_class_scorer(reference, fs, "mid")
    return lambda signal: _compute_i3(compute_csii_low(signal), compute_csii_mid(signal))


def _compute_i3(csii_low: float, csii_mid: float) -> float:
    """Apply the logistic regression I3, in which the high-level class has a weight of 0."""
    return float(1 / (1 + np.exp(3.47 - 1.84 * csii_low - 9.99 * csii_mid)))


def _find_frames_in_class(reference: Signal, fs: int, level_class: str) -> np.ndarray:
    """Return the index of the first sample of each frame in `level_class`."""
    frame_starts, frame_powers = framing.find_nonsilent_frames(reference, fs)
    mean_power = reference @ reference / len(reference)
    min_power, max_power = np.multiply(LEVEL_CLASS_BOUNDS[level_class], mean_power)
    is_in_class = (frame_powers >= min_power) & (frame_powers < max_power)
    if not is_in_class.any():
        raise InputError(
            f"CSII is undefined: none of the reference's {len(frame_starts)} frames is in the "
            f"{level_class}-level class"
        )
    return frame_starts[is_in_class]


@cache
def _design_filters(fs: int) -> np.ndarray:
    """Return the rounded-exponential filters G = (1 + u) exp(-u), shape (bins, bands)."""
    frequencies_hz = np.linspace(0, fs / 2, framing.get_bin_count(fs), endpoint=False)[:, None]
    u = 4 * np.abs(frequencies_hz - CENTER_FREQUENCIES_HZ[:BAND_COUNT]) / BANDWIDTHS_HZ
    return np.maximum((1 + u) * np.exp(-u), MIN_FILTER_GAIN).astype(np.float32)


@kernel
def _accumulate_spectra(
    x: np.ndarray, y: np.ndarray, spectral_sums: np.ndarray, signal_powers: np.ndarray
) -> None:
    """Add one batch of frames to the cross-spectrum and the power spectra.

    Args:
        x: Spectra X of the reference, shape (frames, bins + 1).
        y: Spectra Y of the signal, of the same shape.
        spectral_sums: Updated sums of Re(X Y*), Im(X Y*), |X|² and |Y|², shape (4, bins).
        signal_powers: Output for |Y|², shape (frames, bins).
    """
    bin_count = signal_powers.shape[1]
    xy_real = np.zeros(bin_count, np.float32)
    xy_imag = np.zeros(bin_count, np.float32)
    xx = np.zeros(bin_count, np.float32)
    yy = np.zeros(bin_count, np.float32)
    for frame in range(len(x)):
        for k in range(bin_count):
            x_k, y_k = x[frame, k], y[frame, k]
            xy_real[k] += x_k.real * y_k.real + x_k.imag * y_k.imag
            xy_imag[k] += x_k.imag * y_k.real - x_k.real * y_k.imag
            xx[k] += x_k.real * x_k.real + x_k.imag * x_k.imag
            signal_powers[frame, k] = y_k.real * y_k.real + y_k.imag * y_k.imag
            yy[k] += signal_powers[frame, k]
    for k in range(bin_count):
        spectral_sums[0, k] += xy_real[k]
        spectral_sums[1, k] += xy_imag[k]
        spectral_sums[2, k] += xx[k]
        spectral_sums[3, k] += yy[k]


_define_measure = partial(
    Measure,
    direction=Direction.HIGHER,
    margin=0.02,
    needs_reference=True,
    is_fast=True,
    rates=framing.SAMPLE_RATES_HZ,
)


def _define_level_class_measure(level_class: str) -> Measure:
    return _define_measure(
        name=f"csii_{level_class}",
        label=f"CSII-{level_class}",
        summary=f"Coherence with the reference in {level_class}-level frames",
        range=(0.0, 1.0),
        prepare=partial(create_level_class_scorer, level_class=level_class),
    )


CSII = _define_measure(
    name="csii",
    label="CSII",
    summary="Intelligibility, from the coherence in mid-level and low-level frames",
    range=(round(_compute_i3(0, 0), 5), round(_compute_i3(1, 1), 5)),
    prepare=create_i3_scorer,
)
CSII_HIGH = _define_level_class_measure("high")
CSII_MID = _define_level_class_measure("mid")
CSII_LOW = _define_level_class_measure("low")
