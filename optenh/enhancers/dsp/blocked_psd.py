"""The PSD of the interference at a beamformer's output, from the part that the talker cannot cause.

It is the maximum-likelihood estimate of Kuklasiński et al. (IEEE/ACM TASLP 2016). Whitened
interference has equal power in every dimension, and the talker occupies only one of them. For the
interference's coherence Γ, the steering vector d and M channels, it is

    (xᴴΓ⁻¹x - |dᴴΓ⁻¹x|² / dᴴΓ⁻¹d) / ((M - 1) dᴴΓ⁻¹d)
"""

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio.stft import Spectrum
from optenh.enhancers.dsp.spatial import covariance

SMOOTHING = np.float32(0.5)  # One-pole factor per frame.
PSD_FLOOR = np.float32(1e-12)


def estimate_log_blocked_psd(
    spectrum: Spectrum, factor: np.ndarray, steering_vector: np.ndarray, smoothed_psd: np.ndarray
) -> np.ndarray:
    """Return the natural logarithm of the PSD, smoothed over frames, shape (frames, bins).

    Args:
        spectrum: Shape (frames, channels, bins).
        factor: The factor of Γ, in the layout of `spatial.covariance`.
        steering_vector: The array's response to the talker, shape (channels, bins).
        smoothed_psd: The estimate for the previous frame, shape (bins,). Updated in place; zero
            before the first frame.
    """
    weights = covariance.solve_system(factor, steering_vector)
    steering_form = (steering_vector.conj() * weights).real.sum(axis=0) + covariance.MIN_POWER
    psd = covariance.compute_quadratic_forms(factor, spectrum)
    beam = covariance.apply_weights(weights, spectrum)
    inverse_form = 1 / steering_form
    _remove_talker(psd, beam, inverse_form, inverse_form / (spectrum.shape[1] - 1), smoothed_psd)
    return np.log(psd, out=psd)


@kernel
def _remove_talker(
    forms: np.ndarray,
    beam: Spectrum,
    inverse_form: np.ndarray,
    scale: np.ndarray,
    smoothed_psd: np.ndarray,
) -> None:
    """Replace `forms`, xᴴΓ⁻¹x, with the PSD. `beam` is dᴴΓ⁻¹x; `inverse_form` is 1 / dᴴΓ⁻¹d."""
    for frame in range(len(forms)):
        for k in range(len(scale)):
            y = beam[frame, 0, k]
            residual = forms[frame, k] - inverse_form[k] * (y.real * y.real + y.imag * y.imag)
            psd = max(residual * scale[k], PSD_FLOOR)
            previous_psd = smoothed_psd[k] if smoothed_psd[k] > 0 else psd
            forms[frame, k] = smoothed_psd[k] = psd + SMOOTHING * (previous_psd - psd)
