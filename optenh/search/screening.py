"""Proxies that stand in for slow measures on trials that are unlikely to win.

A proxy is a ridge regression from cheap features of the output (`evaluation.proxy_features`) to a
measure's score. It is fitted during the search, to the scenes that got both. Scores and features
are centred for each scene, so it learns only what the parameters change.

A proxy is used only while its cross-validated predictions correlate with the real scores. A share
of the trials keeps getting real scores, so a proxy that stops predicting is noticed.
"""

from collections import deque
from collections.abc import Mapping
from math import sqrt
from typing import NamedTuple

import numpy as np

from optenh._internal.blas import limit_blas_threads
from optenh.measures import Measure
from optenh.search.history import FeatureRows, Observation, TrialHistory
from optenh.search.trial import Suggestion, compute_scene_gains

# Cross-validation selects one. They are for features with a variance of 1, and weights of about 1.
RIDGE_PENALTIES = np.array([0.01, 1.0, 10.0])
# The parameters are regressors too, for effects that the features miss. Together they have at most
# the weight of this many features. More weight fits the noise of the few real scores, and the
# search then follows that noise.
PARAMETER_FEATURE_COUNT = 0.1
MAX_TRAINING_TRIALS = 60  # The latest ones, which are nearest to where the search now is.
MAX_TESTED_TRIALS = 24  # The latest ones, so that a proxy that stops predicting is noticed.
FOLD_COUNT = 6

MIN_TRAINING_TRIALS = 8
UNUSED_PROXY_FIT_INTERVAL = 2
MIN_CORRELATION = 0.4
# With few trials, the correlation must also be this many standard errors above 0.
MIN_CORRELATION_STANDARD_ERRORS = 1.7

# The interval between trials that get real scores is this fraction of the trials so far, within
# these bounds. It is then multiplied by the squared correlation of the weakest proxy.
CALIBRATION_INTERVAL_FRACTION = 0.5
MIN_CALIBRATION_INTERVAL = 8
MAX_CALIBRATION_INTERVAL = 30


class ScoreProxy(NamedTuple):
    """Predicts one measure's scores. It is exact for the incumbent.

    Attributes:
        feature_coefficients: Shape (features,).
        point_coefficients: For the result of `_expand_offsets`, shape (2 * dimensions,).
        incumbent_point: The incumbent's encoded parameters, shape (dimensions,).
        intercepts: Shape (scenes,).
        correlation: Of the real scores with cross-validated predictions from the features alone,
            within scenes.
    """

    feature_coefficients: np.ndarray
    point_coefficients: np.ndarray
    incumbent_point: np.ndarray
    intercepts: np.ndarray
    correlation: float

    def fill_scores(
        self, scores: np.ndarray, features: FeatureRows | None, point: np.ndarray
    ) -> np.ndarray:
        """Return `scores`, shape (scenes,), with a prediction for each NaN that has features."""
        if features is None:
            return scores
        predictions = np.full(len(scores), np.nan)
        predictions[features.scene_indices] = features.values @ self.feature_coefficients
        predictions += self.intercepts
        predictions += _expand_offsets(point - self.incumbent_point) @ self.point_coefficients
        return np.where(np.isnan(scores), predictions, scores)


class ScreeningPlan(NamedTuple):
    """How one trial is screened.

    Attributes:
        proxies: The proxies in use, by measure name.
        is_calibration: Whether the first scenes get real scores even from those measures.
        point: The trial's encoded parameters.
    """

    proxies: Mapping[str, ScoreProxy]
    is_calibration: bool
    point: np.ndarray


class Screener:
    """Keeps a proxy for each measure whose features the baseline trial has.

    Args:
        history: The trials, which the caller keeps up to date.

    Attributes:
        proxies: Those that predict well enough, by measure name. It is replaced, never modified.
    """

    def __init__(self, history: TrialHistory) -> None:
        self.proxies: Mapping[str, ScoreProxy] = {}
        self._history = history
        self._training_trials: dict[str, deque[Observation]] = {
            name: deque(maxlen=MAX_TRAINING_TRIALS) for name in history.baseline.features
        }
        self._last_calibration_number = 0

    def plan_trial(self, number: int, suggestion: Suggestion) -> ScreeningPlan:
        """Return the plan for trial `number`. Numbers must be consecutive."""
        correlation = min((proxy.correlation for proxy in self.proxies.values()), default=0)
        interval = CALIBRATION_INTERVAL_FRACTION * number
        interval = min(max(interval, MIN_CALIBRATION_INTERVAL), MAX_CALIBRATION_INTERVAL)
        is_due = number >= self._last_calibration_number + interval * correlation**2
        # Real scores at a random step show more of a proxy's errors than those at the centre.
        is_calibration = is_due and not (self.proxies and suggestion.screens_all_scenes)
        if is_calibration:
            self._last_calibration_number = number
        point = self._history.space.encode_params(suggestion.params) if self.proxies else []
        return ScreeningPlan(self.proxies, is_calibration, np.array(point))

    def add_observation(self, observation: Observation) -> None:
        """Fit the proxies again for which a trial has real scores."""
        history = self._history
        proxies = dict(self.proxies)
        for name, training_trials in self._training_trials.items():
            if name not in observation.features or not observation.trial.count_calls(name):
                continue
            training_trials.append(observation)
            # Without a proxy, every trial has real scores, and a fit for each would cost too much.
            is_due = name in proxies or observation.trial.number % UNUSED_PROXY_FIT_INTERVAL == 0
            if not is_due or len(training_trials) < MIN_TRAINING_TRIALS:
                continue
            proxies.pop(name, None)
            proxy = fit_proxy(name, [history.baseline, *training_trials], history.incumbent)
            chance_correlation = MIN_CORRELATION_STANDARD_ERRORS / sqrt(len(training_trials))
            if proxy.correlation >= max(MIN_CORRELATION, chance_correlation):
                proxies[name] = proxy
        self.proxies = proxies

    def estimate_scores(self, observation: Observation, name: str) -> np.ndarray:
        """Return a trial's real or else predicted scores in one measure, shape (scenes,)."""
        scores = observation.scores[name]
        if name not in self.proxies:
            return scores
        return self.proxies[name].fill_scores(
            scores, observation.features.get(name), observation.point
        )

    def estimate_gains(self, observation: Observation, measure: Measure) -> np.ndarray:
        """Return the gains of `estimate_scores` over the incumbent, shape (scenes,)."""
        scores = self.estimate_scores(observation, measure.name)
        incumbent_scores = self._history.incumbent.trial.scores[measure.name]
        return compute_scene_gains(scores, incumbent_scores, measure)

    def estimate_guard_slack(self, observation: Observation, guard: Measure) -> float:
        """Return by how much a trial exceeds its required gain, summed over the scored scenes."""
        scores = self.estimate_scores(observation, guard.name)
        gains = compute_scene_gains(scores, self._history.baseline.trial.scores[guard.name], guard)
        return float(np.nansum(gains - observation.trial.required_gains.get(guard.name, 0)))


class _RidgeProblem(NamedTuple):
    """One row for each pair of a trial and a scene. Arrays have the rows as their first axis."""

    trial_indices: np.ndarray
    scene_indices: np.ndarray
    regressors: np.ndarray
    scores: np.ndarray
    weights: np.ndarray

    def center_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the regressors and the scores, less their scene's weighted mean."""
        columns = np.column_stack([self.regressors, self.scores])
        is_scene = self.scene_indices == np.arange(self.scene_indices.max() + 1)[:, None]
        scene_weights = is_scene * self.weights
        scene_means = scene_weights @ columns / scene_weights.sum(axis=1, keepdims=True)
        columns -= scene_means[self.scene_indices]
        return columns[:, :-1], columns[:, -1]

    def fit_coefficients(self, penalties: np.ndarray) -> np.ndarray:
        """Return the coefficients for each penalty, shape (penalties, regressors)."""
        regressors, scores = self.center_rows()
        weighted = regressors.T * self.weights
        matrices = weighted @ regressors + penalties[:, None, None] * np.eye(len(weighted))
        return np.linalg.solve(matrices, weighted @ scores)

    def cross_validate(self) -> tuple[int, float]:
        """Return the index of the best of `RIDGE_PENALTIES`, and its correlation."""
        predictions = np.zeros((len(RIDGE_PENALTIES), len(self.scores)))
        targets = np.zeros(len(self.scores))
        # The baseline, trial 0, is in every fit, so that each scene has a mean.
        folds = np.where(self.trial_indices > 0, self.trial_indices % FOLD_COUNT, -1)
        for fold in range(FOLD_COUNT):
            is_held_out = folds == fold
            problem = self._replace(weights=self.weights * ~is_held_out)
            regressors, scores = problem.center_rows()
            predictions[:, is_held_out] = (
                problem.fit_coefficients(RIDGE_PENALTIES) @ regressors[is_held_out].T
            )
            targets[is_held_out] = scores[is_held_out]
        is_tested = self.trial_indices > max(self.trial_indices.max() - MAX_TESTED_TRIALS, 0)
        weights = self.weights * is_tested
        best_index = int(((predictions - targets) ** 2 @ weights).argmin())
        covariance = np.cov(predictions[best_index], targets, aweights=weights)
        return best_index, float(covariance[0, 1] / (sqrt(covariance.diagonal().prod()) or 1))


@limit_blas_threads()
def fit_proxy(name: str, observations: list[Observation], incumbent: Observation) -> ScoreProxy:
    """Return a proxy for the measure `name`.

    Args:
        name: The measure's name.
        observations: The baseline trial, and then trials that have features and real scores.
        incumbent: A complete trial. The fit favours outputs that are similar to its own.
    """
    trial_indices, scene_indices, features, scores = _stack_rows(name, observations)
    incumbent_features = incumbent.features[name].values
    features -= incumbent_features[scene_indices]
    feature_scales = _compute_rms(features)
    features /= feature_scales
    # The errors of one trial are correlated, so its scenes count for less than their number.
    trial_weights = np.sqrt(2 / np.bincount(trial_indices))
    weights = trial_weights[trial_indices] * 2 / (1 + np.mean(features**2, axis=1))
    problem = _RidgeProblem(trial_indices, scene_indices, features, scores, weights)
    penalty_index, correlation = problem.cross_validate()

    offsets = _expand_offsets(np.array([each.point for each in observations]) - incumbent.point)
    point_scales = _compute_rms(offsets) * sqrt(1 + offsets.shape[1] / PARAMETER_FEATURE_COUNT)
    regressors = np.hstack([features, offsets[trial_indices] / point_scales])
    (coefficients,) = problem._replace(regressors=regressors).fit_coefficients(
        RIDGE_PENALTIES[[penalty_index]]
    )
    feature_coefficients = coefficients[: len(feature_scales)] / feature_scales
    point_coefficients = coefficients[len(feature_scales) :] / point_scales
    intercepts = incumbent.scores[name] - incumbent_features @ feature_coefficients
    return ScoreProxy(
        feature_coefficients, point_coefficients, incumbent.point, intercepts, correlation
    )


def _expand_offsets(offsets: np.ndarray) -> np.ndarray:
    """Append the squares along the last axis."""
    return np.concatenate([offsets, offsets**2], axis=-1)


def _compute_rms(values: np.ndarray) -> np.ndarray:
    """Return the root mean square of each column, or 1 if that is 0."""
    rms = np.sqrt(np.mean(values**2, axis=0))
    return np.where(rms > 0, rms, 1)


def _stack_rows(name: str, observations: list[Observation]) -> list[np.ndarray]:
    """Return the trial index, scene index, features and score of each row that has both."""
    blocks = []
    for trial_index, observation in enumerate(observations):
        scene_indices, features = observation.features[name]
        scores = observation.scores[name][scene_indices]
        blocks.append((np.full(len(scores), trial_index), scene_indices, features, scores))
    arrays = [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
    is_scored = ~np.isnan(arrays[-1])
    return [array[is_scored] for array in arrays]
