"""Whether listeners rate a study's tuned parameters above its defaults.

The observations are paired differences: tuned minus defaults, for one listener and one scene.
Listeners and scenes are crossed factors of their mean's interval.
"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
import pandas

from optenh.ratings import loading
from optenh.ratings.aggregation import aggregate_ratings
from optenh.ratings.config import RatingsConfig
from optenh.stats.clusters import MIN_CLUSTER_COUNT, Clusters
from optenh.stats.intervals import CONFIDENCE, compute_mean_interval

# The system names in the ratings of `optenh listen`.
DEFAULTS_SYSTEM = "defaults"
TUNED_SYSTEM = "tuned"

LISTENER_FACTOR = "listeners"
SCENE_FACTOR = "test scenes"
# Scenes are a study's sampling unit, so they are a random factor whenever they have a variance.
MIN_SCENE_COUNT = 2


class Preference(StrEnum):
    """Which system the interval favours."""

    TUNED = "tuned"
    DEFAULTS = "defaults"
    UNDECIDED = "undecided"


@dataclass(frozen=True, kw_only=True)
class RatingDifference:
    """Tuned minus defaults, in rating points. The fields are keys of `result.json`.

    Attributes:
        mean: The mean of the paired differences.
        low: The lower bound of its interval; None with too few listeners and scenes.
        high: The upper bound.
        population: What the interval covers, with the cluster counts.
        listeners: The number of listeners who rated both systems.
        scenes: The number of scenes in which both were rated.
    """

    mean: float
    low: float | None
    high: float | None
    population: str | None
    listeners: int
    scenes: int

    @property
    def preference(self) -> Preference:
        """The system that is rated higher at every value in the interval, if any."""
        if self.low is not None and self.low > 0:
            return Preference.TUNED
        if self.high is not None and self.high < 0:
            return Preference.DEFAULTS
        return Preference.UNDECIDED


@dataclass(frozen=True, kw_only=True)
class ListenerVerdict:
    """The result of one listening test on one scale. The fields are keys of `result.json`.

    Attributes:
        test: The name of the listening test.
        scale: The name of the rating scale.
        mean_ratings: By system, highest first, including hidden references and anchors.
        tuned_minus_defaults: None if no listener rated both systems in one scene.
        preference: Which of the two systems the interval favours.
        screened_out: The reason why each omitted listener failed post-screening, by name.
        conclusion: The comparison and its limits, as sentences.
    """

    test: str
    scale: str
    mean_ratings: dict[str, float]
    tuned_minus_defaults: RatingDifference | None
    preference: Preference
    screened_out: dict[str, str]
    conclusion: str


def load_listener_verdicts(ratings_path: Path) -> list[ListenerVerdict]:
    """Return the verdicts of a ratings file, with the default options. No audio is read."""
    config = RatingsConfig(file=[str(ratings_path)])
    votes = loading.load_votes(ratings_path, config, measure_names=[])
    return compute_listener_verdicts(loading.concatenate_votes({ratings_path: votes}), config)


def compute_listener_verdicts(
    votes: pandas.DataFrame, config: RatingsConfig
) -> list[ListenerVerdict]:
    """Return a verdict for each test and scale on which named listeners rated `DEFAULTS_SYSTEM`.

    Args:
        votes: A votes table.
        config: Supplies `screen` and `exclude`.
    """
    return [
        _compute_verdict(scale_votes, config, test=test, scale=scale)
        for (test, scale), scale_votes in votes.groupby(["test", "scale"], sort=False)
        if (scale_votes.system == DEFAULTS_SYSTEM).any()
        and (scale_votes[["listener", "utterance"]] != "").all(axis=None)
    ]


def _compute_verdict(
    votes: pandas.DataFrame, config: RatingsConfig, *, test: str, scale: str
) -> ListenerVerdict:
    screened_out = aggregate_ratings(votes, config, test=test, scale=scale).screened_out
    is_excluded = votes.system.str.casefold().isin([name.casefold() for name in config.exclude])
    included_votes = votes[~is_excluded & ~votes.listener.isin(list(screened_out))]
    ratings = included_votes.pivot_table(
        "rating", index=["listener", "condition", "utterance"], columns="system"
    )
    difference = _compute_difference(ratings)

    if difference is not None:
        conclusion = _describe_difference(difference)
    elif included_votes.empty:
        conclusion = "No rating remains, so there is no comparison."
    elif not (votes.system == TUNED_SYSTEM).any():
        conclusion = "The test has no tuned system to compare with the defaults."
    else:
        conclusion = "No scene has one listener's ratings of both tuned and defaults."
    if screened_out:
        conclusion += f" Post-screening removed {_format_count(len(screened_out), 'listener')}."
    return ListenerVerdict(
        test=test,
        scale=scale,
        mean_ratings=ratings.mean().sort_values(ascending=False, kind="stable").to_dict(),
        tuned_minus_defaults=difference,
        preference=difference.preference if difference else Preference.UNDECIDED,
        screened_out=screened_out,
        conclusion=conclusion,
    )


def _compute_difference(ratings: pandas.DataFrame) -> RatingDifference | None:
    """Compare two columns of `ratings`, whose index is (listener, condition, utterance)."""
    pairs = ratings.reindex(columns=[TUNED_SYSTEM, DEFAULTS_SYSTEM]).dropna()
    if pairs.empty:
        return None
    differences = (pairs[TUNED_SYSTEM] - pairs[DEFAULTS_SYSTEM]).to_numpy()
    listener_indices, listeners = pairs.index.get_level_values("listener").factorize()
    scene_indices, scenes = pairs.index.droplevel("listener").factorize()

    random_factors: dict[str, np.ndarray] = {}
    if len(listeners) >= MIN_CLUSTER_COUNT:
        random_factors[LISTENER_FACTOR] = listener_indices
    if len(scenes) >= MIN_SCENE_COUNT:
        random_factors[SCENE_FACTOR] = scene_indices
    clusters = Clusters(
        scene_count=len(differences),
        random_factors=random_factors,
        label_counts={LISTENER_FACTOR: len(listeners), SCENE_FACTOR: len(scenes)},
    )
    interval = compute_mean_interval(differences, clusters) if random_factors else None
    return RatingDifference(
        mean=float(differences.mean()),
        low=interval.low if interval else None,
        high=interval.high if interval else None,
        population=clusters.describe_population() if interval else None,
        listeners=len(listeners),
        scenes=len(scenes),
    )


def _describe_difference(difference: RatingDifference) -> str:
    estimate = f"Tuned minus defaults is {difference.mean:+.1f} points"
    listeners = _format_count(difference.listeners, "listener")
    if difference.population is None:
        return f"{estimate}. One scene and {listeners} are too few for an interval."

    has_few_listeners = difference.listeners < MIN_CLUSTER_COUNT
    subject = f"The {listeners}" if has_few_listeners else "Listeners"
    predicate = {
        Preference.TUNED: "preferred the tuned parameters",
        Preference.DEFAULTS: "preferred the defaults",
        Preference.UNDECIDED: "showed no clear preference",
    }[difference.preference]
    description = (
        f"{subject} {predicate}. {estimate} ({100 * CONFIDENCE:g} % interval "
        f"{difference.low:+.1f} to {difference.high:+.1f}, for {difference.population})."
    )
    if has_few_listeners:
        description += (
            f" This does not extend to other people, which needs {MIN_CLUSTER_COUNT} listeners."
        )
    return description


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
