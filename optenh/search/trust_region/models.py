"""Fitting the surrogates of a search's objectives and guards to its history."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from optenh.measures import Measure
from optenh.search.history import Observation, TrialHistory
from optenh.search.screening import Screener
from optenh.search.trial import compute_scene_gains
from optenh.search.trust_region.acquisition import Acquisition, ConstraintModel, MeasureModel
from optenh.search.trust_region.schedule import EARLY_TRIAL_COUNT
from optenh.search.trust_region.surrogate import SurrogateTrainer, TrainingSet, interpolate_values

MIN_TRAINING_TRIALS = 4
EARLY_TRAINING_STEPS = 2  # Later fits take one step, since they have more trials.
EQUAL_WEIGHTS_INTERVAL = 20  # The other updates weigh several objectives at random.

# A guard's allowance has a part for the surrogates' error, and a fraction of the guard's typical
# variation. Each centre in a row that the guard has just rejected adds the allowance again.
GUARD_ALLOWANCE_STDS = 0.7
GUARD_ALLOWANCE_FRACTION = 0.03
MAX_GUARD_REJECTION_COUNT = 2
MIN_GUARD_SCENE_COUNT = 10  # Fewer scenes don't show the gain that a guard requires.
MAX_GUARD_EXAMPLES = 30


class ModelFitter:
    """Keeps the hyperparameters of each measure's surrogate, and each guard's allowance.

    Args:
        history: The trials, which the caller keeps up to date.
        screener: Supplies predictions where a slow measure was not computed.
        observations: The trials to fit to, which the caller also keeps up to date.
    """

    def __init__(
        self, history: TrialHistory, screener: Screener, observations: Sequence[Observation]
    ) -> None:
        self._observations = observations
        self._history = history
        self._screener = screener
        dimension_count = max(len(history.baseline.point), 1)
        self._trainers = {
            measure.name: SurrogateTrainer(dimension_count) for measure in history.problem.measures
        }
        self._rejection_counts: Counter[str] = Counter()

    def create_acquisition(
        self,
        anchor: Observation,
        trial_count: int,
        draw_point: Callable[[], np.ndarray],
        rng: np.random.Generator,
    ) -> Acquisition | None:
        """Fit all surrogates and return their acquisition function, or None with too few trials.

        Args:
            anchor: The trial from which gains are measured; see `select_anchor`.
            trial_count: The number of trials of the local search, including the one being sampled.
            draw_point: Returns a typical point at which a guard must be predicted.
            rng: Draws the weights of several objectives.
        """
        problem = self._history.problem
        models = [self._fit_model(measure, anchor, trial_count) for measure in problem.measures]
        fitted_models = [model for model in models if model is not None]
        if len(fitted_models) < len(models):
            return None
        objective_count = len(problem.objectives)
        weights = np.full(objective_count, 1 / objective_count)
        if trial_count % EQUAL_WEIGHTS_INTERVAL:
            weights = rng.dirichlet(np.ones(objective_count))
        guard_models = zip(problem.constraints, fitted_models[objective_count:], strict=True)
        return Acquisition(
            anchor_point=anchor.point,
            objectives=fitted_models[:objective_count],
            objective_weights=weights,
            constraints=[
                self._create_constraint(guard, model, anchor, draw_point())
                for guard, model in guard_models
            ],
        )

    def add_center_trial(self, observation: Observation, *, is_probe: bool) -> None:
        """Count which guards rejected a trial that was predicted to satisfy them."""
        for guard in self._history.problem.constraints:
            if is_probe and guard.name in observation.features:
                continue  # The prediction of its proxy is no evidence about the allowance.
            is_rejected = self._screener.estimate_guard_slack(observation, guard) < 0
            count = self._rejection_counts[guard.name] + 1 if is_rejected else 0
            self._rejection_counts[guard.name] = min(count, MAX_GUARD_REJECTION_COUNT)

    def reduce_allowances(self) -> None:
        """Undo the effect of one rejection on each guard's allowance."""
        self._rejection_counts -= Counter(self._rejection_counts.keys())

    def _fit_model(
        self, measure: Measure, anchor: Observation, trial_count: int
    ) -> MeasureModel | None:
        """Return None if too few trials have scores in `measure`."""
        others = [each for each in self._observations if each.trial is not anchor.trial]
        if len(others) < MIN_TRAINING_TRIALS:
            return None
        observations = [anchor, *others]
        scores = np.array([self._screener.estimate_scores(o, measure.name) for o in observations])
        incumbent_scores = self._history.incumbent.trial.scores[measure.name]
        gains = compute_scene_gains(scores, incumbent_scores, measure)
        gains = gains[1:] - gains[0]
        offsets = np.array([each.point for each in others]) - anchor.point
        has_scores = ~np.isnan(gains).all(axis=1)
        if has_scores.sum() < MIN_TRAINING_TRIALS:
            return None
        training_set = TrainingSet(offsets[has_scores], gains[has_scores] / measure.margin)
        step_count = EARLY_TRAINING_STEPS if trial_count <= EARLY_TRIAL_COUNT else 1
        surrogate = self._trainers[measure.name].fit_surrogate(training_set, step_count)
        return MeasureModel(surrogate, scale=float(np.abs(training_set.means).mean()) or 1)

    def _create_constraint(
        self, guard: Measure, model: MeasureModel, anchor: Observation, typical_point: np.ndarray
    ) -> ConstraintModel:
        """The allowance is proportional to the surrogates' uncertainty at `typical_point`."""
        history = self._history
        baseline = history.baseline
        min_scene_count = min(MIN_GUARD_SCENE_COUNT, len(baseline.scores[guard.name]))
        examples = [o for o in self._observations if o.trial.scene_count >= min_scene_count]
        examples = [anchor, baseline, *examples[-MAX_GUARD_EXAMPLES:]]
        required_gains = np.array([o.trial.required_gains.get(guard.name, 0) for o in examples])
        required_gain = interpolate_values(
            np.array([example.point for example in examples]) - anchor.point,
            (required_gains - required_gains[0]) / guard.margin,
            model.surrogate.inverse_length_scales,
        )
        gain = anchor.trial.compute_improvement(baseline.trial, guard)
        slack = (gain - required_gains[0]) / guard.margin
        offset = typical_point - anchor.point
        std = np.hypot(model.surrogate.predict_std(offset), required_gain.predict_std(offset))
        std_slope = std / (float(model.surrogate.compute_distances(offset)) or 1)
        factor = 1 + self._rejection_counts[guard.name]
        return ConstraintModel(
            model,
            required_gain,
            anchor_slack=slack - factor * GUARD_ALLOWANCE_FRACTION * model.scale,
            allowance_slope=factor * GUARD_ALLOWANCE_STDS * std_slope,
        )
