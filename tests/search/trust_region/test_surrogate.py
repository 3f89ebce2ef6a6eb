import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import gamma, kv

from optenh.search.trust_region.acquisition import Acquisition, ConstraintModel, MeasureModel
from optenh.search.trust_region.surrogate import (
    GaussianProcessSurrogate,
    KernelWeights,
    SurrogateTrainer,
    TrainingSet,
    compute_matern,
    interpolate_values,
)

SCENE_COUNT = 8
LOG_HYPERPARAMETERS = np.log([*KernelWeights(), 1.0, 2.0, 0.5])


def compute_mean_gains(offsets):
    """The peak is at (0.2, -0.1), and the third coordinate has no effect."""
    return 0.05 - (offsets[:, 0] - 0.2) ** 2 - (offsets[:, 1] + 0.1) ** 2


def create_training_set(trial_count=60):
    """Each trial has two scenes. The scenes' slopes differ by more than the mean slope."""
    rng = np.random.default_rng(0)
    offsets = rng.normal(0, 0.2, (trial_count, 3))
    scene_slopes = rng.normal(0, 0.5, (2, SCENE_COUNT))
    scene_slopes -= scene_slopes.mean(axis=1, keepdims=True)
    gains = compute_mean_gains(offsets)[:, None] + offsets[:, :2] @ scene_slopes
    is_scored = np.arange(SCENE_COUNT) // 2 == np.arange(trial_count)[:, None] % 4
    return TrainingSet(offsets, np.where(is_scored, gains, np.nan))


def create_acquisition(constraints=()):
    surrogate = SurrogateTrainer(3).fit_surrogate(create_training_set(), step_count=30)
    return Acquisition(
        anchor_point=np.full(3, 0.5),
        objectives=[MeasureModel(surrogate, scale=0.1)],
        objective_weights=np.ones(1),
        constraints=constraints,
    )


def test_matern_kernel_equals_bessel_form():
    # Rasmussen and Williams (2006), equation 4.14, with nu = 5/2.
    distances = np.array([0.1, 0.5, 2.0])
    z = np.sqrt(5) * distances
    expected = 2 ** (1 - 2.5) / gamma(2.5) * z**2.5 * kv(2.5, z)

    assert compute_matern(distances**2)[0] == pytest.approx(expected)


def test_likelihood_gradient_equals_finite_differences():
    training_set = create_training_set(trial_count=20)

    def compute_log_likelihood(log_hyperparameters):
        return GaussianProcessSurrogate(training_set, log_hyperparameters).compute_log_likelihood()

    surrogate = GaussianProcessSurrogate(training_set, LOG_HYPERPARAMETERS)
    expected = approx_fprime(LOG_HYPERPARAMETERS, compute_log_likelihood, 1e-6)

    assert surrogate.compute_likelihood_gradient() == pytest.approx(expected, abs=1e-3)


def test_acquisition_gradient_equals_finite_differences():
    guard = GaussianProcessSurrogate(create_training_set(20), LOG_HYPERPARAMETERS)
    required_gain = interpolate_values(np.eye(3), np.array([0.1, 0.2, 0.3]), np.ones(3))
    violated = ConstraintModel(
        MeasureModel(guard, scale=2.0), required_gain, anchor_slack=-0.1, allowance_slope=0.3
    )
    acquisition = create_acquisition([violated])
    point = np.array([0.6, 0.3, 0.7])

    value, gradient = acquisition.compute_gradient(point)

    assert value == pytest.approx(acquisition.compute_values(point[None])[0])
    expected = approx_fprime(point, lambda x: acquisition.compute_values(x[None])[0], 1e-7)
    assert gradient == pytest.approx(expected, abs=1e-3)


def test_surrogate_removes_scene_deviations_and_finds_irrelevant_dimension():
    training_set = create_training_set()
    expected = compute_mean_gains(training_set.offsets)

    surrogate = SurrogateTrainer(3).fit_surrogate(training_set, step_count=30)

    error = np.std(surrogate.predict_gains(training_set.offsets) - expected)
    assert error < 0.2 * np.std(training_set.means - expected)
    assert surrogate.inverse_length_scales[2] < 0.3 * surrogate.inverse_length_scales[:2].min()


def test_surrogate_is_exact_at_incumbent_and_uncertain_far_from_trials():
    surrogate = GaussianProcessSurrogate(create_training_set(), LOG_HYPERPARAMETERS)

    assert surrogate.predict_gains(np.zeros((1, 3)))[0] == pytest.approx(0, abs=1e-12)
    assert surrogate.predict_std(np.zeros(3)) == pytest.approx(0, abs=1e-6)
    assert surrogate.predict_std(np.ones(3)) > 5 * surrogate.predict_std(np.full(3, 0.1)) > 0


def test_local_maximum_is_the_peak_or_else_on_the_trust_region_boundary():
    acquisition = create_acquisition()
    start = acquisition.anchor_point

    unbounded_step = acquisition.maximize_locally(start, radii=np.ones(2)) - start
    bounded_step = acquisition.maximize_locally(start, radii=np.full(2, 0.1)) - start

    assert unbounded_step == pytest.approx([0.2, -0.1, 0], abs=0.02)
    assert bounded_step == pytest.approx(np.array([0.2, -0.1, 0]) / np.sqrt(5), abs=0.01)
