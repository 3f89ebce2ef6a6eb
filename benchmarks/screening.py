"""Held-out gain and calls of a slow measure, with screening and without.

    screening.py [STUDY] [--seeds N] [--first-seed N] [--set KEY=VALUE]...

STUDY is studies/noisy-rooms.yaml by default. For another objective, use for example
`--set objective=configs/objectives/listener_quality.yaml`. A seed changes the scenes too. It runs
in one process, and excludes start-up, simulation and the report.
"""

from common import ROOT

# isort: split
import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from optenh.evaluation.executor import InProcessExecutor, SceneExecutor
from optenh.evaluation.tasks import ScoreTask
from optenh.measures.pooling import compute_pooled_mean
from optenh.scenes.base import SceneSpec
from optenh.scenes.dataset import SceneSplits, sample_scene_splits
from optenh.search.optimizer import run_search
from optenh.search.trial import TrialRecord, count_evaluations
from optenh.study.config import StudyConfig, load_study_config
from optenh.study.tuning import create_search_settings, create_trial_evaluator

STUDY_PATH = ROOT / "studies" / "noisy-rooms.yaml"
COLUMNS = ("held-out gain", "tuning gain", "real calls", "evaluations", "CPU seconds")


def generate_trials(
    study: StudyConfig, splits: SceneSplits, executor: SceneExecutor
) -> Iterator[TrialRecord]:
    """Yield the trials of the search for the study's first enhancer."""
    enhancer = next(iter(study.enhancers))
    evaluator = create_trial_evaluator(study, splits, executor, enhancer)
    settings = create_search_settings(study, study.trials)
    return run_search(evaluator, study.get_search_space(enhancer), settings)


def compute_mean_score(
    executor: SceneExecutor, trial: TrialRecord, name: str, scenes: Sequence[SceneSpec]
) -> float:
    """Return the mean of the measure `name` on `scenes`, with the parameters of `trial`."""
    task = ScoreTask(system=trial.enhancer, params=trial.params, measure_names=[name])
    return compute_pooled_mean(future.result()[name] for future in executor.submit(task, scenes))


def measure_seed(study_path: Path, overrides: list[str]) -> np.ndarray:
    """Return `COLUMNS` with screening and then without, shape (2, columns)."""
    studies = [
        load_study_config(study_path, [*overrides, f"screening={value}"])
        for value in ("true", "false")
    ]
    problem = studies[0].problem
    objective = problem.objectives[0]
    splits = sample_scene_splits(studies[0].scenes, studies[0].seed)
    rows = []
    baseline_mean = None
    with InProcessExecutor(studies[0].create_evaluation_config()) as executor:
        for study in studies:
            search = generate_trials(study, splits, executor)
            trials = [next(search)]  # Trial 0 renders the scenes.
            start_time = time.process_time()
            trials += search
            cpu_time_s = time.process_time() - start_time
            best_trial = problem.select_best_trial(trials, trials[0])
            if baseline_mean is None:
                baseline_mean = compute_mean_score(executor, trials[0], objective.name, splits.test)
            mean = compute_mean_score(executor, best_trial, objective.name, splits.test)
            counts = count_evaluations(trials)
            rows.append(
                [
                    objective.direction * (mean - baseline_mean),
                    best_trial.compute_improvement(trials[0], objective),
                    sum(counts["calls"][m.name] for m in problem.measures if not m.is_fast),
                    counts["scenes"],
                    cpu_time_s,
                ]
            )
    return np.array(rows)


def print_rows(label: str, rows: np.ndarray) -> None:
    for state, row in zip(("on", "off"), rows, strict=True):
        print(f"{label:8}{state:4}" + "".join(f"{value:15.4g}" for value in row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("study", nargs="?", type=Path, default=STUDY_PATH)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()

    print(" " * 12 + "".join(f"{column:>15}" for column in COLUMNS))
    results = []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        overrides = ["trials=100", *arguments.set, f"seed={seed}"]
        results.append(measure_seed(arguments.study, overrides))
        print_rows(f"seed {seed}", results[-1])
    means = np.mean(results, axis=0)
    print_rows("mean", means)
    on_calls, off_calls = means[:, COLUMNS.index("real calls")]
    print(f"With screening, {on_calls / off_calls:.0%} of the slow measures' calls.")


if __name__ == "__main__":
    main()
