"""Estimating and removing the delay of a signal relative to its reference.

The delay is the first strong peak of the generalised cross-correlation with partial phase
transform weighting (GCC-PHAT). If that has no distinct peak, as for vocoders and neural codecs,
which preserve the envelope of speech but not its waveform, the envelopes are correlated instead.

A lag is the index in the signal's excerpt at which the reference's excerpt starts.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from optenh.audio.signals import Signal, compute_peak

MAX_DELAY_S = 2.0  # In either direction, in addition to the difference in length.
EXCERPT_S = 8.0  # A longer excerpt of the reference would be slower and no more reliable.
MAX_MISSING_S = 0.25  # See `align_pair`.

WHITENING_EXPONENT = 0.8  # 0 gives the plain cross-correlation, and 1 gives PHAT.
WHITENING_FLOOR_DB = -70  # Bins this far below the cross-spectrum's maximum are not amplified.
MIN_PEAK_TO_MEDIAN_RATIO = 15.0  # A distinct peak exceeds the preceding median by this factor.
MEDIAN_WINDOW_S = 0.02
MAX_REFLECTION_DELAY_S = 0.05  # How far the direct sound may precede the strongest peak.
SIDE_LOBE_S = 0.0015  # How far a peak's side lobes may precede it.
MIN_FIRST_ARRIVAL_RATIO = 0.35  # Relative to the strongest peak.
ARRIVAL_END_RATIO = 0.6  # An arrival ends where its envelope falls to this fraction of its maximum.
EQUAL_PEAK_RATIO = 0.95  # A peak at zero delay that reaches this fraction of the strongest wins.

ENVELOPE_HOP_S = 0.001
ENVELOPE_WINDOW_HOPS = 25  # Longer than a pitch period.
MIN_ENVELOPE_CORRELATION = 0.6
MIN_ENVELOPE_IMPROVEMENT = 0.02  # Over the correlation at zero delay.

INTERPOLATION_RADIUS = 32  # In samples.
INTERPOLATION_KAISER_BETA = 10.0
FRACTION_COUNT = 201  # Candidates for a fractional delay, from -1 to 1 samples.


class DelayEstimate(NamedTuple):
    """The result of `analyze_delay`. All values are in samples.

    Attributes:
        delay: The delay, or 0 if none is evident.
        peak_delay: The delay of the strongest correlation, even if clock drift has smeared it.
        position: The centre of the reference's excerpt, where both delays apply.
    """

    delay: int
    peak_delay: int
    position: int


def estimate_delay(signal: Signal, reference: Signal, fs: int) -> int:
    """Return the `delay` of `analyze_delay`: in samples, or 0 if none is evident."""
    return analyze_delay(signal, reference, fs).delay


def analyze_delay(signal: Signal, reference: Signal, fs: int) -> DelayEstimate:
    """Estimate the delay of `signal` relative to `reference`.

    Args:
        signal: Shape (samples,).
        reference: Shape (samples,). Its length may differ.
        fs: The sample rate of both, in Hz.
    """
    length_difference = len(signal) - len(reference)
    min_delay = min(length_difference, 0) - round(MAX_DELAY_S * fs)
    max_delay = max(length_difference, 0) + round(MAX_DELAY_S * fs)

    reference_start = _find_loudest_excerpt(reference, fs)
    reference_end = reference_start + round(EXCERPT_S * fs)
    signal_start = max(reference_start + min_delay, 0)
    reference = reference[reference_start:reference_end]
    signal = signal[signal_start : reference_end + max_delay]
    position = reference_start + len(reference) // 2
    shorter_length = min(len(reference), len(signal))
    if shorter_length < MAX_REFLECTION_DELAY_S * fs or not (reference.any() and signal.any()):
        return DelayEstimate(delay=0, peak_delay=0, position=position)
    reference = (reference / compute_peak(reference)).astype(np.float32)
    signal = (signal / compute_peak(signal)).astype(np.float32)

    # At least half of the shorter excerpt must overlap the other. Zero delay is always included.
    zero_delay_lag = reference_start - signal_start
    min_overlap = shorter_length // 2
    min_lag = max(zero_delay_lag + min_delay, min_overlap - len(reference))
    max_lag = min(zero_delay_lag + max_delay, len(signal) - min_overlap)
    lags = np.arange(min(min_lag, zero_delay_lag), max(max_lag, zero_delay_lag) + 1)

    correlation = _cross_correlate(signal, reference, lags, WHITENING_EXPONENT)
    peak_index = _find_strongest_peak(correlation, zero_delay_lag - lags[0])
    lag = _estimate_lag_from_waveform(correlation, peak_index, lags, zero_delay_lag, fs)
    if lag is None:
        lag = _estimate_lag_from_envelope(signal, reference, lags, zero_delay_lag, fs)
    peak_delay = int(lags[peak_index]) - zero_delay_lag
    return DelayEstimate(delay=lag - zero_delay_lag, peak_delay=peak_delay, position=position)


def estimate_fractional_delay(signal: Signal, reference: Signal, delay: int, fs: int) -> float:
    """Return the delay of `signal` in excess of `delay`, from -1 to 1 samples.

    Args:
        signal: Shape (samples,).
        reference: Shape (samples,). Its length may differ.
        delay: The result of `estimate_delay`.
        fs: The sample rate of both, in Hz.
    """
    start = _find_loudest_excerpt(reference, fs)
    reference = reference[start : start + round(EXCERPT_S * fs)]
    signal = remove_delay(signal[:, None], start + delay, len(reference))[:, 0]
    lags = np.arange(-INTERPOLATION_RADIUS, INTERPOLATION_RADIUS + 1)
    correlation = _cross_correlate(signal, reference, lags, WHITENING_EXPONENT)
    fractions = np.linspace(-1, 1, FRACTION_COUNT)
    interpolated = _create_interpolation_filter(fractions[:, None]) @ correlation
    return float(fractions[np.abs(interpolated).argmax()])


def remove_fractional_delay(signal: Signal, fraction: float) -> Signal:
    """Advance `signal`, (samples, channels), by `fraction` samples, which is from -1 to 1."""
    taps = _create_interpolation_filter(fraction).astype(signal.dtype)
    return np.column_stack([np.correlate(channel, taps, "same") for channel in signal.T])


def align_pair(signal: Signal, reference: Signal, delay: int, fs: int) -> tuple[Signal, Signal]:
    """Remove the delay from `signal`, and give it and `reference` the same length.

    Samples of the signal that lie outside the reference are dropped. If the signal lacks up to
    MAX_MISSING_S at either end, the reference is truncated to match. If it lacks more, it is padded
    with zeros, so that dropping audio can't improve a score.

    Args:
        signal: Shape (samples, channels).
        reference: Shape (samples, channels).
        delay: The delay of the signal in samples.
        fs: The sample rate of both, in Hz.

    Returns:
        The signal and the reference.
    """
    missing_at_start = max(-delay, 0)
    missing_at_end = max(len(reference) + delay - len(signal), 0)
    start_padding = missing_at_start if missing_at_start > MAX_MISSING_S * fs else 0
    end_padding = missing_at_end if missing_at_end > MAX_MISSING_S * fs else 0

    signal = signal[max(delay, 0) : len(reference) + delay]
    if start_padding or end_padding:
        signal = np.pad(signal, [(start_padding, end_padding), (0, 0)])
    reference_start = missing_at_start - start_padding
    reference_end = len(reference) - missing_at_end + end_padding
    return signal, reference[reference_start:reference_end]


def remove_delay(signal: Signal, delay: int, length: int) -> Signal:
    """Advance `signal`, (samples, channels), by `delay` samples, and pad or cut it to `length`."""
    output = np.zeros((length, signal.shape[1]), signal.dtype)
    segment = signal[max(delay, 0) : max(length + delay, 0)]
    start = max(-delay, 0)
    output[start : start + len(segment)] = segment
    return output


def _create_interpolation_filter(fraction: float | np.ndarray) -> np.ndarray:
    """Return the Kaiser-windowed sinc that interpolates at `fraction` samples after its centre."""
    offsets = np.arange(-INTERPOLATION_RADIUS, INTERPOLATION_RADIUS + 1) - fraction
    radii = np.sqrt(1 - (offsets / (INTERPOLATION_RADIUS + 1)) ** 2)
    window = np.i0(INTERPOLATION_KAISER_BETA * radii) / np.i0(INTERPOLATION_KAISER_BETA)
    return np.sinc(offsets) * window


def _find_loudest_excerpt(reference: Signal, fs: int) -> int:
    """Return the first sample of the excerpt with the most energy, searched in steps of 1 s."""
    duration_s = len(reference) // fs
    if duration_s <= EXCERPT_S:
        return 0
    blocks = reference[: duration_s * fs].reshape(duration_s, fs)
    block_energies = np.einsum("sn,sn->s", blocks, blocks)
    excerpt_energies = np.convolve(block_energies, np.ones(int(EXCERPT_S)), "valid")
    return fs * int(excerpt_energies.argmax())


def _cross_correlate(
    signal: Signal, reference: Signal, lags: np.ndarray, whitening_exponent: float = 0
) -> np.ndarray:
    """Return the generalised cross-correlation at the ascending `lags`."""
    min_fft_size = max(len(signal) - min(lags[0], 0), len(reference) + max(lags[-1], 0))
    fft_size = fft.next_fast_len(int(min_fft_size), real=True)
    cross_spectrum = fft.rfft(signal, fft_size) * fft.rfft(reference, fft_size).conj()
    if whitening_exponent:
        magnitude = np.abs(cross_spectrum)
        floor = magnitude.max() * 10 ** (WHITENING_FLOOR_DB / 10)
        cross_spectrum *= (magnitude + floor + 1e-30) ** -whitening_exponent
    return fft.irfft(cross_spectrum, fft_size).take(lags, mode="wrap")


def _find_strongest_peak(correlation: np.ndarray, zero_delay_index: int) -> int:
    """Return the index of the largest magnitude, or `zero_delay_index` if that is about equal."""
    magnitude = np.abs(correlation)
    strongest_index = int(magnitude.argmax())
    if magnitude[zero_delay_index] > EQUAL_PEAK_RATIO * magnitude[strongest_index]:
        return zero_delay_index  # Repeated speech gives several equal peaks.
    return strongest_index


def _estimate_lag_from_waveform(
    correlation: np.ndarray, strongest_index: int, lags: np.ndarray, zero_delay_lag: int, fs: int
) -> int | None:
    """Return the lag of the first strong arrival, or None if there is no distinct peak.

    The whitened cross-correlation approximates the impulse response from the reference to the
    signal. In a room, its strongest peak is often a reflection.
    """
    magnitude = np.abs(correlation)
    zero_delay_index = zero_delay_lag - lags[0]
    search_radius = round(2 * MAX_REFLECTION_DELAY_S * fs)
    start = max(strongest_index - search_radius, 0)
    segment = correlation[start : strongest_index + search_radius]
    arrival_index = start + _find_first_arrival(segment, strongest_index - start, fs)

    if _is_zero_delay_plausible(magnitude, zero_delay_index, arrival_index, search_radius, fs):
        return zero_delay_lag
    return int(lags[arrival_index]) if _is_distinct_peak(magnitude, arrival_index, fs) else None


def _find_first_arrival(correlation: np.ndarray, strongest_index: int, fs: int) -> int:
    """Return the index of the first peak that is comparable to the one at `strongest_index`."""
    hilbert_transform = fft.irfft(-1j * fft.rfft(correlation), len(correlation))
    envelope = np.hypot(correlation, hilbert_transform)
    earliest_index = max(strongest_index - round(MAX_REFLECTION_DELAY_S * fs), 0)
    threshold = MIN_FIRST_ARRIVAL_RATIO * envelope[strongest_index]
    onset = earliest_index + int(np.argmax(envelope[earliest_index:] >= threshold))

    tail = envelope[onset:]
    decayed_indices = np.flatnonzero(tail < ARRIVAL_END_RATIO * np.maximum.accumulate(tail))
    arrival_length = decayed_indices[0] if len(decayed_indices) else len(tail)
    arrival_length = max(arrival_length, round(SIDE_LOBE_S * fs))
    return onset + int(np.abs(correlation[onset : onset + arrival_length]).argmax())


def _is_zero_delay_plausible(
    magnitude: np.ndarray, zero_delay_index: int, arrival_index: int, search_radius: int, fs: int
) -> bool:
    """Return whether the pair may already be aligned, in which case it is not shifted."""
    side_lobe_length = round(SIDE_LOBE_S * fs)
    arrival_delay = arrival_index - zero_delay_index
    zero_delay_magnitude = magnitude[zero_delay_index]
    if abs(arrival_delay) <= side_lobe_length:
        # The same peak, displaced by a fractional delay.
        is_plausible = zero_delay_magnitude > magnitude[arrival_index] / 2
    else:
        # A weak direct sound, followed by a stronger reflection.
        start = max(zero_delay_index - side_lobe_length, 0)
        local_maximum = magnitude[start : zero_delay_index + side_lobe_length].max()
        is_plausible = (
            zero_delay_magnitude == local_maximum
            and 0 < arrival_delay < search_radius
            and zero_delay_magnitude > magnitude[arrival_index] / 10
        )
    return bool(is_plausible) and _is_distinct_peak(magnitude, zero_delay_index, fs)


def _is_distinct_peak(magnitude: np.ndarray, index: int, fs: int) -> bool:
    """Return whether the correlation at `index` is far above its median just before `index`.

    Nothing precedes a direct sound, whereas unrelated waveforms correlate weakly at every lag.
    """
    preceding = magnitude[max(index - round(MEDIAN_WINDOW_S * fs), 0) : index + 1]
    return bool(magnitude[index] > MIN_PEAK_TO_MEDIAN_RATIO * np.median(preceding))


def _estimate_lag_from_envelope(
    signal: Signal, reference: Signal, lags: np.ndarray, zero_delay_lag: int, fs: int
) -> int:
    """Return the lag at which the envelopes match best, or `zero_delay_lag` if they don't match."""
    hop = round(ENVELOPE_HOP_S * fs)
    envelope_lags = np.arange(lags[0] // hop, lags[-1] // hop + 1)
    signal_envelope = _compute_envelope(signal, hop)
    reference_envelope = _compute_envelope(reference, hop)
    shorter_length = min(len(signal_envelope), len(reference_envelope))
    correlation = (
        _cross_correlate(signal_envelope, reference_envelope, envelope_lags) / shorter_length
    )
    zero_delay_correlation = correlation[zero_delay_lag // hop - envelope_lags[0]]
    threshold = max(MIN_ENVELOPE_CORRELATION, zero_delay_correlation + MIN_ENVELOPE_IMPROVEMENT)
    if correlation.max() > threshold:
        return int(hop * envelope_lags[correlation.argmax()])
    return zero_delay_lag


def _compute_envelope(signal: Signal, hop: int) -> np.ndarray:
    """Return the compressed envelope of the pre-emphasised signal, with mean 0 and variance 1."""
    hop_count = (len(signal) - 1) // hop
    blocks = np.diff(signal)[: hop_count * hop].reshape(-1, hop)
    energies = np.square(blocks).sum(axis=1)
    envelope = np.convolve(energies, np.hanning(ENVELOPE_WINDOW_HOPS), "same") ** 0.25
    return (envelope - envelope.mean()) / (envelope.std() + 1e-30)
