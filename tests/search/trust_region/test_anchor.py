"""The choice among screened trials, when the objective is fast and the guard is slow."""

from types import SimpleNamespace

import numpy as np
import pytest

from optenh.search.history import TrialHistory
from optenh.search.objectives import OptimizationProblem
from optenh.search.screening import ScoreProxy, Screener
from optenh.search.trial import TrialRecord, TrialState, encode_features
from optenh.search.trust_region.anchor import select_anchor, select_candidate
from tests.search.synthetic_problem import PESQ, STOI, X_NAME, create_space

SCENE_COUNT = 4


@pytest.fixture
def search():
    """Three probes that gain 0.01, 0.02 and 0.03 STOI. The last one's PESQ is predicted to fall."""
    space = create_space()

    def create_trial(number, stoi, predicted_pesq):
        return TrialRecord(
            enhancer="se",
            number=number,
            state=TrialState.PRUNED if number else TrialState.COMPLETE,
            is_feasible=not number,
            params=space.default_params | {X_NAME: 0.4 + number / 10},
            scores={"stoi": [stoi] * SCENE_COUNT, "pesq": [None if number else 2.0] * SCENE_COUNT},
            features={"pesq": [encode_features(np.array([predicted_pesq]))] * SCENE_COUNT},
        )

    history = TrialHistory(space, OptimizationProblem([STOI], [PESQ]), create_trial(0, 0.8, 2))
    for arguments in [(1, 0.81, 2.2), (2, 0.82, 2.1), (3, 0.83, 1.9)]:
        history.add_trial(create_trial(*arguments))
    screener = Screener(history)
    # This proxy predicts the value of its only feature.
    proxy = ScoreProxy(np.ones(1), np.zeros(4), history.baseline.point, np.zeros(SCENE_COUNT), 1)
    screener.proxies = {"pesq": proxy}
    return SimpleNamespace(history=history, screener=screener)


def test_candidate_is_the_best_probe_that_is_predicted_to_satisfy_a_slow_guard(search):
    candidate = select_candidate(search.history, search.screener, verified_points=set())

    assert candidate.observation.trial.number == 2
    assert candidate.gain == pytest.approx(0.02 / STOI.margin)
    assert select_anchor(search.history, candidate).observation is search.history.incumbent


def test_verified_probe_is_no_candidate(search):
    verified_points = {search.history.observations[2].point.tobytes()}

    candidate = select_candidate(search.history, search.screener, verified_points)

    assert candidate.observation.trial.number == 1
