"""A Gaussian process model of the gain over the anchor, which learns from pruned trials too.

A scene's response to the parameters is the mean response plus a deviation of its own. A trial
scored on few scenes is therefore a noisy observation, but trials scored on the same scenes have
correlated errors, which the model removes. It predicts the mean over all tuning scenes.

With z = (point - anchor's point) / length scales, the covariance is a weighted sum of:

- a Matérn 5/2 kernel, for any smooth response;
- a linear kernel;
- kernels on each z², and on |z|², which learn the curvature in many dimensions from few trials;
- the first two again, for each scene's deviation;
- noise of each score, and noise that grows with |z|², which discounts distant trials.

The length scales and the weights maximise the marginal likelihood (Rasmussen and Williams, Gaussian
Processes for Machine Learning, 2006, equations 2.25, 4.17 and 5.9).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular


class KernelWeights(NamedTuple):
    """The variance of each term of the covariance, relative to the Matérn kernel's."""

    linear: float = 0.5
    axis_curvature: float = 0.5
    radial_curvature: float = 2.0
    scene_matern: float = 1.5
    scene_linear: float = 0.3
    score_noise: float = 0.03
    distance_noise: float = 0.003


INTERPOLATION_WEIGHTS = KernelWeights(axis_curvature=0.01, radial_curvature=0.1)
PRIOR_LOG_WEIGHTS = np.log(KernelWeights())
PRIOR_LOG_WEIGHT_STD = 2.0
PRIOR_LENGTH_SCALE = 0.25  # As a fraction of the unit cube's diagonal.
PRIOR_LOG_LENGTH_SCALE_STD = 1.0
MAX_LOG_DEVIATION = 7.0  # From the prior mean. It keeps the covariance well conditioned.
JITTER = 1e-7

# The steps of resilient backpropagation (Riedmiller and Braun, 1993) in a log-hyperparameter.
MIN_STEP = 0.02
MAX_STEP = 0.3
STEP_GROWTH_FACTOR = 1.2
STEP_SHRINK_FACTOR = 0.5

OUTLIER_DEVIATIONS = 4  # A loss of more median absolute deviations than this is compressed.


class TrainingSet:
    """The trials that one measure's surrogate is fitted to.

    Args:
        offsets: Each trial's point less the anchor's, shape (trials, dimensions).
        gains: Over the anchor, shape (trials, scenes); NaN where a scene was not scored. Each
            trial has at least one.
    """

    def __init__(self, offsets: np.ndarray, gains: np.ndarray) -> None:
        is_scored = ~np.isnan(gains)
        self.offsets = offsets
        self.scene_counts = is_scored.sum(axis=1)
        self.means = _compress_losses(np.nanmean(gains, axis=1))
        scene_weights = is_scored / self.scene_counts[:, None]
        # The covariance of trials' means of independent values, less their mean over all scenes.
        self.scene_overlap = scene_weights @ scene_weights.T - 1 / gains.shape[1]


class GaussianProcessSurrogate:
    """The posterior of one measure's mean gain over the anchor.

    Args:
        training_set: The trials.
        log_hyperparameters: The logarithms of `KernelWeights`, then of each inverse length scale.
    """

    def __init__(self, training_set: TrainingSet, log_hyperparameters: np.ndarray) -> None:
        weight_count = len(PRIOR_LOG_WEIGHTS)
        self._data = training_set
        self._weights = weights = KernelWeights(*np.exp(log_hyperparameters[:weight_count]))
        self.inverse_length_scales = np.exp(log_hyperparameters[weight_count:])
        self._z = z = training_set.offsets * self.inverse_length_scales
        self._squares = z**2
        self._norms = norms = self._squares.sum(axis=1)

        self._linear = z @ z.T
        matern, self._matern_slopes = compute_matern(norms[:, None] + norms - 2 * self._linear)
        self._origin_matern, self._origin_slopes = compute_matern(norms)
        # This is the covariance of differences from the anchor, which is at the origin.
        self._matern = matern - self._origin_matern[:, None] + (1 - self._origin_matern)
        overlap = training_set.scene_overlap
        self._matern_factors = 1 + weights.scene_matern * overlap
        self._linear_factors = weights.linear + weights.scene_linear * overlap

        covariance = self._matern * self._matern_factors + self._linear * self._linear_factors
        curvature_basis = self._compute_curvature_basis(self._squares)
        covariance += curvature_basis @ curvature_basis.T
        # The anchor's scores have noise too, which the trials on the same scenes share.
        covariance += weights.score_noise * overlap
        noise = weights.score_noise / training_set.scene_counts + weights.distance_noise * norms**2
        covariance[np.diag_indices(len(z))] += noise + JITTER * (1 + covariance.diagonal())
        self._cholesky_factor = cholesky(covariance, lower=True, check_finite=False)
        self._alpha = cho_solve((self._cholesky_factor, True), training_set.means)
        self._variance = float(self._alpha @ training_set.means) / len(z)

        self._slope = weights.linear * (self._alpha @ z)
        self._curvature = weights.axis_curvature * (self._alpha @ self._squares)
        self._curvature += weights.radial_curvature * (self._alpha @ norms)

    def compute_distances(self, offsets: np.ndarray) -> np.ndarray:
        """Return the length of one or several offsets, in length scales."""
        return np.linalg.norm(offsets * self.inverse_length_scales, axis=-1)

    def predict_gains(self, offsets: np.ndarray) -> np.ndarray:
        """Return the posterior mean at `offsets`, shape (queries, dimensions): (queries,)."""
        z = offsets * self.inverse_length_scales
        return (
            self._compute_cross_matern(z) @ self._alpha + z @ self._slope + z**2 @ self._curvature
        )

    def predict_gradient(self, offset: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the posterior mean at one offset, and its gradient, shape (dimensions,)."""
        z = offset * self.inverse_length_scales
        norm = z @ z
        matern, slopes = compute_matern(np.append(norm + self._norms - 2 * (self._z @ z), norm))
        alpha = np.append(self._alpha, -self._alpha.sum())  # The last is the origin's.
        gain = matern @ alpha + (1 - self._origin_matern) @ self._alpha
        gain += z @ (self._slope + z * self._curvature)
        slopes *= alpha
        gradient = slopes.sum() * z - slopes[:-1] @ self._z + self._slope + 2 * z * self._curvature
        return float(gain), gradient * self.inverse_length_scales

    def predict_std(self, offset: np.ndarray) -> float:
        """Return the posterior standard deviation of the gain at one offset."""
        z = offset * self.inverse_length_scales
        basis = self._compute_curvature_basis(z[None] ** 2)[0]
        linear_weight = self._weights.linear
        cross_covariance = self._compute_cross_matern(z[None])[0] + linear_weight * (self._z @ z)
        cross_covariance += self._compute_curvature_basis(self._squares) @ basis
        prior_variance = 2 - 2 * compute_matern(z @ z)[0] + linear_weight * (z @ z) + basis @ basis
        whitened = solve_triangular(self._cholesky_factor, cross_covariance, lower=True)
        return float(np.sqrt(self._variance * max(prior_variance - whitened @ whitened, 0)))

    def compute_log_likelihood(self) -> float:
        """Return the marginal likelihood's logarithm at the best overall scale, less a constant."""
        log_diagonal = np.log(self._cholesky_factor.diagonal())
        return float(-len(self._z) / 2 * np.log(self._variance) - log_diagonal.sum())

    def compute_likelihood_gradient(self) -> np.ndarray:
        """Return the gradient of `compute_log_likelihood` in the log-hyperparameters."""
        z, squares, norms, weights = self._z, self._squares, self._norms, self._weights
        lower_inverse, _ = lapack.dpotri(self._cholesky_factor, lower=True)
        inverse = lower_inverse + lower_inverse.T
        inverse[np.diag_indices(len(z))] /= 2
        # Twice the derivative of the log-likelihood in each element of the covariance.
        residual = np.outer(self._alpha / (self._variance or 1), self._alpha) - inverse
        diagonal = residual.diagonal()
        scene_residual = residual * self._data.scene_overlap
        axis_terms = np.sum(squares * (residual @ squares), axis=0)
        radial_terms = residual @ norms
        weight_derivatives = KernelWeights(
            linear=np.vdot(residual, self._linear),
            axis_curvature=axis_terms.sum(),
            radial_curvature=radial_terms @ norms,
            scene_matern=np.vdot(scene_residual, self._matern),
            scene_linear=np.vdot(scene_residual, self._linear),
            score_noise=scene_residual.sum() + diagonal @ (1 / self._data.scene_counts),
            distance_noise=diagonal @ norms**2,
        )

        matern_residual = residual * self._matern_factors
        pair_terms = matern_residual * self._matern_slopes
        square_terms = pair_terms.sum(axis=1) - matern_residual.sum(axis=1) * self._origin_slopes
        square_terms += 2 * weights.radial_curvature * radial_terms
        square_terms += 2 * weights.distance_noise * diagonal * norms
        scale_gradient = square_terms @ squares + 2 * weights.axis_curvature * axis_terms
        scale_gradient += np.sum(z * ((residual * self._linear_factors - pair_terms) @ z), axis=0)
        return np.append(np.multiply(weights, weight_derivatives) / 2, scale_gradient)

    def _compute_curvature_basis(self, squares: np.ndarray) -> np.ndarray:
        axis_basis = np.sqrt(self._weights.axis_curvature) * squares
        radial_basis = np.sqrt(self._weights.radial_curvature) * squares.sum(axis=1)
        return np.column_stack([axis_basis, radial_basis])

    def _compute_cross_matern(self, z: np.ndarray) -> np.ndarray:
        norms = np.sum(z**2, axis=1, keepdims=True)
        matern, _ = compute_matern(norms + self._norms - 2 * z @ self._z.T)
        return matern - compute_matern(norms)[0] + (1 - self._origin_matern)


class SurrogateTrainer:
    """Fits one measure's surrogates, and improves their hyperparameters by a few steps each time.

    The training set changes little between fits, so the steps accumulate to a maximum of the
    posterior density, at a bounded cost for each trial.
    """

    def __init__(self, dimension_count: int) -> None:
        log_inverse_scale = -np.log(PRIOR_LENGTH_SCALE * np.sqrt(dimension_count))
        self._prior_mean = np.append(PRIOR_LOG_WEIGHTS, [log_inverse_scale] * dimension_count)
        self._deviations = np.zeros(len(self._prior_mean))
        self._steps = np.full(len(self._prior_mean), MAX_STEP / 2)
        self._signs = np.zeros(len(self._prior_mean))

    def fit_surrogate(self, training_set: TrainingSet, step_count: int) -> GaussianProcessSurrogate:
        """Return a surrogate, after `step_count` steps. The last step benefits the next fit."""
        for _ in range(max(step_count, 1)):
            surrogate = GaussianProcessSurrogate(training_set, self._prior_mean + self._deviations)
            if step_count and training_set.means.any():
                self._take_step(surrogate.compute_likelihood_gradient())
        return surrogate

    def _take_step(self, likelihood_gradient: np.ndarray) -> None:
        weights, scales = np.split(self._deviations, [len(PRIOR_LOG_WEIGHTS)])
        # The length scales vary about their own mean, which varies about the prior mean.
        scale_deviations = scales - scales.mean() + scales.mean() / len(scales)
        prior_gradient = -np.append(
            weights / PRIOR_LOG_WEIGHT_STD**2, scale_deviations / PRIOR_LOG_LENGTH_SCALE_STD**2
        )
        signs = np.sign(likelihood_gradient + prior_gradient)
        factors = np.where(signs == -self._signs, STEP_SHRINK_FACTOR, STEP_GROWTH_FACTOR)
        self._steps = np.clip(self._steps * factors, MIN_STEP, MAX_STEP)
        self._signs = signs
        deviations = self._deviations + signs * self._steps
        self._deviations = np.clip(deviations, -MAX_LOG_DEVIATION, MAX_LOG_DEVIATION)


def interpolate_values(
    offsets: np.ndarray, values: np.ndarray, inverse_length_scales: np.ndarray
) -> GaussianProcessSurrogate:
    """Return a surrogate of a quantity that has no scenes, from too few values to learn scales.

    Args:
        offsets: Shape (points, dimensions).
        values: Less the anchor's value, shape (points,).
        inverse_length_scales: Those of a related surrogate, shape (dimensions,).
    """
    training_set = TrainingSet(offsets, values[:, None])
    return GaussianProcessSurrogate(
        training_set, np.log([*INTERPOLATION_WEIGHTS, *inverse_length_scales])
    )


def compute_matern(squared_distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Matérn 5/2 kernel, and its derivative in the distance divided by the distance."""
    r = np.sqrt(5 * np.maximum(squared_distances, 0))
    decay = np.exp(-r)
    linear_term = (1 + r) * decay
    return linear_term + r * r / 3 * decay, -5 / 3 * linear_term


def _compress_losses(means: np.ndarray) -> np.ndarray:
    """Shrink extreme losses logarithmically, so that one broken setting can't dominate the fit."""
    median = np.median(means)
    deviation = np.median(np.abs(means - median)) or np.std(means) or 1
    limit = OUTLIER_DEVIATIONS * deviation
    threshold = min(median, 0) - limit
    excess = np.maximum(threshold - means, 0)
    return means + excess - limit * np.log1p(excess / limit)
