"""A search problem with synthetic scores and a known optimum.

The parameters are x (`se.reverb_smoothing`) and y (`se.tcs_fine`), with the defaults x = 0.4 and
y = 0.9. The mean of pesq peaks at x = 0.8, y = 0.5, and stoi is below the baseline's for x above
0.6. The best feasible point is therefore x = 0.6, y = 0.5, which improves pesq by 0.32 - 0.04.
"""

import math
import threading
from collections import Counter
from concurrent.futures import Future

import numpy as np

from optenh._internal.worker_process import WorkerError
from optenh.enhancers import build_enhancer
from optenh.evaluation.scene_sets import SceneSet
from optenh.evaluation.tasks import ScreeningResult
from optenh.measures import MEASURES
from optenh.search.dimensions import DimensionConfig, resolve_dimensions
from optenh.search.objectives import OptimizationProblem
from optenh.search.optimizer import run_search
from optenh.search.pruning import PairedTTestPruner
from optenh.search.settings import SearchSettings
from optenh.search.space import SearchSpace
from optenh.search.trial_evaluator import TrialEvaluator

X_NAME = "se.reverb_smoothing"
Y_NAME = "se.tcs_fine"
X_DIMENSION = {"low": 0, "high": 0.9, "default": 0.4}
Y_DIMENSION = {"low": 0.4, "high": 0.98, "default": 0.9}
PESQ = MEASURES["pesq"]
STOI = MEASURES["stoi"]
CONSTRAINED_PROBLEM = OptimizationProblem([PESQ], [STOI])
UNCONSTRAINED_PROBLEM = OptimizationProblem([PESQ], [])
SCENE_COUNT = 16
TRIAL_COUNT = 40


def compute_mean_pesq(params):
    return 3 - (params[X_NAME] - 0.8) ** 2 - (params[Y_NAME] - 0.5) ** 2


def compute_scores(params, scene_index):
    x = params[X_NAME]
    scene_offset = (scene_index - (SCENE_COUNT - 1) / 2) / SCENE_COUNT  # Its mean is 0.
    return {
        "pesq": compute_mean_pesq(params) + scene_offset * (1 + 0.2 * x),
        "stoi": 0.9 - 0.2 * (x - 0.5) ** 2,
    }


def compute_informative_features(params, scene_index):
    """Pesq is linear in these, apart from a small term that differs between the scenes."""
    x, y = params[X_NAME], params[Y_NAME]
    return np.array([x, y, x * x, y * y]) + scene_index


class FakeScene(int):
    """A scene index, with the metadata that guards read."""

    def get_metadata(self):
        return {"condition": "near" if self % 2 else "far", "talker": f"talker-{self % 4}"}


class FakeExecutor:
    """Returns `compute_scores` for scenes that are plain indices."""

    def __init__(
        self,
        should_fail=None,
        error_type=WorkerError,
        is_concurrent=True,
        compute_features=compute_informative_features,
    ):
        self._compute_features = compute_features
        self._lock = threading.Lock()
        self.evaluation_count = 0
        self.is_concurrent = is_concurrent
        self.call_counts = Counter()
        self.calling_threads = set()
        self._should_fail = should_fail
        self._error_type = error_type

    def submit(self, task, scenes):
        self.calling_threads.add(threading.current_thread())
        return [self._run_task(task, scene_index) for scene_index in scenes]

    def _run_task(self, task, scene_index):
        with self._lock:
            self.call_counts.update(task.measure_names)
            self.evaluation_count += 1
        future = Future()
        if self._should_fail and self._should_fail(task.params[X_NAME], scene_index):
            future.set_exception(self._error_type("injected error"))
        else:
            scores = compute_scores(task.params, scene_index)
            features = self._compute_features(task.params, scene_index)
            result = ScreeningResult(
                {name: scores[name] for name in task.measure_names},
                dict.fromkeys(task.screened_measure_names, features),
            )
            future.set_result(result)
        return future


def create_space(dimensions=None):
    """Return a space over x and y, with `dimensions` added or overridden."""
    enhancer = build_enhancer("se")
    entries = {X_NAME: X_DIMENSION, Y_NAME: Y_DIMENSION} | (dimensions or {})
    configs = {name: DimensionConfig.model_validate(entry) for name, entry in entries.items()}
    resolved = resolve_dimensions(configs, enhancer.parameters, search_others=False)
    return SearchSpace.from_enhancer(enhancer, resolved)


def run_synthetic_search(
    recorded_trials=(),
    *,
    executor=None,
    problem=CONSTRAINED_PROBLEM,
    dimensions=None,
    pruner=None,
    trial_count=TRIAL_COUNT,
    uses_screening=True,
    deadline_s=math.inf,
    warm_start_params=None,
    **settings,
):
    """Return the recorded trials followed by the new ones."""
    scene_set = SceneSet("tune", [FakeScene(index) for index in range(SCENE_COUNT)])
    evaluator = TrialEvaluator(
        enhancer="se",
        problem=problem,
        scene_sets={"pesq": scene_set, "stoi": scene_set},
        executor=executor or FakeExecutor(),
        is_enhancer_fast=True,
        pruner=pruner or PairedTTestPruner(),
        uses_screening=uses_screening,
    )
    search_settings = SearchSettings(trial_count=trial_count, **settings)
    new_trials = run_search(
        evaluator,
        create_space(dimensions),
        search_settings,
        recorded_trials,
        warm_start_params,
        deadline_s,
    )
    return [*recorded_trials, *new_trials]
