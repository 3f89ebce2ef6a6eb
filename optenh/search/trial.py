"""The record of one trial: its parameters and its scores on the tuning scenes."""

import base64
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

import numpy as np

from optenh.enhancers import Value
from optenh.measures import Measure
from optenh.measures.pooling import (
    attach_weights,
    compute_pooled_mean,
    extract_weights,
    get_relative_weights,
)

# By measure name, then by scene index. None marks a scene that was not scored.
type SceneScores = dict[str, list[float | None]]
type SceneRow = Sequence[float | None] | np.ndarray  # In an array, NaN takes the role of None.
# By the name of a screened measure, then by scene index: the result of `encode_features`, or None.
type SceneFeatures = dict[str, list[str | None]]

FEATURE_TYPE = "<f4"


class TrialState(StrEnum):
    """How a trial ended. The values appear in stored files."""

    COMPLETE = "complete"
    PRUNED = "pruned"  # Stopped early, because it was unlikely to become the best trial.
    FAILED = "failed"


class Suggestion(NamedTuple):
    """A trial that has not been scored yet.

    Attributes:
        params: The value of every parameter.
        min_improvement: The lead in an objective, in margins, without which it is pruned.
        pruning_confidence: The confidence of the test that prunes it. A higher value prunes later.
        screens_all_scenes: Whether the fast measures and the proxies get all scenes at once.
        is_screening_only: Whether it stops before the race on the real slow measures.
    """

    params: dict[str, Value]
    min_improvement: float = 0
    pruning_confidence: float = 0.75
    screens_all_scenes: bool = False
    is_screening_only: bool = False


@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    """A finished trial: one line of `ledger.jsonl`.

    Attributes:
        enhancer: The name of the enhancer.
        number: The index in its search. Trial 0, the baseline, has the default parameters.
        state: How it ended.
        is_feasible: Whether it is complete and satisfies every constraint.
        params: The value of every parameter.
        means: The mean score by measure name. A failed trial has none. A pruned trial has estimates
            for the measures that it reached: another trial's mean plus the mean paired difference
            from that trial.
        scores: The score on each tuning scene.
        reason: Why it failed or was pruned.
        condition: The acoustic condition of its search, or "" if the search covers all conditions.
        required_gains: By constraint name, the mean improvement over the baseline that this trial
            needs; see `GuardCriterion`. A constraint without an entry needs 0.
        features: The inputs of the proxies, which a resumed search needs. A proxy's predictions
            are never recorded, neither in `scores` nor in `means`.
        evaluation_count: How often the enhancer ran on a scene; 0 in a format-1 ledger.
    """

    enhancer: str
    number: int
    state: TrialState
    is_feasible: bool
    params: dict[str, Value]
    means: dict[str, float] = field(default_factory=dict)
    scores: SceneScores = field(default_factory=dict)
    reason: str = ""
    condition: str = ""
    required_gains: dict[str, float] = field(default_factory=dict)
    features: SceneFeatures = field(default_factory=dict, repr=False)
    evaluation_count: int = 0

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the record that `to_dict` serialised. Raises KeyError or ValueError."""
        return cls(
            enhancer=data["enhancer"],
            number=data["trial"],
            state=TrialState(data["state"]),
            is_feasible=data["eligible"],
            params=data["params"],
            means=data.get("means", {}),
            scores=attach_weights(data.get("scores", {}), data.get("weights", {})),
            reason=data.get("reason", ""),
            condition=data.get("condition", ""),
            required_gains=data.get("required_gains", {}),
            features=data.get("features", {}),
            evaluation_count=data.get("evaluations", 0),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the record with the keys of `ledger.jsonl`, in their stored order."""
        data: dict[str, Any] = {
            "enhancer": self.enhancer,
            "trial": self.number,
            "state": self.state,
            "eligible": self.is_feasible,
            "params": self.params,
            "means": self.means,
            "scores": self.scores,
            "reason": self.reason,
            "condition": self.condition,
        }
        optional_data = {
            "required_gains": self.required_gains,
            "weights": extract_weights(self.scores),
            "evaluations": self.evaluation_count,
            "features": self.features,
        }
        return data | {key: value for key, value in optional_data.items() if value}

    @property
    def scene_count(self) -> int:
        """The largest number of scenes on which any measure or proxy was computed."""
        rows: list[Sequence[object]] = [*self.scores.values(), *self.features.values()]
        return max((len(row) - row.count(None) for row in rows), default=0)

    def count_calls(self, measure_name: str) -> int:
        """Return the number of scenes that have a score of the real measure."""
        return sum(score is not None for score in self.scores.get(measure_name, []))

    def compute_improvement(self, other: TrialRecord, measure: Measure) -> float:
        """Return the difference from `other` in the mean of `measure`; positive is better."""
        return measure.direction * (self.means[measure.name] - other.means[measure.name])

    def compute_condition_means(
        self, conditions: Mapping[str, Sequence[str]]
    ) -> dict[tuple[str, str], float]:
        """Return the mean over the scored scenes, by measure name and condition.

        Args:
            conditions: The condition of each tuning scene, by measure name.
        """
        grouped_scores: dict[tuple[str, str], list[float]] = {}
        for name in self.means:
            for condition, score in zip(conditions[name], self.scores[name], strict=True):
                if score is not None:
                    grouped_scores.setdefault((name, condition), []).append(score)
        return {key: compute_pooled_mean(scores) for key, scores in grouped_scores.items()}


def count_evaluations(trials: Iterable[TrialRecord]) -> dict[str, Any]:
    """Return the enhancer's runs as `scenes`, and each measure's recorded scores under `calls`."""
    scene_count = 0
    call_counts: Counter[str] = Counter()
    for trial in trials:
        scene_count += trial.evaluation_count
        call_counts.update({name: trial.count_calls(name) for name in trial.scores})
    return {"scenes": scene_count, "calls": dict(call_counts)}


def compute_scene_gains(scores: SceneRow, other_scores: SceneRow, measure: Measure) -> np.ndarray:
    """Return the paired differences, weighted as in a mean and signed so that positive is better.

    Args:
        scores: Shape (scenes,), or an array of shape (trials, scenes).
        other_scores: Those of a complete trial, shape (scenes,).
        measure: The measure that they are scores of.

    Returns:
        The shape of `scores`, with NaN where it has no score.
    """
    differences = np.array(scores, float) - np.array(other_scores, float)
    return measure.direction * get_relative_weights(other_scores) * differences


def estimate_mean(scores: SceneRow, other_trial: TrialRecord, measure: Measure) -> float:
    """Return the mean of a complete trial, plus the mean paired difference of partial `scores`."""
    gains = compute_scene_gains(scores, other_trial.scores[measure.name], measure)
    return other_trial.means[measure.name] + measure.direction * float(
        gains[~np.isnan(gains)].mean()
    )


def encode_features(features: np.ndarray) -> str:
    """Return a vector as base64 text, which is exact for float32 and a third as long as JSON."""
    return base64.b64encode(features.astype(FEATURE_TYPE).tobytes()).decode()


def decode_features(texts: Iterable[str | None]) -> np.ndarray:
    """Return the vectors of the texts that are not None, shape (vectors, features)."""
    rows = [np.frombuffer(base64.b64decode(text), FEATURE_TYPE) for text in texts if text]
    return np.array(rows, float)
