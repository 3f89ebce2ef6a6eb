"""Checking the order of the channels against the microphone positions.

The sources and their reflections are a sum of spherical waves. So the coherences of all pairs of
microphones, at all frequencies, lie near a subspace that the geometry determines. The order is
wrong if another order brings them much nearer to it. An order that is only a rotation or a mirror
image of the array cannot be detected.
"""

from functools import lru_cache
from itertools import combinations

import numpy as np

from optenh.audio.coherence import compute_mic_distances
from optenh.audio.signals import SPEED_OF_SOUND
from optenh.enhancers.microphones.features import BIN_FREQUENCIES_HZ

MIN_MIC_COUNT = 3
MAX_MIC_COUNT = 12  # Further channels are not checked, to bound the time.
MAX_PHASE_RAD = 10.0  # Across the array, at the highest frequency that is used.
MIN_BIN_COUNT = 12  # Wider arrays, in whose near field the talker is, have fewer.
BAND_COUNT = 6  # Averaging over bins reduces the effect of the room's modes.
DIRECTION_COUNT = 100
SOURCE_DISTANCES_M = (0.35, 3.0)
RELATIVE_SINGULAR_VALUE = 0.05  # Weaker components of the waves are omitted.
# A better order must reduce the mean squared residual to this fraction, with a margin for the
# microphones' errors. The margin decreases with their number, as does the effect of one swap.
MAX_RESIDUAL_RATIO = 0.5
RESIDUAL_MARGIN = 0.005
# With a talker at the broadside of a line, small errors can favour a wrong order.
MAX_LINE_RESIDUAL_RATIO = 0.4
LINE_RESIDUAL_MARGIN = 0.028
MAX_POSITION_RESIDUAL_RATIO = 0.8  # For a choice between two positions, which needs no margin.


class CoherenceAverage:
    """The mean coherence of blocks, with little weight for bins that have mostly sensor noise.

    Attributes:
        channels: The indices of the channels that it includes.
        block_count: Number of blocks that have been added.
    """

    def __init__(self, channels: list[int]) -> None:
        self.channels = channels
        self.block_count = 0
        self._weighted_sum = np.zeros(
            (len(BIN_FREQUENCIES_HZ), len(channels), len(channels)), complex
        )
        self._weight_sum = np.zeros((len(BIN_FREQUENCIES_HZ), 1, 1))

    def add_block(self, coherence: np.ndarray) -> None:
        """Add the coherence of all channels, shape (bins, channels, channels)."""
        selected = coherence.take(self.channels, axis=1).take(self.channels, axis=2)
        squared_sums = (selected.real**2 + selected.imag**2).sum(axis=(1, 2), keepdims=True)
        weights = (squared_sums - len(self.channels)) ** 2 + 1e-9  # Without the diagonal.
        self._weighted_sum += weights * selected
        self._weight_sum += weights
        self.block_count += 1

    def get_coherence(self) -> np.ndarray:
        """Return the mean for the included channels, shape (bins, channels, channels)."""
        return self._weighted_sum / self._weight_sum


def is_order_wrong(coherence: np.ndarray, mics: np.ndarray) -> bool:
    """Return whether another order of the channels fits the positions much better.

    Args:
        coherence: Shape (bins, channels, channels), at `BIN_FREQUENCIES_HZ`.
        mics: Positions in metres, shape (channels, 3).
    """
    mics = mics[:MAX_MIC_COUNT]
    model = _get_field_model(mics)
    if model is None:
        return False
    ratio, margin = MAX_RESIDUAL_RATIO, RESIDUAL_MARGIN
    if np.linalg.matrix_rank(mics - mics[0], tol=1e-3) < 2:
        ratio, margin = MAX_LINE_RESIDUAL_RATIO, LINE_RESIDUAL_MARGIN
    order = np.arange(len(mics))
    residual = model.compute_residuals(coherence, order[None])[0]
    threshold = ratio * residual - margin / (len(mics) - 2)
    while 0 < threshold < residual:
        candidates = order[model.neighboring_orders]
        residuals = model.compute_residuals(coherence, candidates)
        if residuals.min() > 0.99 * residual:
            return False
        order = candidates[residuals.argmin()]
        residual = residuals.min()
    return bool(threshold > 0)


def fits_better(coherence: np.ndarray, mics: np.ndarray, other_mics: np.ndarray) -> bool:
    """Return whether `mics` explains `coherence` better than `other_mics` does."""
    model = _get_field_model(mics[:MAX_MIC_COUNT])
    other_model = _get_field_model(other_mics[:MAX_MIC_COUNT])
    if model is None or other_model is None:
        return False
    order = np.arange(min(len(mics), MAX_MIC_COUNT))[None]
    residual = model.compute_residuals(coherence, order)[0]
    return bool(
        residual < MAX_POSITION_RESIDUAL_RATIO * other_model.compute_residuals(coherence, order)[0]
    )


class _FieldModel:
    """The subspace of the coherences that point sources produce in the first `bin_count` bins.

    Attributes:
        neighboring_orders: The orders that one swap, or one move of a channel, produces.
    """

    def __init__(self, mics: np.ndarray, bin_count: int) -> None:
        self.neighboring_orders = _list_neighboring_orders(len(mics))
        self._bin_count = bin_count
        self._pairs = np.triu_indices(len(mics), k=1)
        first, second = self._pairs
        distances_m = np.linalg.norm(_sample_sources(mics) - mics[:, None], axis=2)
        delays_s = (distances_m[second] - distances_m[first]) / SPEED_OF_SOUND
        phases = 2 * np.pi * BIN_FREQUENCIES_HZ[:bin_count, None, None] * delays_s
        waves = _to_real_vectors(self._average_bands(np.exp(1j * phases)))
        vectors, singular_values, _ = np.linalg.svd(waves, full_matrices=False)
        self._basis = vectors[:, singular_values > RELATIVE_SINGULAR_VALUE * singular_values[0]]

    def compute_residuals(self, coherence: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """Return the mean squared distance from the subspace for `orders`, (orders, channels)."""
        first, second = self._pairs
        band_coherence = self._average_bands(coherence)
        vectors = _to_real_vectors(band_coherence[:, orders.T[first], orders.T[second]])
        residuals = vectors - self._basis @ (self._basis.T @ vectors)
        return np.mean(residuals**2, axis=0)

    def _average_bands(self, values: np.ndarray) -> np.ndarray:
        return values[: self._bin_count].reshape(BAND_COUNT, -1, *values.shape[1:]).mean(axis=1)


def _get_field_model(mics: np.ndarray) -> _FieldModel | None:
    """Return the model, or None if the array has too few microphones or is too wide."""
    return _create_field_model(tuple(map(tuple, mics))) if len(mics) >= MIN_MIC_COUNT else None


@lru_cache(maxsize=16)
def _create_field_model(positions: tuple[tuple[float, ...], ...]) -> _FieldModel | None:
    mics = np.array(positions)
    phases = 2 * np.pi * BIN_FREQUENCIES_HZ * compute_mic_distances(mics).max() / SPEED_OF_SOUND
    bin_count = int(np.count_nonzero(phases <= MAX_PHASE_RAD)) // BAND_COUNT * BAND_COUNT
    return _FieldModel(mics, bin_count) if bin_count >= MIN_BIN_COUNT else None


def _list_neighboring_orders(channel_count: int) -> np.ndarray:
    orders = []
    for first, second in combinations(range(channel_count), 2):
        swapped = np.arange(channel_count)
        swapped[[first, second]] = second, first
        orders.append(swapped)
        for shift in (1, -1):
            moved = np.arange(channel_count)
            moved[first : second + 1] = np.roll(moved[first : second + 1], shift)
            orders.append(moved)
    return np.unique(orders, axis=0)


def _sample_sources(mics: np.ndarray) -> np.ndarray:
    """Return positions on Fibonacci lattices around the array, shape (sources, 3)."""
    indices = np.arange(DIRECTION_COUNT)
    heights = (2 * indices + 1) / DIRECTION_COUNT - 1
    azimuths = np.pi * (3 - np.sqrt(5)) * indices
    radii = np.sqrt(1 - heights**2)
    directions = np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights])
    return mics.mean(axis=0) + np.concatenate([d * directions for d in SOURCE_DISTANCES_M])


def _to_real_vectors(values: np.ndarray) -> np.ndarray:
    """Convert complex (bands, pairs, vectors) to real (2 × bands × pairs, vectors)."""
    return np.concatenate([values.real, values.imag]).reshape(-1, values.shape[2])
