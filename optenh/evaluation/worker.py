"""The functions that `LocalExecutor` calls in a worker process, and that process's state."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from optenh._internal.jit import run_warm_up_jobs
from optenh.enhancers import build_enhancer
from optenh.errors import InputError
from optenh.evaluation.config import EvaluationConfig
from optenh.evaluation.evaluator import SceneEvaluator
from optenh.evaluation.tasks import BaselineSystem, ScoreTask, System, Task
from optenh.scenes.base import SceneKey, SceneSpec

_config: EvaluationConfig
_evaluators: dict[SceneKey, SceneEvaluator] = {}


def set_config(config: EvaluationConfig) -> None:
    """Set the configuration for all later calls."""
    global _config
    _config = config


def load_scene(scene: SceneSpec) -> None:
    """Render a scene and keep it in memory."""
    _evaluators[scene.key] = SceneEvaluator(scene, _config)


def unload_scene(scene_key: SceneKey) -> None:
    """Free a scene's memory."""
    _evaluators.pop(scene_key, None)


def run_task[ResultT](scene_key: SceneKey, task: Task[ResultT]) -> ResultT:
    """Return the result of `task` on a loaded scene."""
    return _evaluators[scene_key].run_task(task)


def warm_up_code(scene_key: SceneKey, system: System, measure_names: Sequence[str]) -> None:
    """Import and compile the code of a system and of measures, outside a task's timeout.

    External stages are imported but not called. An `InputError` is left for the task to report.
    """
    stage_names = []
    if system in _config.enhancers:
        enhancer_config = _config.enhancers[system].config
        enhancer_config.load_functions()
        stage_names = [stage.name for stage in enhancer_config.builtin_stages]
    # With a job for each stage, the workers compile different stages at the same time.
    jobs = [partial(_compile_stages, scene_key, [name]) for name in stage_names]
    jobs.append(partial(_compile_measures, scene_key, measure_names))
    if len(stage_names) > 1:
        jobs.append(partial(_compile_stages, scene_key, stage_names))
    run_warm_up_jobs(jobs)


def _compile_measures(scene_key: SceneKey, measure_names: Sequence[str]) -> None:
    """Score the unprocessed signal of a scene."""
    with suppress(InputError):
        task = ScoreTask(system=BaselineSystem.UNPROCESSED, measure_names=measure_names)
        run_task(scene_key, task)


def _compile_stages(scene_key: SceneKey, stage_names: Sequence[str]) -> None:
    """Run built-in stages on the first second of a scene."""
    scene = _evaluators[scene_key].scene
    mode = replace(_config.mode, listener=_config.listeners.create_listeners()[0])
    enhancer = build_enhancer("+".join(stage_names), mode)
    with suppress(InputError):
        processor = enhancer.prepare(scene.mixture[: scene.fs], scene.fs, scene.mics)
        processor(enhancer.resolve_params({}))
