"""The trial from which the surrogates measure gains, and from which a guard's allowance grows.

A screened search seldom completes a trial, so its incumbent may be far behind its centre. A trial
whose guards and proxies were scored on all scenes then takes the incumbent's role. It has real
scores for each guard, so it is known to be feasible before any slow measure is spent on it.
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from optenh.search.history import Observation, TrialHistory
from optenh.search.screening import Screener


class Candidate(NamedTuple):
    """A trial that seems to satisfy the guards, and its gain over the incumbent in margins."""

    observation: Observation
    gain: float


def select_candidate(
    history: TrialHistory, screener: Screener, verified_points: Container[bytes]
) -> Candidate:
    """Return the incumbent, or the best screened trial that is predicted to beat it.

    Args:
        history: The trials.
        screener: Supplies the predictions.
        verified_points: The bytes of the points to skip, because real scores decide about them.
    """
    candidates = [Candidate(history.incumbent, 0.0)]
    problem = history.problem
    if not screener.proxies or problem.is_pareto:
        return candidates[0]
    (objective,) = problem.objectives
    for observation in history.observations:
        if observation.point.tobytes() in verified_points or not _has_all_scenes(observation):
            continue
        gain = screener.estimate_gains(observation, objective).mean() / objective.margin
        slacks = (screener.estimate_guard_slack(observation, g) for g in problem.constraints)
        if gain > 0 and all(slack >= 0 for slack in slacks):
            candidates.append(Candidate(observation, float(gain)))
    return max(candidates, key=lambda candidate: candidate.gain)


def select_anchor(history: TrialHistory, candidate: Candidate) -> Candidate:
    """Return `candidate`, or the incumbent if only a proxy shows that it satisfies a guard."""
    return Candidate(history.incumbent, 0.0) if history.has_screened_guard else candidate


def _has_all_scenes(observation: Observation) -> bool:
    """Return whether each measure has a score, or else features, on each of its scenes."""
    return all(
        len(observation.features[name].scene_indices) == len(scores)
        if name in observation.features
        else not np.isnan(scores).any()
        for name, scores in observation.scores.items()
    )
