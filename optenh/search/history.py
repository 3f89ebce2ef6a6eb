"""The trials of one search, in the form that the samplers and the proxies use."""

from collections import deque
from typing import NamedTuple, Self

import numpy as np

from optenh.search.objectives import OptimizationProblem
from optenh.search.space import SearchSpace
from optenh.search.trial import SceneFeatures, TrialRecord, TrialState, decode_features

WINDOW_TRIAL_COUNT = 300  # Bounds the cost of a trial in a long search.


class FeatureRows(NamedTuple):
    """The proxy features of one trial: `values[row]` is for the scene `scene_indices[row]`."""

    scene_indices: np.ndarray
    values: np.ndarray

    @classmethod
    def from_texts(cls, texts: list[str | None]) -> Self:
        """Decode one entry of `TrialRecord.features`."""
        return cls(np.flatnonzero([text is not None for text in texts]), decode_features(texts))


def decode_scene_features(features: SceneFeatures) -> dict[str, FeatureRows]:
    """Return the features by measure name, without the measures that have none."""
    return {name: FeatureRows.from_texts(texts) for name, texts in features.items() if any(texts)}


class Observation(NamedTuple):
    """A trial as arrays.

    Attributes:
        trial: The record.
        point: Its parameters, encoded by `SearchSpace.encode_params`.
        scores: By measure name, shape (scenes,), with NaN where a scene was not scored.
        features: By the name of a screened measure.
    """

    trial: TrialRecord
    point: np.ndarray
    scores: dict[str, np.ndarray]
    features: dict[str, FeatureRows]


class TrialHistory:
    """The baseline trial, the best trials and the latest trials.

    Attributes:
        space: The search space.
        problem: The objectives and constraints.
        baseline: Trial 0, which has the default parameters.
        incumbent: The best trial so far.
        pareto_front: The non-dominated feasible trials. It is replaced, never modified.
        observations: The latest trials that did not fail, in order.
        failed_points: The encoded parameters of the latest trials that failed.
    """

    def __init__(
        self, space: SearchSpace, problem: OptimizationProblem, baseline_trial: TrialRecord
    ) -> None:
        self.space = space
        self.problem = problem
        self.baseline = self._create_observation(baseline_trial)
        self.incumbent = self.baseline
        self.pareto_front = [baseline_trial]
        self.observations = deque([self.baseline], WINDOW_TRIAL_COUNT)
        self.failed_points: deque[list[float]] = deque(maxlen=WINDOW_TRIAL_COUNT)

    @property
    def has_screened_guard(self) -> bool:
        """Whether a proxy may stand in for any guard."""
        return any(guard.name in self.baseline.features for guard in self.problem.constraints)

    def compute_total_gain(self, observation: Observation) -> float:
        """Return a complete trial's gain over the baseline in the only objective, in margins."""
        (objective,) = self.problem.objectives
        gain = observation.trial.compute_improvement(self.baseline.trial, objective)
        return gain / objective.margin

    def add_trial(self, trial: TrialRecord) -> None:
        """Append the next trial."""
        if trial.state == TrialState.FAILED:
            self.failed_points.append(self.space.encode_params(trial.params))
            return
        self.observations.append(self._create_observation(trial))
        if trial.is_feasible:
            self.pareto_front = self.problem.compute_pareto_front([*self.pareto_front, trial])
            best_trial = self.problem.select_best_trial(self.pareto_front, self.baseline.trial)
            if best_trial is not self.incumbent.trial:
                self.incumbent = self._create_observation(best_trial)

    def _create_observation(self, trial: TrialRecord) -> Observation:
        return Observation(
            trial,
            point=np.array(self.space.encode_params(trial.params)),
            scores={name: np.array(row, float) for name, row in trial.scores.items()},
            features=decode_scene_features(trial.features),
        )
