"""The MVDR beamformer for a blend of noise covariances.

With the blend Γ and the steering vector d,

    w = (Γ + loading · I)⁻¹d, scaled so that wᴴd = 1        y = wᴴx

A lower limit on the white-noise gain 1 / ‖w‖² is then imposed in closed form. One term of the blend
can be the coherence that is measured in speech pauses, which changes while frames are processed.
Matrices and vectors have the layouts of `spatial.covariance`.
"""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio.stft import HOP_S, Spectrum
from optenh.enhancers.dsp.array_model import ArrayModel
from optenh.enhancers.dsp.framing import concatenate_frames
from optenh.enhancers.dsp.spatial import covariance
from optenh.enhancers.parameters import Params

WEIGHT_UPDATE_FRAMES = 8  # Between updates of the weights.

type BlendTerms = Sequence[tuple[float, np.ndarray]]  # Each matrix after its weight.


class PauseCoherence:
    """A recursive average of x xᴴ / power over the frames that are noise.

    Args:
        initial_coherence: The matrix before the first frame.

    Attributes:
        matrix: The current estimate. It is updated in place.
    """

    def __init__(self, initial_coherence: np.ndarray) -> None:
        self.matrix = initial_coherence.copy()

    def update(self, spectrum: Spectrum, power: np.ndarray, time_constant_s: float) -> None:
        """Add noise frames, (frames, channels, bins), whose mean power is (frames, bins)."""
        forgetting_factor = np.exp(-HOP_S / time_constant_s)
        decays = (forgetting_factor ** np.arange(len(spectrum), -1, -1)).astype(np.float32)
        weights = np.float32(1 - forgetting_factor) * decays[1:, None] / power
        self.matrix *= decays[0]
        self.matrix += covariance.compute_covariance(spectrum, weights)


class Beamformer:
    """Applies weights that are updated every `WEIGHT_UPDATE_FRAMES`.

    Args:
        array_model: Gives the initial pause coherence. Without it, that term is not available.
    """

    def __init__(self, array_model: ArrayModel | None) -> None:
        self._array_model = array_model
        self._weights = np.empty((0, 0), np.complex64)
        self._frame_index = 0
        self._noise_frames: list[tuple[Spectrum, np.ndarray]] = []

    @cached_property
    def _pause_coherence(self) -> PauseCoherence:
        assert self._array_model
        return PauseCoherence(self._array_model.diffuse_coherence)

    def step(
        self,
        spectrum: Spectrum,
        *,
        power: np.ndarray,
        is_noise_frame: np.ndarray,
        terms: BlendTerms,
        pause_weight: float,
        loading: float,
        steering_vector: np.ndarray,
        params: Params,
    ) -> Spectrum:
        """Return the beamformer output, shape (frames, 1, bins).

        Args:
            spectrum: Shape (frames, channels, bins).
            power: Its power averaged over channels, shape (frames, bins).
            is_noise_frame: The frames that update the pause coherence, shape (frames,).
            terms: The terms of Γ that are the same for all of these frames.
            pause_weight: The weight of the pause coherence in Γ. At 0 it is not updated.
            loading: Added to the diagonal of Γ.
            steering_vector: The array's response to the talker.
            params: Parameters of the `mvdr` stage, without the prefix.
        """
        if pause_weight > 0:
            terms = [*terms, (pause_weight, self._pause_coherence.matrix)]
        outputs = []
        is_current = False
        start = 0
        while start < len(spectrum):
            phase = (self._frame_index + start) % WEIGHT_UPDATE_FRAMES
            if phase == 0 and self._noise_frames:
                self._update_pause_coherence(params["coherence_tau_s"])
                is_current = False
            if phase == 0 and not is_current:
                self._weights = _compute_weights(
                    terms, loading, steering_vector, params["wng_min_db"]
                )
                is_current = True
            is_constant = is_current and pause_weight == 0
            frames = slice(
                start, len(spectrum) if is_constant else start + WEIGHT_UPDATE_FRAMES - phase
            )
            outputs.append(covariance.apply_weights(self._weights, spectrum[frames]))
            if pause_weight > 0 and (is_noise := is_noise_frame[frames]).any():
                self._noise_frames.append((spectrum[frames][is_noise], power[frames][is_noise]))
            start = frames.stop
        self._frame_index += len(spectrum)
        return concatenate_frames(outputs)

    def _update_pause_coherence(self, time_constant_s: float) -> None:
        """Add the noise frames since the last update, as one block for any block sizes."""
        spectrum, power = map(concatenate_frames, zip(*self._noise_frames, strict=True))
        self._pause_coherence.update(spectrum, power, time_constant_s)
        self._noise_frames = []


def _compute_weights(
    terms: BlendTerms, loading: float, steering_vector: np.ndarray, wng_min_db: float
) -> np.ndarray:
    matrix = reduce(np.add, [np.float32(weight) * term for weight, term in terms if weight > 0])
    factor = covariance.factorize_matrix(matrix, np.float32(loading))
    weights = covariance.solve_system(factor, steering_vector)
    _constrain_weights(steering_vector, np.float32(10 ** (-wng_min_db / 10)), weights)
    return weights


@kernel
def _constrain_weights(d: np.ndarray, max_norm_squared: np.float32, w: np.ndarray) -> None:
    """Scale `w` in place to be distortionless, and limit ‖w‖² to `max_norm_squared`.

    Write w = d / ‖d‖² + e, the delay-and-sum weights plus an excess. The excess is orthogonal to
    the steering vector d, so scaling it down does not change the response to the talker.
    """
    channel_count, bin_count = d.shape
    # First ‖d‖² and dᴴw; the loop after the sums replaces them with their reciprocals.
    d_scale = np.full(bin_count, np.float32(1e-20))
    w_scale = np.full(bin_count, np.float32(1e-20))
    excess_norm_squared = np.full(bin_count, np.float32(1e-20))
    for m in range(channel_count):
        for k in range(bin_count):
            w_scale[k] += d[m, k].real * w[m, k].real + d[m, k].imag * w[m, k].imag
            d_scale[k] += d[m, k].real * d[m, k].real + d[m, k].imag * d[m, k].imag
    for k in range(bin_count):
        w_scale[k], d_scale[k] = np.float32(1) / w_scale[k], np.float32(1) / d_scale[k]
    # Replace w with the excess.
    for m in range(channel_count):
        for k in range(bin_count):
            real = w_scale[k] * w[m, k].real - d_scale[k] * d[m, k].real
            imag = w_scale[k] * w[m, k].imag - d_scale[k] * d[m, k].imag
            w[m, k] = complex(real, imag)
            excess_norm_squared[k] += real * real + imag * imag
    for k in range(bin_count):
        headroom = max(max_norm_squared - d_scale[k], np.float32(0))
        w_scale[k] = np.sqrt(min(headroom / excess_norm_squared[k], np.float32(1)))
    for m in range(channel_count):
        for k in range(bin_count):
            real = d_scale[k] * d[m, k].real + w_scale[k] * w[m, k].real
            imag = d_scale[k] * d[m, k].imag + w_scale[k] * w[m, k].imag
            w[m, k] = complex(real, imag)
