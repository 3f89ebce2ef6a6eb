"""The baseline for whole studies: the script that a competent user writes without optenh.

    plain_optuna_script.py STUDY OUTPUT_DIRECTORY [KEY=VALUE]...

It uses Optuna's TPE, MLflow, pesq, pystoi and the plain numpy enhancer and SRMR, with one process
per core. Only the scenes come from optenh, so that they are identical.
It prints JSON: the CPU time of the search, and the best trial's held-out gain.
"""

from common import FS, load_reference_implementation

# isort: split
import json
import multiprocessing
import os
import sys
from multiprocessing.pool import Pool
from pathlib import Path

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow
import numpy as np
import optuna
import pesq
import psutil
import pystoi

from optenh.scenes.dataset import sample_scene_splits
from optenh.study.config import load_study_config

STUDY = load_study_config(sys.argv[1], sys.argv[3:])
OUTPUT_DIRECTORY = Path(sys.argv[2]).resolve()
PLAIN_ENHANCER = load_reference_implementation("enhance")
PLAIN_SRMR = load_reference_implementation("srmr")
MEASURES = {
    "pesq": lambda reference, signal: pesq.pesq(FS, reference, signal, "wb"),
    "stoi": lambda reference, signal: pystoi.stoi(reference, signal, FS),
    "srmr_norm": lambda reference, signal: PLAIN_SRMR.srmr(signal, FS, norm=True, max_cf=40),
}
# The plain enhancer's default, and the range to search.
SEARCHED_PARAMETERS = {
    "diffuse_weight": (0.5, {"low": 0, "high": 1}),
    "loading": (0.01, {"low": 1e-4, "high": 1, "log": True}),
    "vad_threshold_db": (3.0, {"low": 1, "high": 10}),
    "noise_weight": (1.0, {"low": 0.5, "high": 4, "log": True}),
    "reverb_weight": (0.5, {"low": 0.1, "high": 4, "log": True}),
    "tcs_fine": (0.9, {"low": 0.4, "high": 0.98}),
    "xi_min_db": (-25.0, {"low": -40, "high": -10}),
    "gain_floor_db": (-15.0, {"low": -30, "high": -5}),
}
SPLITS = sample_scene_splits(STUDY.scenes, STUDY.seed)
SCENES = {
    "tune": [spec.render_audio() for spec in SPLITS.tune],
    "test": [spec.render_audio() for spec in SPLITS.test],
}


def score_scene(split: str, index: int, params: dict, measure_names: list[str]) -> list[float]:
    scene = SCENES[split][index]
    output = PLAIN_ENHANCER.mvdr_se(scene.mixture.astype(float), FS, scene.mics, **params)
    return [MEASURES[name](scene.reference.astype(float), output) for name in measure_names]


def compute_means(pool: Pool, split: str, params: dict, names: list[str]) -> dict[str, float]:
    tasks = [(split, index, params, names) for index in range(len(SCENES[split]))]
    scores = pool.starmap(score_scene, tasks, chunksize=1)
    return dict(zip(names, np.mean(scores, axis=0), strict=True))


def get_cpu_seconds() -> float:
    main_process = psutil.Process()
    cpu_times = [process.cpu_times() for process in (main_process, *main_process.children())]
    return sum(times.user + times.system for times in cpu_times)


def run_search(pool: Pool, study: optuna.Study) -> optuna.trial.FrozenTrial:
    """Return the best trial that satisfies the guards."""
    measure_names = [measure.name for measure in STUDY.problem.measures]
    objective, *guards = measure_names
    study.enqueue_trial({name: default for name, (default, _) in SEARCHED_PARAMETERS.items()})
    baseline_means = {}
    for _ in range(STUDY.trials):
        trial = study.ask()
        params = {
            name: trial.suggest_float(name, **search_range)
            for name, (_, search_range) in SEARCHED_PARAMETERS.items()
        }
        means = compute_means(pool, "tune", params, measure_names)
        if trial.number == 0:
            baseline_means = means
        for guard in guards:
            trial.set_constraint(guard, baseline_means[guard] - means[guard])
        study.tell(trial, means[objective])
        with mlflow.start_run():
            mlflow.log_params(params)
            mlflow.log_metrics(means)
    return study.best_trial


def main() -> None:
    pool = multiprocessing.get_context("fork").Pool()
    mlflow.set_tracking_uri(f"sqlite:///{OUTPUT_DIRECTORY}/mlflow.db")
    mlflow.set_experiment("script")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=STUDY.seed, multivariate=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)

    start_s = get_cpu_seconds()
    best_trial = run_search(pool, study)
    search_s = get_cpu_seconds() - start_s

    objective = STUDY.problem.objectives[0].name
    default_mean, best_mean = (
        compute_means(pool, "test", trial.params, list(MEASURES))[objective]
        for trial in (study.trials[0], best_trial)
    )
    pool.close()
    pool.join()
    print(json.dumps({"search_s": search_s, "gain": best_mean - default_mean}))


if __name__ == "__main__":
    main()
