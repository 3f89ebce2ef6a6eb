"""Held-out gain against scene evaluations, for optenh's search and for Optuna's samplers.

    search.py DIRECTORY [--problems NAME...] [--methods NAME...] [--seeds N] [--gp-trials N]

Each run's curve is saved in DIRECTORY and is not run again, so the script can be resumed. It then
prints a table of all saved runs and draws DIRECTORY/search.png. `--seeds 0` only does that. A seed
changes the sampler's draws, and not the scenes. Delete the curves of `mvdr+se` if a stage changes.

Optuna's samplers run 1,200 trials. optenh's search stops at a tenth of their scene evaluations.
"""

from search_problems import PROBLEM_FACTORIES, TUNING_SCENE_COUNT, Problem, load_scenes

# isort: split
import argparse
import json
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna

from optenh.enhancers import Parameter, Params
from optenh.evaluation.scene_sets import SceneSet
from optenh.evaluation.tasks import ScreeningResult, ScreeningTask
from optenh.measures import MEASURES
from optenh.scenes.base import Scene
from optenh.search.objectives import OptimizationProblem
from optenh.search.optimizer import run_search
from optenh.search.settings import SearchSettings
from optenh.search.space import SearchSpace
from optenh.search.trial_evaluator import TrialEvaluator

TRIAL_COUNT = 1200
FULL_EVALUATION_COUNT = TRIAL_COUNT * TUNING_SCENE_COUNT
OPTENH = "optenh"
WILCOXON_SUFFIX = "+wilcoxon"
OPTUNA_SAMPLERS = {
    "tpe": lambda seed: optuna.samplers.TPESampler(seed=seed, multivariate=True),
    "cmaes": lambda seed: optuna.samplers.CmaEsSampler(seed=seed, warn_independent_sampling=False),
    "gp": lambda seed: optuna.samplers.GPSampler(seed=seed, deterministic_objective=True),
}
METHODS = [OPTENH, *OPTUNA_SAMPLERS, *(name + WILCOXON_SUFFIX for name in OPTUNA_SAMPLERS)]
COLORS = {OPTENH: "C3", "tpe": "C0", "cmaes": "C2", "gp": "C7"}


class Curve(NamedTuple):
    """The held-out gain of each new incumbent, and the scene evaluations spent until then."""

    evaluation_counts: list[int]
    gains: list[float]

    def get_gains(self, evaluation_counts: Sequence[int] | np.ndarray) -> np.ndarray:
        indices = np.searchsorted(self.evaluation_counts, evaluation_counts, side="right")
        return np.array([0.0, *self.gains])[indices]


class CountingExecutor:
    """Scores a problem on scenes that are given by their indices, and counts the evaluations."""

    is_concurrent = False

    def __init__(self, problem: Problem, scenes: Sequence[Scene]) -> None:
        self.evaluation_count = 0
        self.cpu_time_s = 0.0
        self._scorers = [problem.create_scorer(scene) for scene in scenes]

    def score_scene(self, params: Params, scene_index: int) -> float:
        self.evaluation_count += 1
        start_time = time.process_time()
        score = self._scorers[scene_index](params)
        self.cpu_time_s += time.process_time() - start_time
        return score

    def compute_mean(self, params: Params) -> float:
        return float(np.mean([score(params) for score in self._scorers]))

    def submit(self, task: ScreeningTask, scenes: Sequence[int]) -> list[Future]:
        futures: list[Future] = [Future() for _ in scenes]
        for future, index in zip(futures, scenes, strict=True):
            scores = {task.measure_names[0]: self.score_scene(task.params, index)}
            future.set_result(ScreeningResult(scores, features={}))
        return futures


def get_default_params(problem: Problem) -> dict:
    return {parameter.name: parameter.default for parameter in problem.parameters}


def run_optenh(problem: Problem, executor: CountingExecutor, seed: int) -> Iterator[Params | None]:
    """Yield for each trial its parameters if it is the new incumbent, or else None."""
    measure = MEASURES[problem.measure_name]
    evaluator = TrialEvaluator(
        enhancer="benchmark",
        problem=OptimizationProblem([measure], []),
        scene_sets={measure.name: SceneSet("tune", range(TUNING_SCENE_COUNT))},
        executor=executor,
        is_enhancer_fast=True,
    )
    space = SearchSpace(
        default_params=get_default_params(problem),
        searched_parameters={parameter.name: parameter for parameter in problem.parameters},
    )
    best_mean = -np.inf
    for trial in run_search(evaluator, space, SearchSettings(trial_count=TRIAL_COUNT, seed=seed)):
        if executor.evaluation_count > FULL_EVALUATION_COUNT // 10:
            return
        is_incumbent = trial.is_feasible and trial.means[measure.name] > best_mean
        if is_incumbent:
            best_mean = trial.means[measure.name]
        yield trial.params if is_incumbent else None


def create_distribution(parameter: Parameter) -> optuna.distributions.BaseDistribution:
    if parameter.choices:
        return optuna.distributions.CategoricalDistribution(parameter.choices)
    if parameter.is_integer:
        return optuna.distributions.IntDistribution(
            int(parameter.low), int(parameter.high), step=int(parameter.step or 1)
        )
    return optuna.distributions.FloatDistribution(
        parameter.low, parameter.high, log=parameter.log, step=parameter.step
    )


def run_optuna(
    problem: Problem, executor: CountingExecutor, seed: int, method: str, trial_count: int
) -> Iterator[Params | None]:
    """Yield as `run_optenh` does. A pruned trial is told its paired estimate, as in optenh."""
    uses_pruner = method.endswith(WILCOXON_SUFFIX)
    study = optuna.create_study(
        direction="maximize",
        sampler=OPTUNA_SAMPLERS[method.removesuffix(WILCOXON_SUFFIX)](seed),
        pruner=optuna.pruners.WilcoxonPruner(),
    )
    study.enqueue_trial(get_default_params(problem))
    distributions = {each.name: create_distribution(each) for each in problem.parameters}
    rng = np.random.default_rng(seed)
    best_scores = np.full(TUNING_SCENE_COUNT, -np.inf)
    for _ in range(trial_count):
        trial = study.ask(distributions)
        params = trial.params
        scores = np.full(TUNING_SCENE_COUNT, np.nan)
        for index in rng.permutation(TUNING_SCENE_COUNT).tolist():
            scores[index] = executor.score_scene(params, index)
            if uses_pruner:
                trial.report(scores[index], index)
                if trial.should_prune():
                    break
        is_complete = not np.isnan(scores).any()
        if is_complete:
            study.tell(trial, scores.mean())
        else:
            study.tell(trial, best_scores.mean() + np.nanmean(scores - best_scores))
        is_incumbent = is_complete and scores.mean() > best_scores.mean()
        if is_incumbent:
            best_scores = scores
        yield params if is_incumbent else None


def measure_run(
    problem: Problem, scenes: Sequence[Scene], method: str, seed: int, gp_trial_count: int
) -> dict:
    """Return a run's curve, its size, and the CPU time that it spent outside the evaluations."""
    executor = CountingExecutor(problem, scenes[:TUNING_SCENE_COUNT])
    if method == OPTENH:
        results = run_optenh(problem, executor, seed)
    else:
        trial_count = gp_trial_count if method.startswith("gp") else TRIAL_COUNT
        results = run_optuna(problem, executor, seed, method, trial_count)
    start_time = time.process_time()
    steps = [(executor.evaluation_count, params) for params in results]
    driver_time_s = time.process_time() - start_time - executor.cpu_time_s

    incumbents = [(count, params) for count, params in steps if params is not None]
    test_executor = CountingExecutor(problem, scenes[TUNING_SCENE_COUNT:])
    means = [test_executor.compute_mean(params) for _, params in incumbents]
    return {
        "parameter_count": len(problem.parameters),
        "measure": problem.measure_name,
        "trial_count": len(steps),
        "evaluation_count": steps[-1][0],
        "driver_ms_per_trial": 1000 * driver_time_s / len(steps),
        "tuning_gain": executor.compute_mean(incumbents[-1][1])
        - executor.compute_mean(incumbents[0][1]),
        "curve": Curve([count for count, _ in incumbents], [mean - means[0] for mean in means]),
    }


def read_runs(directory: Path, problem_name: str) -> dict[str, list[dict]]:
    """Return the saved runs of one problem, by method."""
    paths = {method: sorted(directory.glob(f"{problem_name},{method},*")) for method in METHODS}
    return {
        method: [json.loads(path.read_text()) for path in method_paths]
        for method, method_paths in paths.items()
        if method_paths
    }


def compute_mean_gains(runs: Sequence[dict], counts: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.mean([Curve(*run["curve"]).get_gains(counts) for run in runs], axis=0)


def print_table(problem_name: str, runs: dict[str, list[dict]]) -> None:
    """Print each method's held-out gain, as a percentage of the best unpruned sampler's."""
    counts = [FULL_EVALUATION_COUNT // divisor for divisor in (20, 10, 1)]
    gains = {method: compute_mean_gains(each, counts) for method, each in runs.items()}
    target = max((gains[method][-1] for method in OPTUNA_SAMPLERS if method in gains), default=1)
    print(f"\n{problem_name}: 100 % is {target:.4f}")
    print("  method          seeds trials evaluations   1/20   1/10    end  tuning gain  ms/trial")
    for method, method_runs in runs.items():
        trials, evaluations, tuning_gain, driver_ms = (
            np.mean([run[key] for run in method_runs])
            for key in ("trial_count", "evaluation_count", "tuning_gain", "driver_ms_per_trial")
        )
        percentages = "".join(f"{100 * gain / target:7.1f}" for gain in gains[method])
        print(
            f"  {method:15} {len(method_runs):5} {trials:6.0f} {evaluations:11.0f}{percentages}"
            f"{tuning_gain:13.4f}{driver_ms:10.1f}"
        )


def plot_curves(runs_by_problem: dict[str, dict[str, list[dict]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 5.6), layout="constrained")
    *panels, legend_panel = figure.subplots(2, 3).flat
    lines = {}
    for axes, (problem_name, runs) in zip(panels, runs_by_problem.items(), strict=False):
        for method, method_runs in runs.items():
            last_count = max(run["evaluation_count"] for run in method_runs)
            counts = np.geomspace(2 * TUNING_SCENE_COUNT, last_count, 200)
            (lines[method],) = axes.plot(
                counts,
                compute_mean_gains(method_runs, counts),
                color=COLORS[method.removesuffix(WILCOXON_SUFFIX)],
                linestyle="--" if method.endswith(WILCOXON_SUFFIX) else "-",
            )
        run = method_runs[0]
        axes.axvline(FULL_EVALUATION_COUNT / 10, color="0.8", linewidth=1, zorder=0)
        axes.set_title(f"{problem_name} ({run['parameter_count']} parameters)", fontsize=10)
        axes.set(xscale="log", xlabel="Scene evaluations")
        axes.set_ylabel(f"Held-out gain in {MEASURES[run['measure']].label}")
        axes.spines[["top", "right"]].set_visible(False)
    legend_panel.axis("off")
    legend_panel.legend(lines.values(), lines.keys(), loc="center", frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--problems", nargs="+", choices=PROBLEM_FACTORIES)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--gp-trials", type=int, default=150)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    directory = arguments.directory
    directory.mkdir(parents=True, exist_ok=True)
    scenes = load_scenes(directory / "scenes.npz")

    problem_names = arguments.problems or PROBLEM_FACTORIES
    for seed, name, method in product(range(arguments.seeds), problem_names, arguments.methods):
        path = directory / f"{name},{method},{seed}.json"
        if not path.exists():
            run = measure_run(PROBLEM_FACTORIES[name](), scenes, method, seed, arguments.gp_trials)
            path.write_text(json.dumps(run))

    runs_by_problem = {
        name: runs for name in PROBLEM_FACTORIES if (runs := read_runs(directory, name))
    }
    for name, runs in runs_by_problem.items():
        print_table(name, runs)
    plot_curves(runs_by_problem, directory / "search.png")


if __name__ == "__main__":
    main()
