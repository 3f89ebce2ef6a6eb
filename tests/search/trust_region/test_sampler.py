"""The default sampler, on problems whose scenes differ in their optimum."""

from concurrent.futures import Future

import numpy as np
import pytest

from optenh._internal.worker_process import WorkerError
from optenh.enhancers import Parameter
from optenh.evaluation.scene_sets import SceneSet
from optenh.evaluation.tasks import ScreeningResult
from optenh.measures import MEASURES
from optenh.search.objectives import OptimizationProblem
from optenh.search.optimizer import run_search
from optenh.search.settings import SearchSettings
from optenh.search.space import SearchSpace
from optenh.search.trial import count_evaluations
from optenh.search.trial_evaluator import TrialEvaluator
from tests.search.synthetic_problem import FakeScene

SCENE_COUNT = 12
SI_SDR = MEASURES["si_sdr"]
FWSEGSNR = MEASURES["fwsegsnr"]
SINGLE_OBJECTIVE = OptimizationProblem([SI_SDR], [])


class FunctionExecutor:
    """Gets the scores, by measure name, from a function of the parameters and the scene index."""

    is_concurrent = False

    def __init__(self, compute_scores):
        self._compute_scores = compute_scores

    def submit(self, task, scenes):
        futures = [Future() for _ in scenes]
        for future, scene_index in zip(futures, scenes, strict=True):
            future.set_result(ScreeningResult(self._compute_scores(task.params, scene_index), {}))
        return futures


def search_function(
    compute_scores, parameters, trial_count, problem=SINGLE_OBJECTIVE, recorded_trials=()
):
    """Return all trials and the best one."""
    scene_set = SceneSet("tune", [FakeScene(index) for index in range(SCENE_COUNT)])
    evaluator = TrialEvaluator(
        enhancer="function",
        problem=problem,
        scene_sets={measure.name: scene_set for measure in problem.measures},
        executor=FunctionExecutor(compute_scores),
        is_enhancer_fast=True,
    )
    space = SearchSpace(
        default_params={parameter.name: parameter.default for parameter in parameters},
        searched_parameters={parameter.name: parameter for parameter in parameters},
    )
    settings = SearchSettings(trial_count=trial_count)
    trials = [*recorded_trials, *run_search(evaluator, space, settings, recorded_trials)]
    return trials, problem.select_best_trial(trials, trials[0])


@pytest.mark.parametrize("distance", [0.05, 0.35], ids=["near defaults", "far from defaults"])
def test_sampler_reaches_optimum_of_20_parameters_with_few_scenes_for_each_trial(distance):
    rng = np.random.default_rng(0)
    curvatures = np.geomspace(1, 30, 20)
    scene_optima = 0.5 + distance * rng.choice([-1, 1], 20) + rng.normal(0, 0.1, (SCENE_COUNT, 20))
    parameters = [Parameter(f"x{index}", default=0.5) for index in range(20)]

    def compute_scores(params, scene_index):
        return {"si_sdr": -curvatures @ ([*params.values()] - scene_optima[scene_index]) ** 2}

    trials, best_trial = search_function(compute_scores, parameters, trial_count=300)

    # The mean of the quadratics peaks at the mean of their optima.
    best_gain = curvatures @ (scene_optima.mean(axis=0) - 0.5) ** 2
    assert best_trial.compute_improvement(trials[0], SI_SDR) > 0.95 * best_gain
    assert count_evaluations(trials)["scenes"] < 3 * len(trials)


def test_sampler_finds_choices_and_integers():
    parameters = [
        Parameter("method", default="a", choices=("a", "b", "c")),
        Parameter("order", default=1, low=1, high=8, step=1, is_integer=True),
        Parameter("weight", default=0.01, low=0.001, high=10, log=True),
    ]

    def compute_scores(params, scene_index):
        loss = (params["order"] - 6) ** 2 / 10 + np.log10(params["weight"]) ** 2
        return {"si_sdr": scene_index + {"a": 0, "b": -50, "c": 1}[params["method"]] - loss}

    _, best_trial = search_function(compute_scores, parameters, trial_count=100)

    assert best_trial.params == {"method": "c", "order": 6, "weight": pytest.approx(1, rel=0.3)}


def test_sampler_finds_a_choice_that_is_better_only_with_other_numeric_values():
    parameters = [
        Parameter("method", default="a", choices=("a", "b")),
        Parameter("x", default=0.2),
        Parameter("y", default=0.2),
    ]

    def compute_scores(params, scene_index):
        optimum, peak = {"a": (0.25, 0), "b": (0.8, 1)}[params["method"]]
        return {"si_sdr": peak - 10 * ((params["x"] - optimum) ** 2 + (params["y"] - optimum) ** 2)}

    _, best_trial = search_function(compute_scores, parameters, trial_count=150)

    assert best_trial.params["method"] == "b" and best_trial.means["si_sdr"] > 0.95


def compute_two_peaks(params):
    """Return a function with a peak of 1 at (0.15, 0.15), and a peak of 2 at (0.8, 0.8)."""
    point = np.array([params["x"], params["y"]])
    return max(1 - 20 * np.sum((point - 0.15) ** 2), 2 - 20 * np.sum((point - 0.8) ** 2))


TWO_PEAK_PARAMETERS = [Parameter("x", default=0.1), Parameter("y", default=0.1)]


def test_restart_leaves_a_local_optimum():
    _, best_trial = search_function(
        lambda params, _: {"si_sdr": compute_two_peaks(params)}, TWO_PEAK_PARAMETERS, 150
    )

    assert best_trial.means["si_sdr"] > 1.95


def test_restart_keeps_the_local_optimum_if_a_guard_forbids_the_global_one():
    def compute_scores(params, scene_index):
        return {"si_sdr": compute_two_peaks(params), "fwsegsnr": -max(params["x"] - 0.3, 0)}

    problem = OptimizationProblem([SI_SDR], [FWSEGSNR])
    trials, best_trial = search_function(compute_scores, TWO_PEAK_PARAMETERS, 150, problem)

    assert any(trial.state == "complete" and trial.params["x"] > 0.5 for trial in trials)
    assert 0.98 < best_trial.means["si_sdr"] <= 1


def test_search_resumed_during_a_restart_repeats_its_trials():
    def compute_scores(params, scene_index):
        return {"si_sdr": compute_two_peaks(params)}

    trials, _ = search_function(compute_scores, TWO_PEAK_PARAMETERS, 110)
    # The first distant trial that is complete is the restart's anchor.
    anchor = next(t for t in trials if t.state == "complete" and t.params["x"] > 0.5)

    new_trials, _ = search_function(
        compute_scores, TWO_PEAK_PARAMETERS, 110, recorded_trials=trials[: anchor.number]
    )

    assert new_trials == trials


def test_sampler_searches_a_space_of_choices_only():
    parameters = [Parameter(name, default=0, choices=(0, 1, 2)) for name in "abc"]

    def compute_scores(params, scene_index):
        return {"si_sdr": float((params["a"] == 2) + (params["b"] == 1) + (params["c"] == 0))}

    _, best_trial = search_function(compute_scores, parameters, trial_count=40)

    assert best_trial.params == {"a": 2, "b": 1, "c": 0}


@pytest.mark.parametrize("parameters", [[], [Parameter("x", default=0.5)]])
def test_sampler_keeps_defaults_if_nothing_affects_the_score(parameters):
    trials, best_trial = search_function(lambda *_: {"si_sdr": 1.0}, parameters, trial_count=20)

    assert len(trials) == 20 and best_trial is trials[0]


def test_sampler_stays_out_of_a_region_where_trials_fail():
    def compute_scores(params, scene_index):
        if params["x"] > 0.6:
            raise WorkerError("unstable")
        return {"si_sdr": 10 * params["x"]}

    trials, best_trial = search_function(compute_scores, [Parameter("x", default=0.2)], 60)

    assert len(trials) == 60 and 0.55 < best_trial.params["x"] <= 0.6


def test_sampler_spreads_trials_along_pareto_front():
    problem = OptimizationProblem([SI_SDR, FWSEGSNR], [])
    parameters = [Parameter("x", default=0.5), Parameter("y", default=0.9)]

    def compute_scores(params, scene_index):
        # The front is y = 0.3, with x from 0.2 to 0.8.
        x, loss = params["x"], (params["y"] - 0.3) ** 2
        return {"si_sdr": -10 * ((x - 0.2) ** 2 + loss), "fwsegsnr": -10 * ((x - 0.8) ** 2 + loss)}

    trials, best_trial = search_function(compute_scores, parameters, 80, problem)

    front = problem.compute_pareto_front(trials)
    assert len(front) >= 6 and np.ptp([trial.params["x"] for trial in front]) > 0.35
    assert best_trial.params["y"] == pytest.approx(0.3, abs=0.05)
