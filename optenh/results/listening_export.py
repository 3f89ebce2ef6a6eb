"""Selecting trials of a finished study, and rendering them as a MUSHRA listening test."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from optenh._internal.progress import progress_bar
from optenh._internal.worker_process import WorkerError, resolve_worker_count
from optenh.audio import Signal
from optenh.errors import InputError, StudyError
from optenh.evaluation.executor import LocalExecutor, SceneExecutor
from optenh.evaluation.tasks import BaselineSystem, RenderTask, ScoreTask
from optenh.listening.stimuli import RATING_SCALES, REFERENCE_SYSTEM, MushraItem, write_mushra_test
from optenh.measures import MeasureConfig, parse_measure_config
from optenh.measures.pooling import compute_pooled_mean
from optenh.results.result import Result
from optenh.scenes.base import SceneSpec
from optenh.scenes.dataset import SceneSplits, sample_scene_splits
from optenh.search.trial import TrialRecord
from optenh.study.provenance import Provenance
from optenh.study.resume import check_scene_model, format_restart_remedy
from optenh.study.summary import System

COMPARISON_TRIAL_COUNT = 3  # In addition to the baseline trial and the best trial.
MAX_CANDIDATE_COUNT = 24
SELECTION_SCENE_COUNT = 4  # The candidates are scored on this many test scenes.
# Scored in addition to the study's measures, so that there are always measures that can disagree.
ADDITIONAL_MEASURES = ("srmr_norm", "stoi")
MIN_SCORE_STD = 1e-12


def write_listening_test(
    result: Result, directory: Path, scene_count: int, scales: tuple[str, ...] = RATING_SCALES
) -> None:
    """Write a MUSHRA test of the defaults, the best trial and trials that measures disagree on.

    Args:
        result: The finished study.
        directory: Where to write the test.
        scene_count: The number of test scenes to rate; consecutive scenes cycle through the
            conditions. One tuning scene is added as the training item.
        scales: The rating scales.
    """
    study = result.study
    # MUSHRA needs references. If the recordings have none, the simulated scenes are used.
    splits = _sample_study_scenes(result).get_splits_for_measure(needs_reference=True)
    scenes = [splits.tune[0], *splits.test[:scene_count]]
    trials = result.get_trial_records()
    selected_trials = {System.DEFAULTS.value: trials[0]}
    if result.best_trial.number != 0:
        selected_trials[System.TUNED.value] = result.best_trial

    measure_configs = {name: parse_measure_config(name) for name in ADDITIONAL_MEASURES}
    measure_configs |= study.measure_configs
    with LocalExecutor(
        replace(study.create_evaluation_config(), measures=measure_configs),
        worker_count=min(resolve_worker_count(None), SELECTION_SCENE_COUNT),
        tuning_scene_count=SELECTION_SCENE_COUNT,
    ) as executor:
        comparison_trials = _select_comparison_trials(
            trials,
            preselected_trials=list(selected_trials.values()),
            scenes=splits.test[:SELECTION_SCENE_COUNT],
            measure_configs=measure_configs,
            executor=executor,
        )
        selected_trials |= {f"trial{trial.number}": trial for trial in comparison_trials}
        signals = _render_stimuli(selected_trials, scenes, executor)

    items = [
        MushraItem(name=f"{scene.split}{scene.scene_index:03d}", condition=scene.condition)
        for scene in scenes
    ]
    write_mushra_test(
        directory,
        list(zip(items, signals, strict=True)),
        study.scenes.sample_rate,
        best_trial=format_trial_label(result.best_trial),
        scales=scales,
    )


def format_trial_label(trial: TrialRecord) -> str:
    """Return a label that is unique within a study, such as "se trial 12"."""
    return f"{trial.enhancer} trial {trial.number}"


def check_scenes_unchanged(result: Result) -> None:
    """Raise InputError unless the scenes of a finished study can be generated again."""
    _sample_study_scenes(result)


def count_available_scenes(result: Result) -> int:
    """Return the maximum number of scenes that a listening test of a finished study can rate."""
    splits = sample_scene_splits(result.study.scenes, result.study.seed)
    return len(splits.get_splits_for_measure(needs_reference=True).test)


def select_discordant_trials(
    scores: np.ndarray, preselected_count: int, selection_count: int
) -> list[int]:
    """Return the indices of the trials that the measures disagree on most, each in another way.

    This is farthest-point sampling of the standardised scores, with each trial's mean removed.

    Args:
        scores: Shape (trials, measures); higher is better.
        preselected_count: The first rows, which are in the test already.
        selection_count: The maximum number of other rows to select.
    """
    z_scores = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), MIN_SCORE_STD)
    residuals = z_scores - z_scores.mean(axis=1, keepdims=True)
    selected_indices = list(range(preselected_count))
    for _ in range(min(selection_count, len(scores) - preselected_count)):
        distances = cdist(residuals, residuals[selected_indices]).min(axis=1)
        distances[selected_indices] = -1
        selected_indices.append(int(distances.argmax()))
    return selected_indices[preselected_count:]


def _sample_study_scenes(result: Result) -> SceneSplits:
    """Return the scenes that a finished study used. Raises InputError if they have changed."""
    check_scene_model(result.folder, result.study, "create a listening test for")
    splits = sample_scene_splits(result.study.scenes, result.study.seed)
    if splits.compute_digests() != Provenance.load(result.folder).audio:
        raise InputError(
            f"the audio of the study in {result.folder} has changed since it ran; restore those "
            f"files, or {format_restart_remedy(result.folder)}"
        )
    return splits


def _select_comparison_trials(
    trials: Sequence[TrialRecord],
    *,
    preselected_trials: list[TrialRecord],
    scenes: Sequence[SceneSpec],
    measure_configs: Mapping[str, MeasureConfig],
    executor: SceneExecutor,
) -> list[TrialRecord]:
    """Score evenly spaced trials with all measures, and return the most discordant ones."""
    other_trials = [trial for trial in trials if trial.means and trial not in preselected_trials]
    stride = max(ceil(len(other_trials) / MAX_CANDIDATE_COUNT), 1)
    candidates = preselected_trials + other_trials[::stride]
    tasks = [
        ScoreTask(system=trial.enhancer, params=trial.params, measure_names=list(measure_configs))
        for trial in candidates
    ]
    candidate_futures = [executor.submit(task, scenes) for task in tasks]

    scored_trials = []
    mean_scores = []
    with progress_bar("selecting trials", len(candidates)) as progress:
        for trial, futures in zip(candidates, candidate_futures, strict=True):
            if not any(future.exception() for future in futures):
                scene_scores = [future.result().values() for future in futures]
                scored_trials.append(trial)
                mean_scores.append(list(map(compute_pooled_mean, zip(*scene_scores, strict=True))))
            progress.advance()

    preselected_count = len(preselected_trials)
    if scored_trials[:preselected_count] != preselected_trials:  # One of them failed.
        return []
    directions = [config.measure.direction for config in measure_configs.values()]
    indices = select_discordant_trials(
        np.array(mean_scores) * directions, preselected_count, COMPARISON_TRIAL_COUNT
    )
    return [scored_trials[index] for index in indices]


def _render_stimuli(
    trials: Mapping[str, TrialRecord], scenes: Sequence[SceneSpec], executor: SceneExecutor
) -> list[dict[str, Signal]]:
    """Return, for each scene, the reference, the unprocessed signal and each trial's output."""
    tasks = {
        REFERENCE_SYSTEM: RenderTask(system=BaselineSystem.REFERENCE),
        System.UNPROCESSED.value: RenderTask(system=BaselineSystem.UNPROCESSED),
    }
    for name, trial in trials.items():
        tasks[name] = RenderTask(system=trial.enhancer, params=trial.params)
    scene_futures = [
        {name: executor.submit(task, [scene])[0] for name, task in tasks.items()}
        for scene in scenes
    ]
    try:
        return [
            {name: future.result() for name, future in futures.items()} for futures in scene_futures
        ]
    except WorkerError as error:
        raise StudyError(f"cannot render the audio of the listening test: {error}") from None
