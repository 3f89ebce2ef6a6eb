"""Scoring all outputs of a plan, with the cache and on all cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count, groupby

from optenh._internal.fingerprint import get_code_fingerprint
from optenh._internal.worker_process import WorkerError, WorkerTimeoutError
from optenh.comparison.outputs import OutputTask, create_error_row, score_output
from optenh.comparison.plan import ComparisonPlan
from optenh.comparison.systems import PresetSystem, System, UnprocessedSystem, runs_external_code
from optenh.errors import StudyError
from optenh.measures import MeasureConfig
from optenh.measures.batch import Row, map_tasks
from optenh.scenes.base import SceneSpec, compute_source_digests
from optenh.study.config import StudyConfig
from optenh.validation.score_cache import (
    CacheKey,
    complete_scores,
    compute_audio_digest,
    compute_json_digest,
)

MIN_OUTPUTS_FOR_PROGRESS_BAR = 10
MAX_TIMEOUT_COUNT = 3  # An enhancer that always hangs would take the timeout for every item.


def score_outputs(plan: ComparisonPlan, workers: int | None, quiet: bool) -> dict[str, list[Row]]:
    """Return, by system name, the result of `score_output` for each item."""
    # Ordered by item, so that systems share a scene, and the first tasks predict the total time.
    all_tasks = [task for column in zip(*plan.tasks.values(), strict=True) for task in column]
    tasks = [task for task in all_tasks if isinstance(task, OutputTask)]

    timeout_numbers = count(1)

    def handle_error(task: OutputTask, error: WorkerError) -> Row:
        if isinstance(error, WorkerTimeoutError) and next(timeout_numbers) >= MAX_TIMEOUT_COUNT:
            name = next(name for name, system in plan.systems.items() if system is task.system)
            raise StudyError(
                f"{MAX_TIMEOUT_COUNT} outputs took longer than {plan.timeout_s:g} s, the last one "
                f"that of {name} for {task.item.name}; fix the enhancer, or raise --timeout"
            )
        return create_error_row(error)

    def compute_rows(indices: Sequence[int], configs: Sequence[MeasureConfig]) -> Iterable[Row]:
        return map_outputs(
            partial(score_output, configs=configs, options=plan.options),
            [tasks[index] for index in indices],
            handle_error,
            plan=plan,
            workers=workers,
        )

    scored_rows = iter(
        complete_scores(
            _create_cache_keys(tasks, plan),
            plan.measure_configs,
            compute_rows,
            align=plan.options.align,
            quiet=quiet or len(tasks) < MIN_OUTPUTS_FOR_PROGRESS_BAR,
        )
    )
    rows = [
        next(scored_rows) if isinstance(task, OutputTask) else create_error_row(task)
        for task in all_tasks
    ]
    return {name: rows[index :: len(plan.systems)] for index, name in enumerate(plan.systems)}


def map_outputs[ResultT](
    function: Callable[[OutputTask], ResultT],
    tasks: Sequence[OutputTask],
    on_error: Callable[[OutputTask, WorkerError], ResultT],
    *,
    plan: ComparisonPlan,
    workers: int | None,
) -> Iterator[ResultT]:
    """Yield `function(task)` for each task, in order. Consecutive tasks share a rendered scene.

    Args:
        function: A picklable function.
        tasks: Its arguments.
        on_error: Returns the substitute result for a task that fails in a worker process.
        plan: Provides the measures and the timeout.
        workers: The maximum number of worker processes, or None for one for each core.
    """

    def get_batch_key(task: OutputTask) -> int:
        # The user's code gets a batch of its own, so that its crash fails no other output.
        shares_scene = task.item.scene and not runs_external_code(task.system)
        return id(task.item.scene) if shares_scene else id(task)

    for results in map_tasks(
        partial(_run_batch, function),
        [list(batch) for _, batch in groupby(tasks, get_batch_key)],
        plan.measure_configs,
        workers,
        lambda batch, error: [on_error(task, error) for task in batch],
        isolate=any(runs_external_code(task.system) for task in tasks),
        timeout_s=plan.timeout_s,
    ):
        yield from results


def _run_batch[ResultT](
    function: Callable[[OutputTask], ResultT], tasks: Sequence[OutputTask]
) -> list[ResultT]:
    spec = tasks[0].item.scene
    scene = spec.render_audio() if spec else None
    return [function(replace(task, rendered_scene=scene)) for task in tasks]


def _create_cache_keys(tasks: Sequence[OutputTask], plan: ComparisonPlan) -> list[CacheKey | None]:
    get_file_digest = cache(compute_audio_digest)
    system_digests = {id(each): _compute_system_digest(each) for each in plan.systems.values()}

    def create_key(task: OutputTask) -> CacheKey | None:
        item = task.item
        if runs_external_code(task.system):
            return None  # It may load libraries and weights that no digest covers.
        digests = [
            get_file_digest(task.path or item.input_path),
            get_file_digest(item.reference_path),
        ]
        if not task.path:
            digests.append(system_digests[id(task.system)])
        if item.scene and plan.item_set.study:
            digests.append(_compute_scene_digest(item.scene, plan.item_set.study))
        return CacheKey(" ".join(digests), plan.options.listener, item.transcript)

    return list(map(create_key, tasks))


def _compute_system_digest(system: System) -> str:
    """Return a digest of all but the input that determines an output that optenh computes."""
    match system:
        case PresetSystem(preset):
            settings = preset.model_dump(exclude={"conditions", "defaults"})
            return compute_json_digest([settings, get_code_fingerprint()])
        case UnprocessedSystem(channel_map):
            return compute_json_digest([channel_map, get_code_fingerprint()])
    return ""


def _compute_scene_digest(scene: SceneSpec, study: StudyConfig) -> str:
    """Return a digest of all that determines a scene's audio and how it is scored."""
    dependencies = [
        compute_source_digests([scene]),
        scene.get_metadata(),
        scene.scene_index,
        study.model_dump(include={"scenes", "seed", "listeners"}),
        get_code_fingerprint(),
    ]
    return compute_json_digest(dependencies)
