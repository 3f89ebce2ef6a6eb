"""Checks that repeating a computation repeats its result, so that all trials are comparable."""

from collections.abc import Mapping, Sequence

import numpy as np

from optenh._internal.worker_process import WorkerError, WorkerInputError
from optenh.audio import Signal
from optenh.enhancers import EnhancerConfig, Params
from optenh.enhancers.config import CommandStageConfig
from optenh.errors import InputError, StudyError
from optenh.evaluation.executor import SceneExecutor
from optenh.evaluation.scene_sets import SceneSet, group_measures_by_scene_set
from optenh.evaluation.tasks import ProbeTask, ReloadTask, ScoreTask
from optenh.measures import Measure
from optenh.scenes.base import SceneSpec
from optenh.search.space import SearchSpace
from optenh.search.trial import TrialRecord, TrialState

RESCORED_SCENE_COUNT = 4
# A score may differ by this fraction of its measure's margin, the smallest loss that matters.
MARGIN_TOLERANCE = 0.01
# Bounds on that tolerance, relative to the largest score, since the margin of a user's measure may
# be a default that doesn't suit its scale. The lower one is about 10 rounding errors of float32.
MIN_RELATIVE_TOLERANCE = 1e-6
MAX_RELATIVE_TOLERANCE = 1e-3
# The largest difference between two outputs, relative to their energy. Rounding in float32 gives
# about -120 dB. A program may dither its 16-bit output, which gives about -65 dB.
FUNCTION_TOLERANCE_DB = -80
COMMAND_TOLERANCE_DB = -50
PROBE_OFFSET = 0.25  # Of a parameter's range.


def find_score_change(
    trials: Sequence[TrialRecord],
    *,
    measures: Mapping[str, Measure],
    scene_sets: Mapping[str, SceneSet],
    executor: SceneExecutor,
) -> str | None:
    """Score recorded trials again on a few scenes, and describe the first score that differs.

    Trial 0 is scored, and the last complete trial too, since the default parameters may disable
    the code that changed.

    Args:
        trials: The recorded trials of one enhancer's search over all conditions; may be empty.
        measures: The objectives and guards, by name.
        scene_sets: Their tuning scenes.
        executor: Runs the scoring tasks.

    Raises:
        StudyError: A task timed out or crashed.
    """
    complete_trials = [trial for trial in trials if trial.state is TrialState.COMPLETE]
    for trial in complete_trials[:1] + complete_trials[1:][-1:]:
        for scene_set, names in group_measures_by_scene_set(scene_sets):
            task = ScoreTask(system=trial.enhancer, params=trial.params, measure_names=names)
            futures = executor.submit(task, scene_set.scenes[:RESCORED_SCENE_COUNT])
            for index, future in enumerate(futures):
                subject = f"on tuning scene {index}, trial {trial.number} of {trial.enhancer}"
                try:
                    scores = future.result()
                except WorkerInputError as error:
                    return f"{subject} now fails: {error}"
                except WorkerError as error:
                    raise StudyError(f"{subject} cannot be scored again: {error}") from None
                for name, score in scores.items():
                    recorded_scores = np.array(trial.scores[name], float)
                    recorded_score = recorded_scores[index]
                    tolerance = compute_score_tolerance(measures[name], recorded_scores)
                    if not abs(score - recorded_score) <= tolerance:
                        return f"{subject} had {name} {recorded_score:.7g} and now has {score:.7g}"
    return None


def compute_score_tolerance(measure: Measure, scores: np.ndarray) -> float:
    """Return the largest difference from `scores`, shape (scenes,), that counts as rounding."""
    scale = float(np.abs(scores).max())
    tolerance = max(MARGIN_TOLERANCE * measure.margin, MIN_RELATIVE_TOLERANCE * scale)
    return min(tolerance, MAX_RELATIVE_TOLERANCE * scale)


def check_enhancer_repeatable(
    enhancer: EnhancerConfig, space: SearchSpace, scene: SceneSpec, executor: SceneExecutor
) -> None:
    """Raise InputError if the output of a user's enhancer depends on earlier calls or on chance.

    The same calls are made twice in one process, with other audio in between. A function's file is
    also executed again, which reveals state that only the first call sets. A class keeps its
    instance. Other failures are left for the search to report.
    """
    if not enhancer.external_stages:
        return

    def probe_enhancer(params: Params, *, uses_other_input: bool = False) -> Signal | None:
        task = ProbeTask(system=enhancer.name, params=params, uses_other_input=uses_other_input)
        (future,) = executor.submit(task, [scene])
        return future.result()

    # The default parameters may disable the code that has the state.
    param_sets = []
    first_outputs = []
    for params in (space.default_params, _offset_params(space)):
        try:
            first_outputs.append(probe_enhancer(params))
        except WorkerError:  # A crash or a timeout is not repeated.
            break
        param_sets.append(params)
    if not param_sets:
        return
    try:
        executor.submit(ReloadTask(), [scene])[0].result()
        probe_enhancer(param_sets[-1], uses_other_input=True)
        second_outputs = [probe_enhancer(params) for params in param_sets]
    except WorkerError:
        return

    has_command = any(isinstance(stage, CommandStageConfig) for stage in enhancer.external_stages)
    tolerance_db = COMMAND_TOLERANCE_DB if has_command else FUNCTION_TOLERANCE_DB
    for first, second in zip(first_outputs, second_outputs, strict=True):
        if difference := _describe_difference(first, second, tolerance_db):
            has_class = any(stage.can_stream for stage in enhancer.external_stages)
            location = "in the method reset" if has_class else "at the start of each call"
            raise InputError(
                f"{enhancer.name} is not repeatable: of two calls with the same audio and "
                f"parameters, {difference}. Reset any state that it keeps between calls, and seed "
                f"any random number generator, {location}"
            )


def _offset_params(space: SearchSpace) -> Params:
    """Return the defaults, with each numeric parameter moved towards the middle of its range."""
    defaults = space.project_params(space.default_params)
    moved_params = {}
    for parameter in space.numeric_parameters:
        fraction = parameter.to_unit_interval(float(defaults[parameter.name]))
        fraction += PROBE_OFFSET if fraction < 0.5 else -PROBE_OFFSET
        moved_params[parameter.name] = parameter.from_unit_interval(fraction)
    return space.create_params(defaults | moved_params)


def _describe_difference(
    first: Signal | None, second: Signal | None, tolerance_db: float
) -> str | None:
    """Return how two results of `ProbeTask` differ, or None if they agree."""
    if first is None or second is None:
        return None if first is second else "only one failed"
    difference_energy = np.sum(np.square(first - second, dtype=float))
    energy = max(np.sum(np.square(signal, dtype=float)) for signal in (first, second))
    if difference_energy <= energy * 10 ** (tolerance_db / 10):
        return None
    difference_db = 10 * np.log10(difference_energy / energy)
    return f"the outputs differ by {difference_db:.0f} dB relative to their level"
