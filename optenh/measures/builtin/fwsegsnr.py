"""Frequency-weighted segmental SNR (Hu and Loizou, IEEE TASLP 2008).

With X and Y the band magnitudes of the normalized spectra, the SNR of a frame is

    Σ W 20 log10(X / |X - Y|) / Σ W,  where W = X^0.2.

It is clipped to [-10, 35] dB and averaged over frames.
"""

from functools import cache

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.measures.base import Direction, Measure, Scorer
from optenh.measures.dsp import framing

MIN_SNR_DB = -10.0
MAX_SNR_DB = 35.0
WEIGHT_EXPONENT = np.float32(0.2)
MIN_ERROR = np.float32(2**-26)  # The published code limits the squared error to 2^-52.
LOWEST_CENTER_HZ = 50
# 25 critical bands. Each center frequency is the previous one plus the previous bandwidth.
# fmt: off
BANDWIDTHS_HZ = np.array([
    70, 70, 70, 70, 70, 70, 70, 77.3724, 86.0056, 95.3398, 105.411, 116.256, 127.914, 140.423,
    153.823, 168.154, 183.457, 199.776, 217.153, 235.631, 255.255, 276.072, 298.126, 321.465,
    346.136,
])
# fmt: on
MIN_FILTER_GAIN = np.exp(-30 / 4.606)  # The published code truncates each filter here.


def create_scorer(reference: Signal, fs: int) -> Scorer:
    """Return a function from a signal, shape (samples,), to its fwSegSNR in dB.

    Args:
        reference: Clean speech, shape (samples,).
        fs: Sample rate in Hz.
    """
    frame_starts, _ = framing.find_nonsilent_frames(reference, fs)
    reference_bands = _compute_band_magnitudes(reference, frame_starts, fs)
    is_nonzero = reference_bands.all(axis=1)  # A frame that underflows float32 counts as silent.
    frame_starts = frame_starts[is_nonzero]
    reference_bands = reference_bands[is_nonzero]
    weights = reference_bands**WEIGHT_EXPONENT
    weights /= weights.sum(axis=1, keepdims=True)

    def compute_fwsegsnr(signal: Signal) -> float:
        signal_bands = _compute_band_magnitudes(signal, frame_starts, fs)
        errors = np.maximum(np.abs(reference_bands - signal_bands), MIN_ERROR)
        frame_snrs_db = 20 * np.einsum("fb,fb->f", weights, np.log10(reference_bands / errors))
        frame_snrs_db = frame_snrs_db.clip(MIN_SNR_DB, MAX_SNR_DB)
        is_muted = ~signal_bands.any(axis=1)
        frame_snrs_db[is_muted] = MIN_SNR_DB
        return frame_snrs_db.mean(dtype=float)

    return compute_fwsegsnr


def _compute_band_magnitudes(signal: Signal, frame_starts: np.ndarray, fs: int) -> np.ndarray:
    """Return the filtered magnitudes of each frame's normalized spectrum, shape (frames, bands)."""
    filters = _design_filters(fs)
    band_magnitudes = np.empty((len(frame_starts), len(BANDWIDTHS_HZ)), np.float32)
    magnitudes = np.empty((framing.FRAMES_PER_BATCH, framing.get_bin_count(fs)), np.float32)
    for batch, spectra in framing.iterate_spectra(signal, frame_starts, fs):
        _normalize_magnitudes(spectra, magnitudes)
        np.matmul(magnitudes[: len(spectra), : len(filters)], filters, out=band_magnitudes[batch])
    return band_magnitudes


@cache
def _design_filters(fs: int) -> np.ndarray:
    """Return the Gaussian band filters, shape (bins, bands), up to the last nonzero bin."""
    bin_count = framing.get_bin_count(fs)
    bins_per_hz = 2 * bin_count / fs
    centers_hz = LOWEST_CENTER_HZ + np.cumsum(BANDWIDTHS_HZ) - BANDWIDTHS_HZ
    bin_offsets = np.arange(bin_count)[:, None] - np.floor(centers_hz * bins_per_hz)
    peak_gains = BANDWIDTHS_HZ[0] / BANDWIDTHS_HZ
    filters = peak_gains * np.exp(-11 * (bin_offsets / (BANDWIDTHS_HZ * bins_per_hz)) ** 2)
    filters[filters <= MIN_FILTER_GAIN] = 0
    last_bin = np.flatnonzero(filters[:, -1])[-1]
    return filters[: last_bin + 1].astype(np.float32)


@kernel
def _normalize_magnitudes(spectra: np.ndarray, out: np.ndarray) -> None:
    """Write each frame's magnitudes, divided by their sum, to `out`, shape (frames, bins)."""
    for frame in range(len(spectra)):
        magnitude_sum = np.float32(0)
        for k in range(out.shape[1]):
            z = spectra[frame, k]
            out[frame, k] = np.sqrt(z.real * z.real + z.imag * z.imag)
            magnitude_sum += out[frame, k]
        scale = np.float32(1) / magnitude_sum if magnitude_sum > 0 else np.float32(0)
        for k in range(out.shape[1]):
            out[frame, k] *= scale


FWSEGSNR = Measure(
    name="fwsegsnr",
    label="fwSegSNR",
    summary="Error in the spectral shape below 4 kHz, frame by frame",
    direction=Direction.HIGHER,
    range=(MIN_SNR_DB, MAX_SNR_DB),
    unit="dB",
    margin=0.5,
    needs_reference=True,
    is_fast=True,
    rates=framing.SAMPLE_RATES_HZ,
    prepare=create_scorer,
)
