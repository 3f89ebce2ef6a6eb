"""The directions of a `Look`: how well frames match them, and which of them is the talker's."""

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio import hrtf
from optenh.audio.stft import Spectrum
from optenh.enhancers.dsp.array_model import ArrayModel
from optenh.enhancers.dsp.doa import MAX_PLANAR_HEIGHT_M, to_unit_vectors
from optenh.enhancers.dsp.spatial import masks
from optenh.enhancers.look import Look

FRONTAL_LOOK = Look(azimuth=0, width=2 * hrtf.MAX_TALKER_AZIMUTH_DEG)
MATCH_STEP_DEG = 15
SEARCH_STEP_DEG = 3
BAND_HZ = (300, 5000)  # For the search, and for the match of an entire frame.
# Between an inner and an outer direction, as the array resolves it. For a circle it is in radians.
MIN_SEPARATION = 0.25
MISMATCH_FLOOR = 0.03  # The sin² of the angle to the model that microphone errors can cause.
BIN_WEIGHT = 2.0  # Of a bin's own log mismatch ratio in its log odds.
FRAME_WEIGHT = 4.0  # Of the mean of that ratio over the band.


class Sector:
    """The plane waves from inside and outside a look.

    A direction that the array cannot tell from one inside, such as a line's mirror image, does not
    count as outside.
    """

    def __init__(self, look: Look, array_model: ArrayModel) -> None:
        self._array_model = array_model
        self._band = slice(*np.searchsorted(array_model.frequencies_hz, BAND_HZ))
        match_elevations_deg, search_elevations_deg = _select_elevations(array_model)
        inner = _create_grid(look.azimuth, look.width, MATCH_STEP_DEG, match_elevations_deg)
        outer = _create_grid(look.azimuth, 360, MATCH_STEP_DEG, match_elevations_deg)
        outer = outer[:, _compute_separations(array_model.mics, outer, inner) > MIN_SEPARATION]
        self._inner_vectors = _to_split_layout(array_model.compute_steering_vectors(inner))
        self._outer_vectors = _to_split_layout(array_model.compute_steering_vectors(outer))
        self._directions = _create_grid(
            look.azimuth, look.width, SEARCH_STEP_DEG, search_elevations_deg
        )
        self._band_vectors = array_model.compute_steering_vectors(self._directions, self._band)

    def estimate_mask(self, spectrum: Spectrum, power: np.ndarray) -> np.ndarray:
        """Return the probability that a frame and bin come from inside, shape (frames, bins)."""
        if len(self._outer_vectors) == 0:
            return np.ones_like(power)
        scale = 1 / (spectrum.shape[1] ** 2 * power)
        inner_mismatch, outer_mismatch = (
            1 + MISMATCH_FLOOR - scale * _compute_max_beam_power(spectrum, vectors)
            for vectors in (self._inner_vectors, self._outer_vectors)
        )
        log_ratio = np.log(outer_mismatch / inner_mismatch)
        frame_log_ratio = log_ratio[:, self._band].mean(axis=1, keepdims=True)
        return masks.to_probability(BIN_WEIGHT * log_ratio + FRAME_WEIGHT * frame_log_ratio)

    def find_direct_path(self, matrix: np.ndarray) -> np.ndarray:
        """Return the inner plane wave with the highest steered power for a covariance `matrix`."""
        band_matrix = matrix[..., self._band].transpose(2, 3, 0, 1)
        # The diagonal adds the same power for every direction.
        cross_spectra = np.tril(band_matrix[0] + 1j * band_matrix[1], -1)
        beams = self._band_vectors.conj() * (cross_spectra @ self._band_vectors)
        best_index = beams.real.sum(axis=(0, 1)).argmax()
        return self._array_model.compute_steering_vector(self._directions[:, [best_index]])


def create_sector(look: Look | None, array_model: ArrayModel | None) -> Sector | None:
    """Return the sector, or None without a look or positions. Two ears look ahead by default."""
    if array_model is None:
        return None
    if look is None and array_model.binaural:
        look = FRONTAL_LOOK
    return None if look is None else Sector(look, array_model)


def _select_elevations(array_model: ArrayModel) -> tuple[range, range]:
    """Return the elevations in degrees for the match of frames, and for the finer search."""
    if array_model.binaural:
        return range(1), range(1)
    mics = array_model.mics
    if np.ptp(mics[:, 2]) >= MAX_PLANAR_HEIGHT_M:
        return range(-30, 31, 30), range(-60, 61, 10)
    if np.linalg.matrix_rank(mics - mics[0], tol=MAX_PLANAR_HEIGHT_M) == 1:
        return range(10, 11), range(0, 41, 20)  # A line cannot tell elevation from azimuth.
    return range(10, 51, 40), range(5, 76, 10)


def _create_grid(
    azimuth_deg: float, width_deg: float, max_step_deg: float, elevations_deg: range
) -> np.ndarray:
    """Return unit vectors that cover a sector, shape (3, directions)."""
    offsets = np.linspace(-0.5, 0.5, 1 + int(np.ceil(width_deg / max_step_deg)))
    angles_deg = np.meshgrid(azimuth_deg + width_deg * offsets, elevations_deg)
    return to_unit_vectors(np.reshape(angles_deg, (2, -1)))


def _compute_separations(mics: np.ndarray, directions: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return each direction's least difference in path lengths from `inner`, for a unit array."""
    offsets = mics - mics.mean(axis=0)
    offsets /= np.linalg.norm(offsets, ord=2)
    differences = (offsets @ directions)[:, :, None] - (offsets @ inner)[:, None]
    return np.linalg.norm(differences, axis=0).min(axis=1)


def _to_split_layout(vectors: np.ndarray) -> np.ndarray:
    """Convert the shape (bins, channels, directions) to (directions, channels, 2, bins)."""
    return np.stack([vectors.T.real, vectors.T.imag], axis=2).astype(np.float32, order="C")


@kernel
def _compute_max_beam_power(spectrum: Spectrum, vectors: np.ndarray) -> np.ndarray:
    """Return the maximum of |dᴴx|² over the steering vectors d, shape (frames, bins)."""
    frame_count, channel_count, bin_count = spectrum.shape
    result = np.zeros((frame_count, bin_count), np.float32)
    real, imag = np.empty(bin_count, np.float32), np.empty(bin_count, np.float32)
    for frame in range(frame_count):
        for d in vectors:
            for k in range(bin_count):
                real[k] = imag[k] = 0
            for m in range(channel_count):
                for k in range(bin_count):
                    x = spectrum[frame, m, k]
                    real[k] += d[m, 0, k] * x.real + d[m, 1, k] * x.imag
                    imag[k] += d[m, 0, k] * x.imag - d[m, 1, k] * x.real
            for k in range(bin_count):
                result[frame, k] = max(result[frame, k], real[k] * real[k] + imag[k] * imag[k])
    return result
