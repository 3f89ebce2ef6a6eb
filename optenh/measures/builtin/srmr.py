"""Speech-to-reverberation modulation energy ratio (Falk et al., IEEE TASLP 2010).

The normalized variants follow Santos et al. (IWAENC 2014). The framing is that of SRMRpy.

The definition passes 23 gammatone envelopes through 8 modulation filters at the audio sample rate.
This module computes the envelopes at 1 or 2 kHz, and redesigns each modulation filter to have the
same magnitude response at that rate.
"""

import math
from functools import cache, partial

import numpy as np

from optenh._internal.jit import kernel
from optenh._internal.simd import LANES, fill_vector, load_vector, multiply_add, store_vector
from optenh.audio import Signal
from optenh.errors import InputError
from optenh.measures.base import Direction, Measure, Scorer
from optenh.measures.dsp import gammatone

MIN_DURATION_S = 0.256
MIN_PADDING_DURATION_S = 0.03  # Fewer leading or trailing zeros do not count as padding.
HOP_MS = 64
HOPS_PER_FRAME = 4
NORMALIZED_ENERGY_RANGE = 1000  # 30 dB

LOWEST_MODULATION_HZ = 4
MODULATION_BAND_COUNT = 8
SPEECH_MODULATION_BAND_COUNT = 4  # The lowest modulation bands form the numerator of the ratio.
# Each modulation filter is exact at its center and at this fraction of the envelope rate.
MATCHED_FREQUENCY_FRACTION = 0.3

# There is a filter for each modulation band and gammatone band. LANES adjacent gammatone bands
# form one SIMD vector.
VECTORS_PER_SAMPLE = gammatone.PADDED_BAND_COUNT // LANES
FILTER_VECTOR_COUNT = MODULATION_BAND_COUNT * VECTORS_PER_SAMPLE
# Added to the filters' input, so that their state never decays into slow subnormal numbers.
SUBNORMAL_GUARD = np.float32(1e-12)


def create_scorer(
    reference: None, fs: int, *, max_modulation_hz: float, normalize: bool, envelope_rate: int
) -> Scorer:
    """Return a function from a signal, shape (samples,), to its SRMR.

    Args:
        reference: Unused: SRMR is non-intrusive.
        fs: Sample rate in Hz.
        max_modulation_hz: Center frequency of the highest modulation filter.
        normalize: Whether to limit the modulation energies to a range of 30 dB.
        envelope_rate: Sample rate of the envelopes in Hz.
    """
    filters = _design_modulation_filters(fs, max_modulation_hz, envelope_rate)
    squared_window = _design_squared_window(envelope_rate)
    centers_hz = _compute_modulation_centers(max_modulation_hz)
    lower_edges_hz = centers_hz - fs / (4 * np.pi) * np.tan(np.pi * centers_hz / fs)
    bandwidths_hz = gammatone.compute_bandwidths(fs)
    min_padding_length = round(MIN_PADDING_DURATION_S * fs)

    def compute_energy_ratio(signal: Signal) -> float:
        frame_energies = _compute_frame_energies(
            signal, fs, envelope_rate=envelope_rate, filters=filters, squared_window=squared_window
        )
        if normalize:
            max_energy = frame_energies.mean(axis=2).max()
            frame_energies = frame_energies.clip(max_energy / NORMALIZED_ENERGY_RANGE, max_energy)
        energies = frame_energies.sum(axis=0, dtype=float)
        k_star = _select_modulation_band_count(energies, bandwidths_hz, lower_edges_hz)
        speech_energy = energies[:SPEECH_MODULATION_BAND_COUNT].sum()
        reverberation_energy = energies[SPEECH_MODULATION_BAND_COUNT:k_star].sum()
        return speech_energy / reverberation_energy

    def compute_srmr(signal: Signal) -> float:
        if signal[:min_padding_length].any() and signal[-min_padding_length:].any():
            return compute_energy_ratio(signal)
        trimmed = np.trim_zeros(signal)
        if len(trimmed) < MIN_DURATION_S * fs:
            raise InputError(
                f"the signal lasts {1000 * len(trimmed) // fs} ms without its leading and trailing "
                f"zeros; SRMR requires at least {1000 * MIN_DURATION_S:.0f} ms"
            )
        # A step from digital silence to noise has the low modulation frequencies of speech. The
        # minimum prevents zero padding from raising the score.
        return min(compute_energy_ratio(signal), compute_energy_ratio(trimmed))

    return compute_srmr


def _compute_frame_energies(
    signal: Signal, fs: int, *, envelope_rate: int, filters: np.ndarray, squared_window: np.ndarray
) -> np.ndarray:
    """Return the modulation energies, shape (frames, modulation bands, gammatone bands)."""
    padded_length = 16 * math.ceil(len(signal) / 16)  # SRMRpy pads for its Hilbert transform.
    hop_count = padded_length // (HOP_MS * fs // 1000)
    # The first and the last HOPS_PER_FRAME - 1 frames are incomplete.
    energies = np.zeros((hop_count + HOPS_PER_FRAME - 1, FILTER_VECTOR_COUNT, LANES), np.float32)
    state = np.zeros_like(filters)
    first_hop = 0
    for envelopes in gammatone.iterate_envelopes(signal, fs, envelope_rate):
        envelopes = envelopes[: (hop_count - first_hop) * len(squared_window)]
        _accumulate_frame_energies(
            envelopes.reshape(-1, LANES),
            filters,
            squared_window,
            state,
            energies[first_hop:].reshape(-1, LANES),
        )
        first_hop += len(envelopes) // len(squared_window)
    energies = energies.reshape(len(energies), MODULATION_BAND_COUNT, -1)
    return energies[HOPS_PER_FRAME - 1 : hop_count, :, : gammatone.BAND_COUNT]


def _select_modulation_band_count(
    energies: np.ndarray, bandwidths_hz: np.ndarray, lower_edges_hz: np.ndarray
) -> int:
    """Return K*, the number of modulation bands that the ratio includes.

    These are the bands that start below the ERB of the gammatone band at which the cumulative
    energy exceeds 90 % of the total.

    Args:
        energies: Shape (modulation bands, gammatone bands).
        bandwidths_hz: ERB of each gammatone band.
        lower_edges_hz: Lower edge of each modulation band.
    """
    cumulative_energies = energies.sum(axis=0).cumsum()
    bandwidth_hz = bandwidths_hz[np.argmax(cumulative_energies > 0.9 * cumulative_energies[-1])]
    band_count = int(np.count_nonzero(lower_edges_hz <= bandwidth_hz))
    return max(band_count, SPEECH_MODULATION_BAND_COUNT + 1)


def _compute_modulation_centers(max_modulation_hz: float) -> np.ndarray:
    """Return the logarithmically spaced center frequencies of the modulation filters, in Hz."""
    frequency_ratio = max_modulation_hz / LOWEST_MODULATION_HZ
    return LOWEST_MODULATION_HZ * frequency_ratio ** np.linspace(0, 1, MODULATION_BAND_COUNT)


@cache
def _design_squared_window(envelope_rate: int) -> np.ndarray:
    """Return the squared periodic Hamming window, one quarter per column: shape (hop length, 4)."""
    hop_length = HOP_MS * envelope_rate // 1000
    frame_length = HOPS_PER_FRAME * hop_length
    window = 0.54 - 0.46 * np.cos(2 * np.pi * np.arange(frame_length) / frame_length)
    return (window**2).reshape(-1, hop_length).T.astype(np.float32, order="C")


@cache
def _design_modulation_filters(fs: int, max_modulation_hz: float, envelope_rate: int) -> np.ndarray:
    """Design the filters (1 - z⁻¹)(b0 + b1 z⁻¹) / (1 + a1 z⁻¹ + a2 z⁻²) at the envelope rate.

    The poles are those of the analog band-pass filter with Q = 2. b0 and b1 make the magnitude
    response, including the droop from decimating the envelope, exact at two frequencies.

    Returns:
        b0, b1, -a1 and a2 of each vector of filters, shape (4 * FILTER_VECTOR_COUNT, LANES).
    """
    center_hz = _compute_modulation_centers(max_modulation_hz)[:, None]
    damping = 0.25  # 1 / (2 Q)
    pole = np.exp(2 * np.pi * center_hz / envelope_rate * (-damping + 1j * np.sqrt(1 - damping**2)))
    a1 = -2 * pole.real
    a2 = np.abs(pole) ** 2
    band_rates = gammatone.compute_band_rates(fs, envelope_rate)
    band_rates = np.pad(band_rates, (0, gammatone.PADDED_BAND_COUNT - len(band_rates)), "edge")

    def compute_constraint(frequency_hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return sin²(ω/2), and the value that |b0 + b1 z⁻¹|² must have at that frequency."""
        z_inverse = np.exp(-2j * np.pi * frequency_hz / envelope_rate)
        warped_ratio = np.tan(np.pi * frequency_hz / fs) / np.tan(np.pi * center_hz / fs)
        target_power = 1 / (1 + 4 * (warped_ratio - 1 / warped_ratio) ** 2)
        droop = np.sinc(frequency_hz / envelope_rate) / np.sinc(frequency_hz / band_rates)
        denominator = 1 + a1 * z_inverse + a2 * z_inverse * z_inverse
        fixed_power = np.abs(droop * (1 - z_inverse) / denominator) ** 2
        return np.sin(np.pi * frequency_hz / envelope_rate) ** 2, target_power / fixed_power

    # |b0 + b1 z⁻¹|² is linear in sin²(ω/2), from (b0 + b1)² at DC to (b0 - b1)² at Nyquist.
    x0, y0 = compute_constraint(center_hz)
    x1, y1 = compute_constraint(np.full_like(center_hz, MATCHED_FREQUENCY_FRACTION * envelope_rate))
    slope = (y1 - y0) / (x1 - x0)
    dc_gain = np.sqrt(y0 - slope * x0)
    nyquist_gain = np.sqrt(y0 + slope * (1 - x0))
    b0 = (dc_gain + nyquist_gain) / 2
    b1 = (dc_gain - nyquist_gain) / 2
    coefficients = np.array(np.broadcast_arrays(b0, b1, -a1, a2), np.float32)
    return coefficients.reshape(4, -1, LANES).swapaxes(0, 1).reshape(-1, LANES)


@kernel
def _accumulate_frame_energies(
    envelopes: np.ndarray,
    filters: np.ndarray,
    squared_window: np.ndarray,
    state: np.ndarray,
    energies: np.ndarray,
) -> None:
    """Apply the modulation filters, and add each hop's windowed power to its four frames.

    Args:
        envelopes: A whole number of hops, shape (samples * VECTORS_PER_SAMPLE, LANES).
        filters: From `_design_modulation_filters`.
        squared_window: Shape (hop length, 4).
        state: Each filter's last input, last difference of inputs and last two outputs, in the
            layout of `filters`. Updated in place.
        energies: Shape (frames * FILTER_VECTOR_COUNT, LANES). Frame i ends with hop i.
    """
    hop_length = len(squared_window)
    guard = fill_vector(SUBNORMAL_GUARD)
    for hop in range(len(envelopes) // (hop_length * VECTORS_PER_SAMPLE)):
        for vector in range(FILTER_VECTOR_COUNT):
            row = 4 * vector
            b0, b1 = load_vector(filters, (row,)), load_vector(filters, (row + 1,))
            minus_a1, a2 = load_vector(filters, (row + 2,)), load_vector(filters, (row + 3,))
            x1, d1 = load_vector(state, (row,)), load_vector(state, (row + 1,))
            y1, y2 = load_vector(state, (row + 2,)), load_vector(state, (row + 3,))
            sum0 = sum1 = sum2 = sum3 = fill_vector(np.float32(0))
            first_input = hop * hop_length * VECTORS_PER_SAMPLE + vector % VECTORS_PER_SAMPLE
            for n in range(hop_length):
                x = load_vector(envelopes, (first_input + n * VECTORS_PER_SAMPLE,))
                d = x - x1 + guard
                # Only the last operation waits for the previous output.
                y = multiply_add(minus_a1, y1, b0 * d + b1 * d1 - a2 * y2)
                x1, d1, y1, y2 = x, d, y, y1
                power = y * y
                sum0 = sum0 + fill_vector(squared_window[n, 0]) * power
                sum1 = sum1 + fill_vector(squared_window[n, 1]) * power
                sum2 = sum2 + fill_vector(squared_window[n, 2]) * power
                sum3 = sum3 + fill_vector(squared_window[n, 3]) * power
            for offset, value in enumerate((x1, d1, y1, y2)):
                store_vector(state, (row + offset,), value)
            for offset, value in enumerate((sum3, sum2, sum1, sum0)):
                index = ((hop + offset) * FILTER_VECTOR_COUNT + vector,)
                store_vector(energies, index, load_vector(energies, index) + value)


_define_measure = partial(
    Measure,
    direction=Direction.HIGHER,
    range=(0.0, math.inf),
    needs_reference=False,
    is_fast=True,
    min_seconds=MIN_DURATION_S,
    rates=(8_000, 16_000),
)
SRMR = _define_measure(
    name="srmr",
    label="SRMR",
    summary="Modulation energy of speech over that of reverberation and noise",
    margin=0.3,
    prepare=partial(create_scorer, max_modulation_hz=128, normalize=False, envelope_rate=2000),
)
SRMR_NORM = _define_measure(
    name="srmr_norm",
    label="SRMRnorm",
    summary="SRMR that depends less on the talker; modulations up to 40 Hz",
    margin=0.1,
    prepare=partial(create_scorer, max_modulation_hz=40, normalize=True, envelope_rate=1000),
)
SRMR_NORM_30 = _define_measure(
    name="srmr_norm_30",
    label="SRMRnorm-30",
    summary="SRMRnorm with modulations up to 30 Hz, as in the MATLAB toolbox",
    margin=0.1,
    prepare=partial(create_scorer, max_modulation_hz=30, normalize=True, envelope_rate=1000),
)
