"""Executors, which run tasks on scenes: in worker processes, or in the calling thread."""

import os
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Protocol, Self

from optenh._internal.fork_server import ForkServer
from optenh._internal.spare_processes import IS_FORK_SAFE, SINGLE_THREAD_ENV
from optenh._internal.user_functions import clear_module_cache
from optenh._internal.worker_process import (
    ProcessLauncher,
    WorkerCrashError,
    WorkerError,
    WorkerProcess,
    convert_to_worker_error,
)
from optenh.errors import SetupError
from optenh.evaluation import worker
from optenh.evaluation.config import EvaluationConfig
from optenh.evaluation.error_log import ErrorLog, format_task_error
from optenh.evaluation.evaluator import SceneEvaluator
from optenh.evaluation.tasks import (
    BaselineSystem,
    FeatureTask,
    ProbeTask,
    ReloadTask,
    RenderTask,
    ScoreTask,
    ScreeningTask,
    System,
    Task,
)
from optenh.scenes.base import SceneKey, SceneSpec, Split

PRELOADED_MODULES = ("optenh.evaluation.worker", "optenh.scenes.rir", "optenh.scenes.dataset")
WARM_UP_TIMEOUT_S = 300  # For imports and JIT compilation, in addition to the task's timeout.


class SceneExecutor(Protocol):
    """Runs tasks on scenes. Results do not depend on the implementation.

    Attributes:
        is_concurrent: Whether `submit` is thread-safe and returns before the tasks finish.
    """

    is_concurrent: bool

    def submit[ResultT](
        self, task: Task[ResultT], scenes: Sequence[SceneSpec]
    ) -> list[Future[ResultT]]:
        """Return one future for each scene.

        A future raises `WorkerError` if the task raised an exception, timed out or crashed its
        worker twice. It raises a `SetupError` unchanged.
        """

    def unload_scene(self, scene: SceneSpec) -> None:
        """Allow a scene's memory to be freed once the tasks submitted for it have finished."""

    def close(self) -> None:
        """Cancel the pending tasks and release all resources. Repeated calls have no effect."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()


def get_worker_index(
    scene: SceneSpec, *, tuning_scene_count: int, worker_count: int, round_robin_index: int
) -> int:
    """Return the index of the worker that runs a task on `scene`.

    A scene normally has one worker, so that it is rendered, prepared and stored once. If there are
    at least twice as many workers as tuning scenes, each tuning scene has several replicas, and
    `round_robin_index` selects one.
    """
    replica_count = max(worker_count // tuning_scene_count, 1) if scene.split == Split.TUNE else 1
    replica_index = round_robin_index % replica_count
    return (scene.scene_index + tuning_scene_count * replica_index) % worker_count


class LocalExecutor(SceneExecutor):
    """Runs tasks in worker processes on this machine.

    Args:
        config: The enhancers, measures, listeners and timeout.
        worker_count: The number of processes.
        tuning_scene_count: The number of tuning scenes, for `get_worker_index`.
        error_log_path: The file that receives the tracebacks of failed tasks.
    """

    is_concurrent = True

    def __init__(
        self,
        config: EvaluationConfig,
        *,
        worker_count: int,
        tuning_scene_count: int,
        error_log_path: Path | None = None,
    ) -> None:
        self._tuning_scene_count = tuning_scene_count
        self._round_robin_counter = count()
        self._error_log = ErrorLog(error_log_path)
        self._is_closed = False
        self._fork_server = ForkServer(PRELOADED_MODULES)
        launcher = self._fork_server.fork_worker if IS_FORK_SAFE else None
        self._workers = [_SceneWorker(config, launcher) for _ in range(worker_count)]
        # These start in the background. Replicas start at their first task.
        for scene_worker in self._workers[:tuning_scene_count]:
            scene_worker.process.submit(scene_worker.ensure_configured)

    def submit[ResultT](
        self, task: Task[ResultT], scenes: Sequence[SceneSpec]
    ) -> list[Future[ResultT]]:
        """Queue `task` on the worker of each scene."""
        round_robin_index = 0 if task.is_pinned else next(self._round_robin_counter)
        futures = []
        for scene in scenes:
            worker_index = get_worker_index(
                scene,
                tuning_scene_count=self._tuning_scene_count,
                worker_count=len(self._workers),
                round_robin_index=round_robin_index,
            )
            futures.append(self.submit_to_worker(worker_index, task, scene))
        return futures

    def submit_to_worker[ResultT](
        self, worker_index: int, task: Task[ResultT], scene: SceneSpec
    ) -> Future[ResultT]:
        """Queue `task` for one scene on a specific worker."""
        scene_worker = self._workers[worker_index]
        return scene_worker.process.submit(self._run_task, scene_worker, task, scene)

    def unload_scene(self, scene: SceneSpec) -> None:
        """Queue the removal of `scene` on every worker."""
        for scene_worker in self._workers:
            scene_worker.process.submit(scene_worker.unload_scene, scene)

    def close(self) -> None:
        """Cancel the pending tasks and kill the worker processes."""
        self._is_closed = True
        self._fork_server.close([scene_worker.process for scene_worker in self._workers])

    def _run_task[ResultT](
        self, scene_worker: _SceneWorker, task: Task[ResultT], scene: SceneSpec
    ) -> ResultT:
        try:
            try:
                return scene_worker.run_task(task, scene)
            except WorkerCrashError:  # The cause may be external, such as the out-of-memory killer.
                return scene_worker.run_task(task, scene)
        except WorkerError as error:
            if not self._is_closed:
                self._error_log.append_error(task, scene, error)
            raise


@dataclass
class _WorkerState:
    """What a worker process holds. It is lost when the process exits."""

    is_configured: bool = False
    loaded_scene_keys: set[SceneKey] = field(default_factory=set)
    tuning_scene_keys: set[SceneKey] = field(default_factory=set)  # Also those unloaded since.
    warmed_up_systems: set[System] = field(default_factory=lambda: set(BaselineSystem))
    warmed_up_measures: set[str] = field(default_factory=set)


class _SceneWorker:
    """The parent's proxy for one worker process. Its methods run as jobs of `process`."""

    def __init__(self, config: EvaluationConfig, launcher: ProcessLauncher | None) -> None:
        self.process = WorkerProcess(launcher=launcher, on_exit=self._reset_state)
        self._config = config
        self._state = _WorkerState()

    def run_task[ResultT](self, task: Task[ResultT], scene: SceneSpec) -> ResultT:
        self.ensure_configured()
        self._ensure_scene_loaded(scene)
        self._ensure_warmed_up(task, scene.key)
        timeout_s = self._config.timeout_s
        # The study's timeout is for trials. These tasks import or compile code, and run only once.
        if isinstance(task, FeatureTask | ReloadTask):
            timeout_s += WARM_UP_TIMEOUT_S
        return self.process.call_function(worker.run_task, scene.key, task, timeout=timeout_s)

    def ensure_configured(self) -> None:
        if not self._state.is_configured:
            self.process.call_function(worker.set_config, self._config)
            self._state.is_configured = True

    def unload_scene(self, scene: SceneSpec) -> None:
        state = self._state
        # The examples and the independent check use the test scenes again. They stay loaded as far
        # as they fit in the memory that the tuning scenes needed.
        has_capacity = len(state.loaded_scene_keys) <= len(state.tuning_scene_keys)
        if scene.key in state.loaded_scene_keys and (scene.split == Split.TUNE or not has_capacity):
            state.loaded_scene_keys.remove(scene.key)
            self.process.call_function(worker.unload_scene, scene.key)

    def _ensure_scene_loaded(self, scene: SceneSpec) -> None:
        if scene.key not in self._state.loaded_scene_keys:
            self.process.call_function(worker.load_scene, scene)
            self._state.loaded_scene_keys.add(scene.key)
            if scene.split == Split.TUNE:
                self._state.tuning_scene_keys.add(scene.key)

    def _ensure_warmed_up(self, task: Task, scene_key: SceneKey) -> None:
        system: System = BaselineSystem.UNPROCESSED
        if isinstance(task, ScoreTask | ScreeningTask | RenderTask | ProbeTask):
            system = task.system
        measure_names = task.measure_names if isinstance(task, ScoreTask | ScreeningTask) else ()
        state = self._state
        new_names = [name for name in measure_names if name not in state.warmed_up_measures]
        if system in state.warmed_up_systems and not new_names:
            return
        timeout_s = self._config.timeout_s + WARM_UP_TIMEOUT_S
        self.process.call_function(
            worker.warm_up_code, scene_key, system, new_names, timeout=timeout_s
        )
        state.warmed_up_systems.add(system)
        state.warmed_up_measures.update(measure_names)

    def _reset_state(self) -> None:
        self._state = _WorkerState()


class InProcessExecutor(SceneExecutor):
    """Runs tasks in the calling thread, so that `breakpoint()` works in a user's function.

    No timeout applies, and a crash ends the caller. Tracebacks are also printed to stderr. Until
    `close`, numerical libraries are limited to one thread, as in a worker process, since the order
    of their sums depends on the thread count.

    Args:
        config: The enhancers, measures and listeners.
        error_log_path: The file that receives the tracebacks of failed tasks.
    """

    is_concurrent = False

    def __init__(self, config: EvaluationConfig, *, error_log_path: Path | None = None) -> None:
        self._config = config
        self._error_log = ErrorLog(error_log_path)
        self._evaluators: dict[SceneKey, SceneEvaluator] = {}
        self._last_printed_traceback = ""
        clear_module_cache()  # A worker process would load the user's code and data afresh too.
        self._exit_stack = ExitStack()
        self._exit_stack.enter_context(_limit_to_one_thread())

    def submit[ResultT](
        self, task: Task[ResultT], scenes: Sequence[SceneSpec]
    ) -> list[Future[ResultT]]:
        """Run `task` on each scene, and return finished futures."""
        # A pipe must receive only the result. A terminal is left for the debugger's line editing.
        with redirect_stdout(sys.stdout if sys.stdout.isatty() else sys.stderr):
            return [self._run_task(task, scene) for scene in scenes]

    def unload_scene(self, scene: SceneSpec) -> None:
        """Free a scene's memory."""
        self._evaluators.pop(scene.key, None)

    def close(self) -> None:
        """Free all scenes and restore the thread limits."""
        self._evaluators.clear()
        self._exit_stack.close()

    def _run_task[ResultT](self, task: Task[ResultT], scene: SceneSpec) -> Future[ResultT]:
        future: Future[ResultT] = Future()
        try:
            if scene.key not in self._evaluators:
                self._evaluators[scene.key] = SceneEvaluator(scene, self._config)
            future.set_result(self._evaluators[scene.key].run_task(task))
        except Exception as error:
            if _is_debugger_quit(error):
                raise KeyboardInterrupt from None
            worker_error = convert_to_worker_error(error)
            self._print_error(task, scene, worker_error)
            if isinstance(error, SetupError):
                future.set_exception(error)
            else:
                self._error_log.append_error(task, scene, worker_error)
                future.set_exception(worker_error)
        return future

    def _print_error(self, task: Task, scene: SceneSpec, error: WorkerError) -> None:
        # A bug usually fails on every scene with the same traceback.
        if error.traceback_text != self._last_printed_traceback:
            self._last_printed_traceback = error.traceback_text
            print(format_task_error(task, scene, error), file=sys.stderr)


@contextmanager
def _limit_to_one_thread() -> Iterator[None]:
    """Limit loaded libraries with threadpoolctl, and later ones through the environment."""
    from threadpoolctl import threadpool_limits

    previous_env = {name: os.environ[name] for name in SINGLE_THREAD_ENV if name in os.environ}
    os.environ.update(SINGLE_THREAD_ENV)
    try:
        with threadpool_limits(limits=1):
            yield
    finally:
        for name in SINGLE_THREAD_ENV:
            os.environ.pop(name, None)
        os.environ.update(previous_env)


def _is_debugger_quit(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception that it wraps, comes from pdb's `quit` command."""
    while error is not None:
        frames = traceback.walk_tb(error.__traceback__)
        is_from_pdb = any(frame.f_globals.get("__name__") == "pdb" for frame, _ in frames)
        if isinstance(error, BdbQuit) or (isinstance(error, SystemExit) and is_from_pdb):
            return True
        error = error.__context__
    return False
