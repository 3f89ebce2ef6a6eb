"""Blind estimates of the reverberation time (T60) and the SNR.

T60 follows from the median slope of the free decays in six bands, found by linear regression on
the level in dB. The noise floor is the 5th percentile of the power over frames.

The T60 is an input of the late-reverberation model, not a measurement: it is up to 0.2 s too high,
seldom under 0.3 s because speech has a decay of its own, and lower for a near talker than for a
distant one.
"""

import numpy as np

from optenh._internal.blas import limit_blas_threads
from optenh.audio import Signal
from optenh.audio.stft import HOP_S, get_bin_frequencies, get_hop_length, stft
from optenh.enhancers.dsp.power import compute_mean_power
from optenh.enhancers.dsp.silence import SilenceMask

BAND_EDGES_HZ = (250, 600, 1000, 1500, 2200, 3000, 4000)
NOISE_FLOOR_QUANTILE = 0.05
DECAY_FRAMES = 8  # Length of each regression segment.
MAX_DECAY_CORRELATION = -0.9  # Between time and level, for a segment to count as a decay.
MIN_DECAY_END_DB = 3  # Level above the noise floor at the end of a decay.
MIN_DECAY_COUNT = 5
FALLBACK_T60_S = 0.4  # Used when there are too few decays.
T60_RANGE_S = (0.1, 1.5)
SNR_RANGE_DB = (0, 45)
# The cleanness rises from 0 to 1 over these. For read speech from a close microphone, 19 in 20
# estimates are above 38 dB and below 0.35 s.
CLEAN_SNR_RANGE_DB = (32, 38)
CLEAN_T60_RANGE_S = (0.35, 0.45)


@limit_blas_threads()
def estimate_blind_features(signal: Signal, fs: int) -> dict[str, float]:
    """Return `t60` in seconds and `snr` in dB for a signal of shape (samples, channels)."""
    silence = SilenceMask(signal, fs)
    if silence.active_count == 0:
        return {"t60": FALLBACK_T60_S, "snr": float(SNR_RANGE_DB[0])}
    spectrum = stft(silence.remove_silence(signal), get_hop_length(fs), gain=1 / silence.peak)
    return compute_blind_features(compute_band_powers(compute_mean_power(spectrum), fs))


def compute_blind_features(band_powers: np.ndarray) -> dict[str, float]:
    """Return `t60` in seconds and `snr` in dB for band powers of shape (frames, bands)."""
    return {
        "t60": round(estimate_t60(band_powers), 3),
        "snr": round(estimate_snr(band_powers), 2),
    }


def compute_band_powers(power: np.ndarray, fs: int) -> np.ndarray:
    """Sum a power spectrogram, shape (frames, bins), into bands, shape (frames, bands)."""
    edge_bins = np.searchsorted(get_bin_frequencies(power.shape[1], fs), BAND_EDGES_HZ)
    return np.add.reduceat(power[:, : edge_bins[-1]], edge_bins[:-1], axis=1).astype(float)


def estimate_snr(band_powers: np.ndarray) -> float:
    """Return the ratio of the mean power to the noise floor in dB."""
    frame_powers = band_powers.sum(axis=1)
    noise_floor = np.quantile(frame_powers, NOISE_FLOOR_QUANTILE)
    return float(np.clip(10 * np.log10(frame_powers.mean() / noise_floor), *SNR_RANGE_DB))


def estimate_cleanness(band_powers: np.ndarray, t60_s: float) -> float:
    """Return 1 for speech with neither noise nor reverberation, falling to 0 with either."""
    snr_factor = np.interp(estimate_snr(band_powers), CLEAN_SNR_RANGE_DB, (0, 1))
    return float(snr_factor * np.interp(t60_s, CLEAN_T60_RANGE_S, (1, 0)))


def estimate_t60(band_powers: np.ndarray) -> float:
    """Return the reverberation time in seconds for band powers of shape (frames, bands)."""
    if len(band_powers) < 4 * DECAY_FRAMES:
        return FALLBACK_T60_S
    noise_floor = np.quantile(band_powers, NOISE_FLOOR_QUANTILE, axis=0)
    slopes = _find_decay_slopes(band_powers / noise_floor)
    if len(slopes) < MIN_DECAY_COUNT:
        return FALLBACK_T60_S
    return float(np.clip(-60 / np.median(slopes), *T60_RANGE_S))


def _find_decay_slopes(power_over_floor: np.ndarray) -> np.ndarray:
    """Return the slope in dB/s of each linear decay that ends above the noise floor."""
    levels_db = 10 * np.log10(np.maximum(power_over_floor - 1, 0.1))
    start_count = len(levels_db) - DECAY_FRAMES + 1
    # Each column is one segment of one band.
    segments_db = np.array([levels_db[n : n + start_count].ravel() for n in range(DECAY_FRAMES)])
    times_s = HOP_S * (np.arange(DECAY_FRAMES) - (DECAY_FRAMES - 1) / 2)
    slopes = times_s @ segments_db / (times_s @ times_s)
    is_decay = slopes * times_s.std() < MAX_DECAY_CORRELATION * segments_db.std(axis=0) - 1e-9
    ends_above_floor = segments_db[-2:].mean(axis=0) > MIN_DECAY_END_DB
    return slopes[is_decay & ends_above_floor]
