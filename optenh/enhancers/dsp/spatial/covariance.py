"""Linear algebra on spatial covariance matrices, for all frequency bins at once.

A matrix is Hermitian and has the split layout, shape (channels, channels, 2, bins). Only its lower
triangle is stored; the rest is zero. A factor is the lower Cholesky factor of a matrix, with the
reciprocals on its diagonal. A vector is complex64, shape (channels, bins).
"""

import numpy as np

from optenh._internal.jit import kernel
from optenh.audio.stft import Spectrum

MIN_POWER = np.float32(1e-20)  # It keeps the ratios of a silent bin finite.


class RecursiveCovariance:
    """A weighted covariance over past blocks of frames and the current one."""

    def __init__(self) -> None:
        self._past: np.ndarray | float = 0.0
        self._total: np.ndarray | float = 0.0

    def estimate_matrix(self, spectrum: Spectrum, weights: np.ndarray) -> np.ndarray:
        """Return the matrix with these frames as the current block, scaled to a mean power of 1."""
        self._total = total = compute_covariance(spectrum, weights) + self._past
        return total * (1 / (np.trace(total)[0] / len(total) + MIN_POWER))

    def finish_block(self, forgetting_factor: float = 1.0) -> None:
        """Add the current block to the past ones, and scale them all by `forgetting_factor`."""
        self._past = self._total * float(forgetting_factor)

    def scale_past(self, factor: float) -> None:
        """Scale the finished blocks by `factor`."""
        self._past = self._past * factor


def estimate_covariance(spectrum: Spectrum, weights: np.ndarray) -> np.ndarray:
    """Return the weighted covariance of a single block, scaled to a mean power of 1."""
    return RecursiveCovariance().estimate_matrix(spectrum, weights)


def from_real_matrix(matrix: np.ndarray) -> np.ndarray:
    """Convert a symmetric matrix, shape (channels, channels, bins), to this module's layout."""
    lower_triangle = np.tri(len(matrix))[..., None] * matrix
    return np.stack([lower_triangle, 0 * matrix], axis=2).astype(np.float32, order="C")


def compute_beam_power(matrix: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return wᴴAw for the weights w and the matrix A, shape (bins,)."""
    return np.maximum(
        (weights.conj() * multiply_vector(matrix, weights)).real.sum(axis=0), MIN_POWER
    )


def compute_mvdr_weights(factor: np.ndarray, steering_vector: np.ndarray) -> np.ndarray:
    """Return A⁻¹d / dᴴA⁻¹d for a factor's matrix A and the steering vector d."""
    weights = solve_system(factor, steering_vector)
    return weights * (1 / ((steering_vector.conj() * weights).real.sum(axis=0) + MIN_POWER))


def compute_log_determinant(factor: np.ndarray) -> np.ndarray:
    """Return the natural logarithm of the determinant of a factor's matrix, shape (bins,)."""
    return -2 * np.log(np.diagonal(factor)[0]).sum(axis=1)


@kernel
def compute_covariance(spectrum: Spectrum, weights: np.ndarray) -> np.ndarray:
    """Return the sum over frames of weight · x xᴴ. `weights` has shape (frames, bins)."""
    frame_count, channel_count, bin_count = spectrum.shape
    matrix = np.zeros((channel_count, channel_count, 2, bin_count), np.float32)
    x = np.empty((channel_count, 2, bin_count), np.float32)
    real, imag = np.empty(bin_count, np.float32), np.empty(bin_count, np.float32)
    for frame in range(frame_count):
        _split_vector(spectrum[frame], x)
        for i in range(channel_count):
            for k in range(bin_count):
                real[k], imag[k] = weights[frame, k] * x[i, 0, k], weights[frame, k] * x[i, 1, k]
            for j in range(i + 1):
                for k in range(bin_count):
                    matrix[i, j, 0, k] += real[k] * x[j, 0, k] + imag[k] * x[j, 1, k]
                if j < i:
                    for k in range(bin_count):
                        matrix[i, j, 1, k] += imag[k] * x[j, 0, k] - real[k] * x[j, 1, k]
    return matrix


@kernel
def factorize_matrix(matrix: np.ndarray, loading: np.float32) -> np.ndarray:
    """Return the factor of `matrix` + `loading` · I."""
    channel_count, _, _, bin_count = matrix.shape
    factor = np.zeros(matrix.shape, np.float32)
    real, imag = np.empty(bin_count, np.float32), np.empty(bin_count, np.float32)
    for i in range(channel_count):
        for j in range(i + 1):
            for k in range(bin_count):
                real[k], imag[k] = matrix[i, j, 0, k], matrix[i, j, 1, k]
            for n in range(j):
                for k in range(bin_count):
                    a_real, a_imag = factor[i, n, 0, k], factor[i, n, 1, k]
                    b_real, b_imag = factor[j, n, 0, k], factor[j, n, 1, k]
                    real[k] -= a_real * b_real + a_imag * b_imag
                    imag[k] -= a_imag * b_real - a_real * b_imag
            if i == j:
                for k in range(bin_count):  # Only rounding can take a pivot below the loading.
                    pivot = max(real[k], np.float32(0)) + loading
                    factor[i, i, 0, k] = np.float32(1) / np.sqrt(pivot)
            else:
                for k in range(bin_count):
                    real[k] *= factor[j, j, 0, k]
                    imag[k] *= factor[j, j, 0, k]
                for k in range(bin_count):
                    factor[i, j, 0, k], factor[i, j, 1, k] = real[k], imag[k]
    return factor


@kernel
def solve_system(factor: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return the inverse of a factor's matrix times `vector`."""
    channel_count, bin_count = vector.shape
    v = np.empty((channel_count, 2, bin_count), np.float32)
    row = np.empty((2, bin_count), np.float32)
    _split_vector(vector, v)
    _whiten_vector(factor, v, row)
    # Backward substitution, with the factor's conjugate transpose.
    result = np.empty(vector.shape, np.complex64)
    for i in range(channel_count - 1, -1, -1):
        for k in range(bin_count):
            row[0, k], row[1, k] = factor[i, i, 0, k] * v[i, 0, k], factor[i, i, 0, k] * v[i, 1, k]
        for k in range(bin_count):
            result[i, k] = complex(row[0, k], row[1, k])
        for j in range(i):
            for k in range(bin_count):
                v[j, 0, k] -= factor[i, j, 0, k] * row[0, k] + factor[i, j, 1, k] * row[1, k]
            for k in range(bin_count):
                v[j, 1, k] -= factor[i, j, 0, k] * row[1, k] - factor[i, j, 1, k] * row[0, k]
    return result


@kernel
def multiply_vector(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return `matrix` times `vector`."""
    channel_count, bin_count = vector.shape
    product = np.zeros(vector.shape, np.complex64)
    for i in range(channel_count):
        for j in range(channel_count):
            entry = matrix[max(i, j), min(i, j)]
            imag_sign = np.float32(1 if j <= i else -1)
            for k in range(bin_count):
                product[i, k] += (
                    np.complex64(complex(entry[0, k], imag_sign * entry[1, k])) * vector[j, k]
                )
    return product


@kernel
def compute_quadratic_forms(factor: np.ndarray, spectrum: Spectrum) -> np.ndarray:
    """Return xᴴA⁻¹x for each frame x and a factor's matrix A, shape (frames, bins)."""
    frame_count, channel_count, bin_count = spectrum.shape
    result = np.zeros((frame_count, bin_count), np.float32)
    x = np.empty((channel_count, 2, bin_count), np.float32)
    row = np.empty((2, bin_count), np.float32)
    for frame in range(frame_count):
        _split_vector(spectrum[frame], x)
        _whiten_vector(factor, x, row)
        for m in range(channel_count):
            for k in range(bin_count):
                result[frame, k] += x[m, 0, k] * x[m, 0, k] + x[m, 1, k] * x[m, 1, k]
    return result


@kernel
def apply_weights(weights: np.ndarray, spectrum: Spectrum) -> Spectrum:
    """Return wᴴx for the vector w and each frame x, shape (frames, 1, bins)."""
    frame_count, channel_count, bin_count = spectrum.shape
    output = np.empty((frame_count, 1, bin_count), np.complex64)
    w = np.empty((channel_count, 2, bin_count), np.float32)
    y = np.empty((2, bin_count), np.float32)
    _split_vector(weights, w)
    for frame in range(frame_count):
        for k in range(bin_count):
            y[0, k] = y[1, k] = 0
        for m in range(channel_count):
            for k in range(bin_count):
                x = spectrum[frame, m, k]
                y[0, k] += w[m, 0, k] * x.real + w[m, 1, k] * x.imag
                y[1, k] += w[m, 0, k] * x.imag - w[m, 1, k] * x.real
        for k in range(bin_count):
            output[frame, 0, k] = complex(y[0, k], y[1, k])
    return output


@kernel
def _split_vector(vector: np.ndarray, output: np.ndarray) -> None:
    for m in range(vector.shape[0]):
        for k in range(vector.shape[1]):
            output[m, 0, k], output[m, 1, k] = vector[m, k].real, vector[m, k].imag


@kernel
def _whiten_vector(factor: np.ndarray, x: np.ndarray, row: np.ndarray) -> None:
    """Replace the split vector `x` with factor⁻¹ x. `row` is a workspace, shape (2, bins)."""
    channel_count, _, bin_count = x.shape
    for i in range(channel_count):
        for k in range(bin_count):
            row[0, k], row[1, k] = x[i, 0, k], x[i, 1, k]
        for j in range(i):
            for k in range(bin_count):
                a_real, a_imag = factor[i, j, 0, k], factor[i, j, 1, k]
                b_real, b_imag = x[j, 0, k], x[j, 1, k]
                row[0, k] -= a_real * b_real - a_imag * b_imag
                row[1, k] -= a_real * b_imag + a_imag * b_real
        for k in range(bin_count):
            x[i, 0, k], x[i, 1, k] = factor[i, i, 0, k] * row[0, k], factor[i, i, 0, k] * row[1, k]
