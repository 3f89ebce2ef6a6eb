"""The geometric model of an array, and the refinement of its steering vector from onsets.

Matrices and vectors have the layouts of `spatial.covariance`.
"""

from functools import cached_property

import numpy as np

from optenh.audio.coherence import compute_diffuse_coherence
from optenh.audio.stft import Spectrum, get_bin_frequencies
from optenh.enhancers.dsp.doa import compute_steering_vectors
from optenh.enhancers.dsp.spatial import covariance

# With less, microphone errors leak the talker into the estimate of the diffuse PSD.
DIFFUSE_LOADING = np.float32(0.1)
POWER_ITERATION_COUNT = 2
MIN_SQUARED_COSINE = 0.05  # Between an estimated steering vector and the plane-wave model.
ALL_BINS = slice(None)
DIFFUSENESS_BAND_HZ = (500, 5000)
# The mean squared difference between a measured coherence and a diffuse field's. It is below the
# first value for diffuse noise, and above the second for a point source in a room.
DIFFUSENESS_RANGE = (0.05, 0.1)


class ArrayModel:
    """The plane-wave and diffuse-field responses of a microphone array at each frequency bin.

    Args:
        mics: Microphone positions in metres, shape (channels, 3).
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.
        binaural: Whether the channels are the left and the right ear.
    """

    def __init__(self, mics: np.ndarray, fs: int, bin_count: int, binaural: bool = False) -> None:
        self.mics = mics
        self.binaural = binaural
        self.frequencies_hz = get_bin_frequencies(bin_count, fs)

    @cached_property
    def diffuse_coherence(self) -> np.ndarray:
        """The coherence matrix of a diffuse field."""
        head_size = 1 if self.binaural else 0
        coherence = compute_diffuse_coherence(self.frequencies_hz, self.mics, head_size)
        return covariance.from_real_matrix(coherence)

    @cached_property
    def diffuse_factor(self) -> np.ndarray:
        """The factor of that matrix, with `DIFFUSE_LOADING`."""
        return covariance.factorize_matrix(self.diffuse_coherence, DIFFUSE_LOADING)

    def compute_steering_vectors(
        self, directions: np.ndarray, bins: slice = ALL_BINS
    ) -> np.ndarray:
        """Return the responses, (bins, channels, directions), to unit vectors, (3, directions)."""
        frequencies_hz = self.frequencies_hz[bins]
        return compute_steering_vectors(frequencies_hz, self.mics, directions, self.binaural)

    def compute_steering_vector(self, direction: np.ndarray) -> np.ndarray:
        """Return the response to a plane wave from `direction`, a unit vector of shape (3, 1)."""
        return self.compute_steering_vectors(direction)[..., 0].T.astype(np.complex64, order="C")

    def estimate_diffuseness(self, matrix: np.ndarray) -> float:
        """Return how well a diffuse field describes the covariance `matrix`, from 0 to 1."""
        band = slice(*np.searchsorted(self.frequencies_hz, DIFFUSENESS_BAND_HZ))
        rows, columns = np.tril_indices(len(matrix), -1)
        amplitudes = np.sqrt(np.diagonal(matrix)[0].T + covariance.MIN_POWER)
        coherence = matrix[rows, columns] / (amplitudes[rows] * amplitudes[columns])[:, None]
        differences = (coherence - self.diffuse_coherence[rows, columns])[..., band]
        return float(
            np.interp(np.square(differences).sum(axis=1).mean(), DIFFUSENESS_RANGE, (1, 0))
        )


def estimate_steering_vector(
    spectrum: Spectrum, weights: np.ndarray, model_vector: np.ndarray
) -> np.ndarray:
    """Approximate the principal eigenvector of the spatial covariance by power iteration.

    Args:
        spectrum: Shape (frames, channels, bins).
        weights: Weights of the covariance, shape (frames, bins).
        model_vector: The plane-wave steering vector, from which the iteration starts.

    Returns:
        A steering vector with the scale and phase of `model_vector`.
    """
    matrix = covariance.compute_covariance(spectrum, weights)
    steering_vector = model_vector
    for _ in range(POWER_ITERATION_COUNT):
        estimate = covariance.multiply_vector(matrix, steering_vector) + 1e-6 * model_vector
        projection = (model_vector.conj() * estimate).mean(axis=0)
        # An estimate that is nearly orthogonal to the model belongs to another source.
        estimate_power = np.mean(np.abs(estimate) ** 2, axis=0)
        is_valid = np.abs(projection) ** 2 > MIN_SQUARED_COSINE * estimate_power
        normalized_estimate = estimate / np.where(is_valid, projection, 1)
        steering_vector = np.where(is_valid, normalized_estimate, model_vector)
    return steering_vector
