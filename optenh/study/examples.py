"""The example audio in a study's directory: a test scene of each condition, and the worst ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from optenh._internal.filesystem import create_output_directory
from optenh.audio import Signal
from optenh.audio.io import write_audio
from optenh.audio.signals import compute_peak
from optenh.evaluation.executor import SceneExecutor
from optenh.evaluation.tasks import BaselineSystem, RenderTask
from optenh.hearing import msbg
from optenh.measures import Measure
from optenh.scenes.base import SceneSpec
from optenh.search.trial import TrialRecord
from optenh.study.directory import EXAMPLES_DIRECTORY, HEARING_LOSS_PREFIX, get_example_path
from optenh.study.export import PER_CONDITION_SYSTEM
from optenh.study.outcome import StudyOutcome
from optenh.study.summary import StudySummary, System

MAX_EXAMPLE_COUNT = 8
WORST_SCENE_COUNT = 3
PEAK_AMPLITUDE = 0.9

type SceneSignals = dict[int, dict[str, Signal]]  # By scene index, then by system name.
# By system, then by measure name: the score on each test scene, shape (scenes,).
type SystemScores = Mapping[str, Mapping[str, np.ndarray]]


@dataclass(frozen=True, kw_only=True)
class ExampleAudio:
    """The rendered examples.

    Attributes:
        normal_hearing: The output of each system, and the reference if the scenes have one.
        hearing_loss: The outputs after the hearing loss simulation for the first listener. It is
            empty if the study has no audiogram that the simulation supports.
    """

    normal_hearing: SceneSignals
    hearing_loss: SceneSignals


def render_example_audio(
    outcome: StudyOutcome, summary: StudySummary, executor: SceneExecutor
) -> ExampleAudio:
    """Render the first test scene of each condition, and the scenes where the export is worst."""
    test_scenes = outcome.splits.test
    objectives = outcome.study.problem.objectives
    scores = _collect_system_scores(outcome)
    worst_indices = find_worst_scenes(scores, get_exported_system(summary), objectives)
    scene_indices = dict.fromkeys([*find_first_scenes(summary), *worst_indices])
    scene_trials = [
        (test_scenes[index], _select_trials(outcome, summary, test_scenes[index]))
        for index in scene_indices
    ]

    baselines = [BaselineSystem.UNPROCESSED]
    if test_scenes[0].has_reference:
        baselines.append(BaselineSystem.REFERENCE)
    normal_hearing = _render_scenes(scene_trials, baselines, executor, simulate_hearing_loss=False)

    hearing_loss: SceneSignals = {}
    audiograms = outcome.study.listeners.audiograms
    if audiograms and msbg.supports_audiogram(audiograms[0]):
        baselines = [BaselineSystem.UNPROCESSED, BaselineSystem.UNAIDED]
        hearing_loss = _render_scenes(scene_trials, baselines, executor, simulate_hearing_loss=True)
    return ExampleAudio(normal_hearing=normal_hearing, hearing_loss=hearing_loss)


def get_exported_system(summary: StudySummary) -> str:
    """Return the system of `held_out.csv` whose parameters are in `best.yaml`."""
    if summary.per_condition and summary.per_condition.beats_shared:
        return PER_CONDITION_SYSTEM
    return System.TUNED if summary.exported_trial > 0 else System.DEFAULTS


def find_first_scenes(summary: StudySummary) -> list[int]:
    """Return the index of the first test scene of up to `MAX_EXAMPLE_COUNT` conditions."""
    first_indices: dict[str, int] = {}
    for index, scene in enumerate(summary.scenes):
        first_indices.setdefault(scene["condition"], index)
    return list(first_indices.values())[:MAX_EXAMPLE_COUNT]


def find_worst_scenes(
    scores: SystemScores, exported_system: str, objectives: Sequence[Measure]
) -> list[int]:
    """Return the indices of the test scenes with the smallest gain, the worst first.

    A scene's gain is the smaller of the gains over no processing and over the defaults. Several
    objectives are added, each in units of its margin.
    """
    gains_in_margins = sum(
        np.array(list(compute_scene_gains(scores, exported_system, objective).values()))
        / objective.margin
        for objective in objectives
    )
    smallest_gains = np.min(gains_in_margins, axis=0)
    return np.argsort(smallest_gains, kind="stable")[:WORST_SCENE_COUNT].tolist()


def compute_scene_gains(
    scores: SystemScores, exported_system: str, measure: Measure
) -> dict[System, np.ndarray]:
    """Return the export's gain over each baseline other than itself, shape (scenes,)."""
    exported_scores = scores[exported_system][measure.name]
    return {
        baseline: measure.direction * (exported_scores - scores[baseline][measure.name])
        for baseline in (System.UNPROCESSED, System.DEFAULTS)
        if baseline != exported_system
    }


def write_examples(study_directory: Path, examples: ExampleAudio, fs: int) -> None:
    """Replace the example files in `study_directory`. `fs` is the sample rate in Hz."""
    examples_directory = study_directory / EXAMPLES_DIRECTORY
    create_output_directory(examples_directory)
    for stale_path in examples_directory.glob("[0-9][0-9][0-9][0-9]-*.flac"):
        stale_path.unlink()

    for scene_index, signals in examples.normal_hearing.items():
        _write_scene(study_directory, scene_index, equalize_levels(signals), fs)
    # Level differences are an effect of the hearing loss, so these signals keep them.
    for scene_index, signals in examples.hearing_loss.items():
        prefixed = {f"{HEARING_LOSS_PREFIX}{name}": signal for name, signal in signals.items()}
        _write_scene(study_directory, scene_index, _normalize_peak(prefixed), fs)


def equalize_levels(signals: Mapping[str, Signal]) -> dict[str, Signal]:
    """Return the signals within ±1 and at one RMS, because listeners prefer the louder signal."""
    return _normalize_peak({name: each / (np.std(each) or 1) for name, each in signals.items()})


def _normalize_peak(signals: Mapping[str, Signal]) -> dict[str, Signal]:
    """Apply the common gain that brings the highest peak to `PEAK_AMPLITUDE`."""
    gain = PEAK_AMPLITUDE / (max(map(compute_peak, signals.values())) or 1)
    return {name: gain * signal for name, signal in signals.items()}


def _collect_system_scores(outcome: StudyOutcome) -> SystemScores:
    """Return the objectives' scores for each system of the selected enhancer."""
    search = outcome.tuning.selected_search
    held_out = outcome.held_out
    scores: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for name in (objective.name for objective in outcome.study.problem.objectives):
        system_scores = held_out.get_system_scores(search.baseline_trial, [search.best_trial], name)
        for system, scene_scores in system_scores.items():
            scores[system][name] = scene_scores
        if trials := outcome.tuning.per_condition_trials:
            scores[PER_CONDITION_SYSTEM][name] = held_out.get_scores(trials, name)
    return scores


def _select_trials(
    outcome: StudyOutcome, summary: StudySummary, scene: SceneSpec
) -> dict[str, TrialRecord]:
    """Return the trial of each system to render on `scene`."""
    search = outcome.tuning.selected_search
    trials: dict[str, TrialRecord] = {System.DEFAULTS: search.baseline_trial}
    if search.best_trial.number > 0 and not outcome.held_out.find_failure([search.best_trial]):
        trials[System.TUNED] = search.best_trial
    if get_exported_system(summary) == PER_CONDITION_SYSTEM:
        condition_trials = {trial.condition: trial for trial in outcome.tuning.per_condition_trials}
        trials[PER_CONDITION_SYSTEM] = condition_trials[scene.condition]
    return trials


def _render_scenes(
    scene_trials: Sequence[tuple[SceneSpec, Mapping[str, TrialRecord]]],
    baselines: Sequence[BaselineSystem],
    executor: SceneExecutor,
    *,
    simulate_hearing_loss: bool,
) -> SceneSignals:
    create_task = partial(RenderTask, simulate_hearing_loss=simulate_hearing_loss)
    futures = {}
    for scene, trials in scene_trials:
        tasks: dict[str, RenderTask] = {name: create_task(system=name) for name in baselines}
        for name, trial in trials.items():
            tasks[name] = create_task(system=trial.enhancer, params=trial.params)
        futures[scene.scene_index] = {
            name: executor.submit(task, [scene])[0] for name, task in tasks.items()
        }
    return {
        scene_index: {name: future.result() for name, future in scene_futures.items()}
        for scene_index, scene_futures in futures.items()
    }


def _write_scene(
    study_directory: Path, scene_index: int, signals: Mapping[str, Signal], fs: int
) -> None:
    for name, signal in signals.items():
        write_audio(get_example_path(study_directory, scene_index, name), signal, fs)
