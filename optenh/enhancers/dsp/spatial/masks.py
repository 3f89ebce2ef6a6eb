"""Masks: the probability that the talker dominates each frame and bin, shape (frames, bins)."""

import numpy as np
from scipy.ndimage import uniform_filter, uniform_filter1d

from optenh.audio.stft import HOP_S, Spectrum
from optenh.enhancers.dsp.power import POWER_FLOOR
from optenh.enhancers.dsp.spatial import covariance

MIN_PROBABILITY = 0.02  # Of either class in a prior, so that the spatial evidence can overrule it.
SMOOTHING_SIZE = (5, 3)  # In frames and bins.
NOISE_QUANTILE = 0.2  # Of a bin's smoothed power.
NOISE_MARGIN = 2.0  # The factor by which speech must exceed that quantile.
HISTORY_STRIDE_FRAMES = 4  # The smoothing makes the frames in between redundant.
HISTORY_LENGTH = round(4 / HOP_S / HISTORY_STRIDE_FRAMES)
SHAPE_LOADING = np.float32(1e-4)
NEIGHBOURHOOD_HZ = 2000
NEIGHBOURHOOD_WEIGHT = 0.7  # Of the log odds in the neighbouring bins, in a bin's prior.


class PresenceEstimator:
    """Detects speech by its power over a low quantile of the current and the recent frames.

    Attributes:
        noise_power: That quantile in the last step, shape (bins,).
    """

    def __init__(self, bin_count: int) -> None:
        self.noise_power = np.full(bin_count, POWER_FLOOR)
        self._history = np.empty((0, bin_count), np.float32)

    def step(self, power: np.ndarray) -> np.ndarray:
        """Return the mask for the next frames, whose `power` has shape (frames, bins)."""
        smoothed_power = np.maximum(uniform_filter(power, SMOOTHING_SIZE), POWER_FLOOR)
        samples = np.concatenate([self._history, smoothed_power[::HISTORY_STRIDE_FRAMES]])
        self._history = samples[-HISTORY_LENGTH:]
        self.noise_power = np.sort(samples, axis=0)[int(NOISE_QUANTILE * len(samples))]
        return limit_probability(1 - NOISE_MARGIN * self.noise_power / smoothed_power)


class AngularMixture:
    """A mixture of two complex angular central Gaussians (cACGMM; Ito et al., EUSIPCO 2016).

    Each class has a shape matrix B in each bin, and the density of a frame x is proportional to
    1 / (det B · (xᴴB⁻¹x)ᴹ) for M channels. The prior orders the classes alike in all bins.

    Args:
        fs: Sample rate in Hz.
        bin_count: Number of frequency bins.

    Attributes:
        speech_shape: The statistics of the talker's class.
        noise_shape: Those of the other class.
    """

    def __init__(self, fs: int, bin_count: int) -> None:
        self.speech_shape = covariance.RecursiveCovariance()
        self.noise_shape = covariance.RecursiveCovariance()
        self._neighbour_count = round(NEIGHBOURHOOD_HZ / (fs / 2) * bin_count) | 1

    def refine_mask(
        self, spectrum: Spectrum, power: np.ndarray, prior: np.ndarray, iteration_count: int
    ) -> np.ndarray:
        """Return the talker's posterior after some iterations of expectation-maximisation.

        Args:
            spectrum: The current block, shape (frames, channels, bins).
            power: Its power averaged over channels, shape (frames, bins).
            prior: A mask that uses no shape matrices.
            iteration_count: Number of iterations.
        """
        channel_count = spectrum.shape[1]
        prior_log_odds = compute_log_odds(prior)
        mask = prior
        speech_form = noise_form = power
        for _ in range(iteration_count):
            speech_form, speech_log_determinant = _fit_shape(
                self.speech_shape, spectrum, mask / speech_form
            )
            noise_form, noise_log_determinant = _fit_shape(
                self.noise_shape, spectrum, (1 - mask) / noise_form
            )
            log_odds = channel_count * np.log(noise_form / speech_form)
            log_odds += noise_log_determinant - speech_log_determinant
            # Speech is broadband, so this corrects the bands in which noise dominates the prior.
            neighbourhood = limit_probability(uniform_filter1d(mask, self._neighbour_count))
            log_odds += prior_log_odds + NEIGHBOURHOOD_WEIGHT * compute_log_odds(neighbourhood)
            mask = to_probability(log_odds)
        return mask


def limit_probability(mask: np.ndarray) -> np.ndarray:
    """Return `mask` with at least `MIN_PROBABILITY` for either class."""
    return np.clip(mask, MIN_PROBABILITY, 1 - MIN_PROBABILITY)


def compute_log_odds(probability: np.ndarray) -> np.ndarray:
    """Return ln(p / (1 - p)). For float32, this is several times faster than scipy's `logit`."""
    return np.log(probability / (1 - probability))


def to_probability(log_odds: np.ndarray) -> np.ndarray:
    """Invert `compute_log_odds`. The result is at least 1e-5 from 0 and from 1."""
    return 1 / (1 + np.exp(-log_odds.clip(-11.5, 11.5)))


def _fit_shape(
    statistics: covariance.RecursiveCovariance, spectrum: Spectrum, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate a shape matrix B. Return xᴴB⁻¹x, shape (frames, bins), and ln det B."""
    factor = covariance.factorize_matrix(
        statistics.estimate_matrix(spectrum, weights), SHAPE_LOADING
    )
    quadratic_forms = covariance.compute_quadratic_forms(factor, spectrum)
    return quadratic_forms + POWER_FLOOR, covariance.compute_log_determinant(factor)
