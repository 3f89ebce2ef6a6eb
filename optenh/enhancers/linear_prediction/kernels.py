"""The least-squares fit and the prediction for one group of `LANES` frequency bins.

Complex arrays are float32, and end with the axes (real or imaginary part, lanes). `x` is the input,
shape (channels, frames, 2, lanes), in which `start` to `stop` are the frames to process. At least
`lags.max()` frames precede them. Real values for each frame have shape (frames, lanes).

`lags` ends with 0. Row `k * channels + m` of a covariance is channel m, delayed by `lags[k]`
frames. So its last rows are the targets of the prediction, and the others are the predictors.
"""

from functools import lru_cache
from math import prod

import numpy as np

from optenh._internal.jit import kernel
from optenh._internal.simd import (
    LANES,
    Vector,
    compute_sqrt,
    fill_vector,
    load_vector,
    select_maximum,
    store_vector,
)

RELATIVE_LOADING = 1e-5  # Of the covariance's diagonal; about the minimum for float32.
MIN_LOADING = 1e-10
LOADING_GROWTH = 1.6  # From one lag to the next.
PAIRS_PER_PASS = 5  # Their complex sums fill 10 of the 16 vector registers of x86-64.
FRAMES_PER_PASS = 128  # Few enough for two channels and their weights to stay in the L1 cache.
CACHE_LINE_FLOATS = 16

type Complex = tuple[Vector, Vector]


def allocate_vectors(*shape: int) -> np.ndarray:
    """Return zeros of shape (*shape, lanes), aligned so that no vector spans two cache lines."""
    size = LANES * prod(shape)
    memory = np.zeros(size + CACHE_LINE_FLOATS, np.float32)
    start = -memory.ctypes.data // memory.itemsize % CACHE_LINE_FLOATS
    return memory[start : start + size].reshape(*shape, LANES)


def get_matrix_view(workspace: np.ndarray, row_count: int) -> np.ndarray:
    """Return the start of `workspace` as a complex square matrix, to reuse memory in the cache."""
    return workspace.ravel()[: row_count**2 * 2 * LANES].reshape(row_count, row_count, 2, LANES)


def create_lags(delay_frames: int, tap_count: int) -> np.ndarray:
    """Return the lags of the predictors in descending order, followed by that of the targets."""
    return np.array([*reversed(range(delay_frames, delay_frames + tap_count)), 0])


@lru_cache(maxsize=256)
def compute_loadings(loading: float, tap_count: int, channel_count: int) -> np.ndarray:
    """Return the diagonal loading of each predictor, from `loading` for the shortest lag.

    It is the inverse of a coefficient's prior variance, which decays as the reverberation does.
    """
    tap_loadings = loading * LOADING_GROWTH ** np.arange(tap_count)[::-1] + MIN_LOADING
    return np.repeat(tap_loadings, channel_count).astype(np.float32)


@kernel
def gather_bins(spectrum: np.ndarray, first_bin: int, x: np.ndarray, start: int) -> None:
    """Copy a group of `spectrum`, (frames, channels, bins), to `x`; surplus lanes repeat a bin."""
    frame_count, channel_count, bin_count = spectrum.shape
    for t in range(frame_count):
        for m in range(channel_count):
            for lane in range(LANES):
                value = spectrum[t, m, np.uint64(min(first_bin + lane, bin_count - 1))]
                x[m, np.uint64(start + t), 0, lane] = value.real
                x[m, np.uint64(start + t), 1, lane] = value.imag


@kernel
def scatter_bins(z: np.ndarray, first_bin: int, spectrum: np.ndarray) -> None:
    """Invert `gather_bins` for `z`, which starts with the first frame of `spectrum`."""
    frame_count, channel_count, bin_count = spectrum.shape
    for t in range(frame_count):
        for m in range(channel_count):
            for lane in range(min(LANES, bin_count - first_bin)):
                value = np.complex64(complex(z[m, t, 0, lane], z[m, t, 1, lane]))
                spectrum[t, m, np.uint64(first_bin + lane)] = value


@kernel
def compute_frame_powers(x: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the mean power of the channels in each frame."""
    powers = np.empty((stop - start, LANES), np.float32)
    for t in range(start, stop):
        total = fill_vector(0)
        for m in range(len(x)):
            real, imag = _load_complex(x, m, t)
            total = total + (real * real + imag * imag)
        store_vector(powers, (t - start,), total / fill_vector(len(x)))
    return powers


def accumulate_covariance(
    x: np.ndarray, start: int, weights: np.ndarray, lags: np.ndarray, covariance: np.ndarray
) -> None:
    """Add the weighted outer products of the frames from `start` on to `covariance`.

    Args:
        x: The input.
        start: Index of the first frame.
        weights: One for each frame to add, shape (frames, lanes).
        lags: From `create_lags`.
        covariance: Shape (rows, rows, 2, lanes). Only the lower triangle is valid, without the
            entries for two targets.
    """
    passes, pair_counts = _plan_passes(tuple(lags.tolist()))
    _accumulate_passes(x, start, weights, lags, passes, pair_counts, covariance)


@lru_cache(maxsize=256)
def _plan_passes(lags: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Group the blocks of the covariance by the difference of their two lags.

    The blocks of a group are sums of the same products of two frames, with shifted weights. So each
    product is computed once, which saves up to half of the multiplications.

    Returns:
        The indices into `lags` of the row and the column, shape (passes, `PAIRS_PER_PASS`, 2),
        and the number of distinct pairs in each pass, whose last pair is repeated.
    """
    pairs_by_difference: dict[int, list[tuple[int, int]]] = {}
    for row in range(len(lags)):
        for column in range(min(row + 1, len(lags) - 1)):
            pairs_by_difference.setdefault(lags[column] - lags[row], []).append((row, column))
    passes = []
    pair_counts = []
    for pairs in pairs_by_difference.values():
        for start in range(0, len(pairs), PAIRS_PER_PASS):
            pass_pairs = pairs[start : start + PAIRS_PER_PASS]
            passes.append(pass_pairs + pass_pairs[-1:] * (PAIRS_PER_PASS - len(pass_pairs)))
            pair_counts.append(len(pass_pairs))
    return np.array(passes), np.array(pair_counts)


@kernel
def _accumulate_passes(
    x: np.ndarray,
    start: int,
    weights: np.ndarray,
    lags: np.ndarray,
    passes: np.ndarray,
    pair_counts: np.ndarray,
    covariance: np.ndarray,
) -> None:
    channel_count = len(x)
    stop = start + len(weights)
    # Zeros around the weights let the blocks of a pass share one range of frames.
    padded_weights = np.zeros((stop + lags[0], LANES), np.float32)
    for t in range(start, stop):
        store_vector(padded_weights, (t,), load_vector(weights, (t - start,)))
    for chunk_start in range(start - lags[0], stop, FRAMES_PER_PASS):
        chunk_stop = chunk_start + FRAMES_PER_PASS
        for m, n, p in np.ndindex(channel_count, channel_count, len(passes)):
            count = pair_counts[p]
            difference = lags[passes[p, 0, 1]] - lags[passes[p, 0, 0]]
            if difference == 0 and n > m:
                continue
            row_lags = (
                lags[passes[p, 0, 0]],
                lags[passes[p, 1, 0]],
                lags[passes[p, 2, 0]],
                lags[passes[p, 3, 0]],
                lags[passes[p, 4, 0]],
            )
            frames = max(chunk_start, start - max(row_lags)), min(chunk_stop, stop - min(row_lags))
            arguments = x, m, n, difference, frames, padded_weights, row_lags
            # With a constant count, the compiler removes the branches from the innermost loop.
            if count == 1:
                sums = _sum_products(*arguments, 1)
            elif count == 2:
                sums = _sum_products(*arguments, 2)
            elif count == 3:
                sums = _sum_products(*arguments, 3)
            elif count == 4:
                sums = _sum_products(*arguments, 4)
            else:
                sums = _sum_products(*arguments, 5)
            for k in range(count):
                row = passes[p, k, 0] * channel_count + m
                column = passes[p, k, 1] * channel_count + n
                total = _add_scaled(_load_complex(covariance, row, column), sums[k], fill_vector(1))
                _store_complex(covariance, row, column, total)


@kernel
def _sum_products(
    x: np.ndarray,
    m: int,
    n: int,
    difference: int,
    frames: tuple[int, int],
    weights: np.ndarray,
    lags: tuple[int, ...],
    count: int,
) -> tuple[Complex, ...]:
    """Sum `weights[t + lag] * x[m, t] * conj(x[n, t - difference])`, for `count` of `lags`."""
    sum0 = sum1 = sum2 = sum3 = sum4 = (fill_vector(0), fill_vector(0))
    for t in range(frames[0], frames[1]):
        product = _multiply_conjugate(_load_complex(x, m, t), _load_complex(x, n, t - difference))
        sum0 = _add_scaled(sum0, product, load_vector(weights, (t + lags[0],)))
        if count > 1:
            sum1 = _add_scaled(sum1, product, load_vector(weights, (t + lags[1],)))
        if count > 2:
            sum2 = _add_scaled(sum2, product, load_vector(weights, (t + lags[2],)))
        if count > 3:
            sum3 = _add_scaled(sum3, product, load_vector(weights, (t + lags[3],)))
        if count > 4:
            sum4 = _add_scaled(sum4, product, load_vector(weights, (t + lags[4],)))
    return sum0, sum1, sum2, sum3, sum4


@kernel
def copy_and_decay(covariance: np.ndarray, matrix: np.ndarray, decay: float) -> None:
    """Copy the lower triangle of `covariance` to `matrix`, and then multiply it by `decay`."""
    factor = fill_vector(decay)
    for i in range(len(covariance)):
        for j in range(i + 1):
            real, imag = _load_complex(covariance, i, j)
            _store_complex(matrix, i, j, (real, imag))
            _store_complex(covariance, i, j, (factor * real, factor * imag))


@kernel
def solve_filters(matrix: np.ndarray, channel_count: int, loadings: np.ndarray) -> np.ndarray:
    """Solve the normal equations by a Cholesky factorisation that overwrites `matrix`.

    Args:
        matrix: A covariance from `accumulate_covariance`.
        channel_count: Number of targets.
        loadings: A positive value for each predictor, which is added to the diagonal.

    Returns:
        A view of the filter of each target, shape (channels, rows, 2, lanes). The last
        `channel_count` coefficients have no meaning.
    """
    row_count = len(matrix)
    order = row_count - channel_count
    zero = fill_vector(0)
    for j in range(order):
        diagonal = load_vector(matrix, (j, j, 0))
        loading = fill_vector(RELATIVE_LOADING) * diagonal + fill_vector(loadings[j])
        pivot = diagonal + loading
        for k in range(j):
            real, imag = _load_complex(matrix, j, k)
            pivot = pivot - (real * real + imag * imag)
        # Only rounding errors take the pivot below the loading. The predictor is then omitted.
        divisor = select_maximum(pivot, fill_vector(0.5) * loading)
        inverse_root = compute_sqrt(select_maximum(pivot, zero)) / divisor
        store_vector(matrix, (j, j, 0), inverse_root)
        _eliminate_column(matrix, j, j + 1, 0, j)
        for i in range(j + 1, order):  # The upper triangle gets the factor's conjugate transpose.
            real, imag = _load_complex(matrix, i, j)
            _store_complex(matrix, j, i, (real, zero - imag))
    for j in range(order - 1, -1, -1):
        _eliminate_column(matrix, j, order, j + 1, order)
    return matrix[order:]


@kernel
def _eliminate_column(matrix: np.ndarray, j: int, first_row: int, start: int, stop: int) -> None:
    """Do one substitution step for column `j` from `first_row` on, with the columns in a range."""
    inverse_root = load_vector(matrix, (j, j, 0))
    for i in range(first_row, len(matrix), 4):
        products = _multiply_four_rows(matrix, i, matrix, j, start, stop)
        for k in range(min(4, len(matrix) - i)):
            real, imag = _add_scaled(_load_complex(matrix, i + k, j), products[k], fill_vector(-1))
            _store_complex(matrix, i + k, j, (real * inverse_root, imag * inverse_root))


def subtract_prediction(
    x: np.ndarray, start: int, lags: np.ndarray, filters: np.ndarray, z: np.ndarray
) -> None:
    """Fill `z` with as many frames of `x`, from `start` on, minus their prediction."""
    stop = start + z.shape[1]
    predict_frames(x, start, stop, lags, filters, z)
    np.subtract(x[:, start:stop], z, out=z)


@kernel
def predict_frames(
    x: np.ndarray, start: int, stop: int, lags: np.ndarray, filters: np.ndarray, z: np.ndarray
) -> None:
    """Write the prediction of the frames from `start` to `stop` to the first frames of `z`."""
    channel_count = len(x)
    order = (len(lags) - 1) * channel_count
    conjugate_predictors = np.empty((1, order, 2, LANES), np.float32)
    for t in range(start, stop):
        for k in range(len(lags) - 1):
            for m in range(channel_count):
                real, imag = _load_complex(x, m, t - lags[k])
                conjugate = (real, fill_vector(0) - imag)
                _store_complex(conjugate_predictors, 0, k * channel_count + m, conjugate)
        for m in range(0, channel_count, 4):
            predictions = _multiply_four_rows(filters, m, conjugate_predictors, 0, 0, order)
            for k in range(min(4, channel_count - m)):
                _store_complex(z, m + k, t - start, predictions[k])


@kernel
def predict_next_frames(
    spectrum: np.ndarray,
    first_bin: int,
    x: np.ndarray,
    start: int,
    lags: np.ndarray,
    filters: np.ndarray,
    prediction: np.ndarray,
) -> None:
    """Gather `spectrum` to `x` at `start`, and scatter the prediction from `start` + 1 on.

    One call for all three steps saves a stream much of Python's overhead.
    """
    gather_bins(spectrum, first_bin, x, start)
    z = np.empty((len(x), len(prediction), 2, LANES), np.float32)
    predict_frames(x, start + 1, start + 1 + len(prediction), lags, filters, z)
    scatter_bins(z, first_bin, prediction)


@kernel
def _multiply_four_rows(
    a: np.ndarray, i: int, b: np.ndarray, j: int, start: int, stop: int
) -> tuple[Complex, Complex, Complex, Complex]:
    """Return `a[i : i + 4, start:stop] @ b[j, start:stop].conj()`; surplus rows repeat the last."""
    last = len(a) - 1
    sum0 = sum1 = sum2 = sum3 = (fill_vector(0), fill_vector(0))
    for k in range(start, stop):
        factor = _load_complex(b, j, k)
        sum0 = _add_product(sum0, _load_complex(a, i, k), factor)
        sum1 = _add_product(sum1, _load_complex(a, min(i + 1, last), k), factor)
        sum2 = _add_product(sum2, _load_complex(a, min(i + 2, last), k), factor)
        sum3 = _add_product(sum3, _load_complex(a, min(i + 3, last), k), factor)
    return sum0, sum1, sum2, sum3


@kernel
def _load_complex(array: np.ndarray, i: int, j: int) -> Complex:
    return load_vector(array, (i, j, 0)), load_vector(array, (i, j, 1))


@kernel
def _store_complex(array: np.ndarray, i: int, j: int, value: Complex) -> None:
    store_vector(array, (i, j, 0), value[0])
    store_vector(array, (i, j, 1), value[1])


@kernel
def _multiply_conjugate(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] + a[1] * b[1], a[1] * b[0] - a[0] * b[1]


@kernel
def _add_product(total: Complex, a: Complex, b: Complex) -> Complex:
    """Return `total + a * conj(b)`."""
    return total[0] + a[0] * b[0] + a[1] * b[1], total[1] + a[1] * b[0] - a[0] * b[1]


@kernel
def _add_scaled(total: Complex, a: Complex, factor: Vector) -> Complex:
    return total[0] + a[0] * factor, total[1] + a[1] * factor
