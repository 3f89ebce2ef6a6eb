"""The MMSE estimator of amplitude^β under a chi prior of shape μ, as a spectral gain.

See Breithaupt, Krawczyk and Martin, ICASSP 2008. With a-priori SNR ξ, a-posteriori SNR γ,
w = ξ / (μ + ξ), ν = wγ and Kummer's function Φ,

    G² = w (1 + ν) / γ · S(ν)
    S(ν) = [Γ(μ + β/2) / Γ(μ) · Φ(μ + β/2, 1; ν) / Φ(μ, 1; ν)]^(2/β) / (1 + ν)

S is smooth and tends to a constant at both ends, so it is tabulated.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from optenh._internal.jit import kernel
from optenh.audio.stft import Spectrum, get_bin_frequencies
from optenh.enhancers.dsp.bands import interpolate_bands
from optenh.enhancers.parameters import Params

# The table's nodes are the float32 numbers with four mantissa bits, 16 per octave. The high bits
# of ν are then its index and the low bits its interpolation weight, which avoids a logarithm.
FRACTION_BITS = 19
MIN_NU = np.float32(2**-13)
MAX_NU = np.float32(2**8)
FIRST_NODE = int(MIN_NU.view(np.int32)) >> FRACTION_BITS
LAST_NODE = int(MAX_NU.view(np.int32)) >> FRACTION_BITS


class MmseGain:
    """Computes the spectral gain and applies it to every channel.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
    """

    def __init__(self, fs: int, bin_count: int) -> None:
        self._fs = fs
        self._bin_count = bin_count
        self._previous_speech_power = np.zeros(bin_count, np.float32)

    def step(
        self,
        spectrum: Spectrum,
        *,
        power: np.ndarray,
        interference_psd: np.ndarray,
        speech_psd: np.ndarray | None,
        params: Params,
    ) -> Spectrum:
        """Return `spectrum` multiplied by the gain.

        Args:
            spectrum: Shape (frames, channels, bins).
            power: Its power averaged over channels, shape (frames, bins).
            interference_psd: PSD of noise and late reverberation, shape (frames, bins).
            speech_psd: Shape (frames, bins), or None for the decision-directed estimate of ξ.
            params: Parameters of the `se` stage, without the prefix.
        """
        output = np.empty_like(spectrum)
        floor_offset_db = interpolate_bands(
            params["floor_low_db"], params["floor_high_db"], self._fs, self._bin_count
        )
        floor_db = np.minimum(np.float32(params["gain_floor_db"]) + floor_offset_db, 0)
        _apply_gain(
            spectrum=spectrum,
            power=power,
            interference_psd=interference_psd,
            speech_psd=np.empty((0, 0), np.float32) if speech_psd is None else speech_psd,
            previous_speech_power=self._previous_speech_power,
            table=_compute_table(params["mu"], params["beta"]),
            high_pass=_compute_high_pass(params["low_cut_hz"], self._fs, self._bin_count),
            mu=np.float32(params["mu"]),
            alpha=np.float32(params["dd_alpha"]),
            min_snr=np.float32(10 ** (params["xi_min_db"] / 10)),
            min_gain=10 ** (floor_db / 20),
            output=output,
        )
        return output


@lru_cache(maxsize=64)
def _compute_high_pass(cutoff_hz: float, fs: int, bin_count: int) -> np.ndarray:
    """Return the magnitude response of a second-order Butterworth high-pass, shape (bins,)."""
    frequencies_hz = np.maximum(get_bin_frequencies(bin_count, fs), 1e-3)
    return ((1 + (cutoff_hz / frequencies_hz) ** 4) ** -0.5).astype(np.float32)


@lru_cache(maxsize=64)
def _compute_table(mu: float, beta: float) -> np.ndarray:
    """Return S(ν) at each node."""
    nodes = np.arange(FIRST_NODE, LAST_NODE + 2, dtype=np.int32)
    nu = (nodes << FRACTION_BITS).view(np.float32).astype(float)
    moment = special.poch(mu, beta / 2) * special.hyp1f1(mu + beta / 2, 1, nu)
    return ((moment / special.hyp1f1(mu, 1, nu)) ** (2 / beta) / (1 + nu)).astype(np.float32)


@kernel
def _apply_gain(
    spectrum: Spectrum,
    power: np.ndarray,
    interference_psd: np.ndarray,
    speech_psd: np.ndarray,
    previous_speech_power: np.ndarray,
    table: np.ndarray,
    high_pass: np.ndarray,
    mu: np.float32,
    alpha: np.float32,
    min_snr: np.float32,
    min_gain: np.ndarray,
    output: Spectrum,
) -> None:
    """Write the result to `output`. An empty `speech_psd` selects the decision-directed ξ."""
    f32 = np.float32
    bin_count = len(previous_speech_power)
    prior_psd = np.empty(bin_count, f32)
    nu = np.empty(bin_count, f32)
    gain = np.empty(bin_count, f32)
    nu_bits = nu.view(np.uint32)
    for frame in range(len(power)):
        noisy = power[frame]
        interference = interference_psd[frame]
        if len(speech_psd) > 0:
            for k in range(bin_count):
                prior_psd[k] = speech_psd[frame, k]
        else:
            for k in range(bin_count):
                excess = max(noisy[k] - interference[k], f32(0))
                prior_psd[k] = alpha * previous_speech_power[k] + (f32(1) - alpha) * excess
        for k in range(bin_count):
            floored_psd = max(prior_psd[k], min_snr * interference[k])
            w = floored_psd / (mu * interference[k] + floored_psd)
            gamma = noisy[k] / interference[k]
            gain[k] = w / gamma + w * w  # G² / S(ν)
            nu[k] = min(max(w * gamma, MIN_NU), MAX_NU)
        for k in range(bin_count):
            node = np.uint32((nu_bits[k] >> FRACTION_BITS) - FIRST_NODE)
            fraction = f32(np.int32(nu_bits[k] & (2**FRACTION_BITS - 1))) * f32(2.0**-FRACTION_BITS)
            gain[k] *= table[node] + fraction * (table[node + 1] - table[node])
        for k in range(bin_count):
            squared_gain = min(gain[k], f32(1))
            previous_speech_power[k] = squared_gain * noisy[k]
            gain[k] = high_pass[k] * max(np.sqrt(squared_gain), min_gain[k])
        for m in range(spectrum.shape[1]):
            for k in range(bin_count):
                x = spectrum[frame, m, k]
                output[frame, m, k] = complex(gain[k] * x.real, gain[k] * x.imag)
