"""The driver's side of a study on a Dask cluster. `dask_worker` describes the messages.

A scene is sent once to each worker that scores it. If a worker leaves or dies, its scenes are
reassigned and its unfinished tasks are resubmitted.
"""

import asyncio
import logging
import pickle
import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from optenh._internal.worker_process import WorkerError
from optenh.errors import SetupError, StudyError, require_extra
from optenh.evaluation import dask_worker
from optenh.evaluation.config import EvaluationConfig
from optenh.evaluation.dask_worker import TaskRequest, TaskResponse, UnloadRequest
from optenh.evaluation.deployment import DeploymentBundle
from optenh.evaluation.error_log import ErrorLog
from optenh.evaluation.executor import SceneExecutor, get_worker_index
from optenh.evaluation.tasks import Task
from optenh.scenes.base import SceneKey, SceneSpec

if TYPE_CHECKING:
    import distributed

CONNECT_TIMEOUT_S = 15
CLOSE_TIMEOUT_S = 1
WORKER_POLL_INTERVAL_S = 1.0
MAX_ATTEMPTS = 20

logger = logging.getLogger(__name__)


class _PendingScene(NamedTuple):
    """A scene, and the future that awaits a task's result on it."""

    scene: SceneSpec
    future: Future


class _PendingTask(NamedTuple):
    """A task, the scenes that await it, and how often workers have lost it."""

    task: Task
    scenes: list[_PendingScene]
    loss_count: int = 0


class _WorkerConnection:
    """The connection to one Dask worker. Its methods must not be called concurrently.

    Attributes:
        process_count: The number of the worker's scoring processes, one for each Dask thread.
        pending_tasks: The requests that have no response yet, by ID.
        completion: Fails if the connection is lost. Cancelling it closes the connection.
    """

    def __init__(
        self,
        client: distributed.Client,
        address: str,
        *,
        process_count: int,
        pickled_bundle: bytes,
        error_log: ErrorLog,
    ) -> None:
        self.process_count = process_count
        self.pending_tasks: dict[int, _PendingTask] = {}
        self._error_log = error_log
        self._request_ids = count()
        self._sent_scene_keys: set[SceneKey] = set()
        self._loop = client.loop.asyncio_loop
        self._outgoing_messages: asyncio.Queue[bytes] = asyncio.Queue()
        self.completion = asyncio.run_coroutine_threadsafe(
            self._exchange_messages(client, address, pickled_bundle), self._loop
        )

    def send_task(self, pending_task: _PendingTask, process_indices: list[int]) -> None:
        """Request a task, whose scenes run in the worker's processes `process_indices`."""
        scenes = [pending.scene for pending in pending_task.scenes]
        request = TaskRequest(
            request_id=next(self._request_ids),
            task=pending_task.task,
            scene_keys=[scene.key for scene in scenes],
            process_indices=process_indices,
            new_scenes=[scene for scene in scenes if scene.key not in self._sent_scene_keys],
        )
        self._sent_scene_keys.update(request.scene_keys)
        self.pending_tasks[request.request_id] = pending_task
        self._send_message(request)

    def unload_scene(self, scene_key: SceneKey) -> None:
        if scene_key in self._sent_scene_keys:
            self._send_message(UnloadRequest(scene_key))

    def _send_message(self, message: TaskRequest | UnloadRequest) -> None:
        self._loop.call_soon_threadsafe(self._outgoing_messages.put_nowait, pickle.dumps(message))

    async def _exchange_messages(
        self, client: distributed.Client, address: str, pickled_bundle: bytes
    ) -> None:
        from distributed.comm import connect

        comm = await connect(address, timeout=CONNECT_TIMEOUT_S, **client.connection_args)
        try:
            arguments = {"pickled_bundle": pickled_bundle, "process_count": self.process_count}
            await comm.write({"op": dask_worker.HANDLER_NAME, **arguments})
            await _read_message(comm)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read_responses(comm))
                while True:
                    await comm.write(await self._outgoing_messages.get())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            comm.abort()

    async def _read_responses(self, comm: distributed.comm.Comm) -> None:
        while True:
            response: TaskResponse = await _read_message(comm)
            if pending_task := self.pending_tasks.pop(response.request_id, None):
                for pending, result in zip(pending_task.scenes, response.results, strict=True):
                    if isinstance(result, WorkerError):
                        self._error_log.append_error(pending_task.task, pending.scene, result)
                    _resolve_future(pending.future, result)


class DaskExecutor(SceneExecutor):
    """Runs tasks on the workers of a Dask cluster, which may join and leave at any time.

    Args:
        config: The enhancers, measures, listeners and timeout.
        scheduler_address: The scheduler's address, such as `tcp://host:8786`.
        tuning_scene_count: The number of tuning scenes, for `get_worker_index`.
        error_log_path: The file on the driver that receives the tracebacks of failed tasks.

    Raises:
        SetupError: If the scheduler is unreachable, or a worker has a different optenh.
    """

    is_concurrent = True

    def __init__(
        self,
        config: EvaluationConfig,
        *,
        scheduler_address: str,
        tuning_scene_count: int,
        error_log_path: Path | None = None,
    ) -> None:
        require_extra("dask", "--scheduler", "distributed")
        self._pickled_bundle = pickle.dumps(DeploymentBundle.from_config(config))
        self._tuning_scene_count = tuning_scene_count
        self._round_robin_counter = count()
        self._error_log = ErrorLog(error_log_path)
        self._closed_event = threading.Event()
        self._lock = threading.RLock()  # Guards the next three attributes.
        self._connections: dict[str, _WorkerConnection] = {}
        self._unassigned_tasks: list[_PendingTask] = []  # While the cluster has no workers.
        self._fatal_error: Exception | None = None
        self._client = _connect_to_scheduler(scheduler_address)
        try:
            worker_count = self._refresh_connections()
        except BaseException:
            self.close()
            raise
        if worker_count == 0:
            logger.warning(
                f"The scheduler at {scheduler_address} has no workers yet. Waiting for one."
            )
        threading.Thread(target=self._monitor_workers, daemon=True).start()

    def submit[ResultT](
        self, task: Task[ResultT], scenes: Sequence[SceneSpec]
    ) -> list[Future[ResultT]]:
        """Send `task` to the worker of each scene, as soon as the cluster has a worker."""
        pending_scenes = [_PendingScene(scene, Future()) for scene in scenes]
        with self._lock:
            self._dispatch_task(_PendingTask(task, pending_scenes))
        return [pending.future for pending in pending_scenes]

    def unload_scene(self, scene: SceneSpec) -> None:
        """Queue the removal of `scene` on the workers that have it."""
        with self._lock:
            for connection in self._connections.values():
                connection.unload_scene(scene.key)

    def close(self) -> None:
        """Disconnect. The workers then stop their scoring processes."""
        if self._closed_event.is_set():
            return
        self._closed_event.set()
        self._abort_tasks(StudyError("the study has stopped"))
        with suppress(Exception):
            self._client.close(timeout=CLOSE_TIMEOUT_S)

    def _dispatch_task(self, pending_task: _PendingTask) -> None:
        """Send one request to each worker that has scenes of the task. It requires `_lock`."""
        if self._fatal_error is not None:
            for pending in pending_task.scenes:
                _resolve_future(pending.future, self._fatal_error)
            return
        if not self._connections:
            self._unassigned_tasks.append(pending_task)
            return
        worker_slots = [
            (connection, process_index)
            for connection in self._connections.values()
            for process_index in range(connection.process_count)
        ]
        round_robin_index = 0 if pending_task.task.is_pinned else next(self._round_robin_counter)
        scenes: dict[_WorkerConnection, list[_PendingScene]] = defaultdict(list)
        process_indices: dict[_WorkerConnection, list[int]] = defaultdict(list)
        for pending in pending_task.scenes:
            slot_index = get_worker_index(
                pending.scene,
                tuning_scene_count=self._tuning_scene_count,
                worker_count=len(worker_slots),
                round_robin_index=round_robin_index,
            )
            connection, process_index = worker_slots[slot_index]
            scenes[connection].append(pending)
            process_indices[connection].append(process_index)
        for connection, indices in process_indices.items():
            connection.send_task(pending_task._replace(scenes=scenes[connection]), indices)

    def _dispatch_unassigned_tasks(self) -> None:
        pending_tasks, self._unassigned_tasks = self._unassigned_tasks, []
        for pending_task in pending_tasks:
            self._dispatch_task(pending_task)

    def _abort_tasks(self, error: Exception) -> None:
        """Fail all current and future tasks with `error`, unless they have been aborted before."""
        with self._lock:
            if self._fatal_error is None:
                self._fatal_error = error
            self._dispatch_unassigned_tasks()
            for connection in list(self._connections.values()):
                connection.completion.cancel()

    def _monitor_workers(self) -> None:
        try:
            while not self._closed_event.wait(WORKER_POLL_INTERVAL_S):
                self._refresh_connections()
        except SetupError as error:
            self._abort_tasks(error)
        except BaseException:  # Dask's cancellation is not an `Exception`.
            self._abort_tasks(
                StudyError(
                    "lost the connection to the Dask scheduler; repeat the command to resume"
                )
            )

    def _refresh_connections(self) -> int:
        """Disconnect the workers that have left, connect to new ones, and return their count."""
        thread_counts = self._client.nthreads()
        with self._lock:
            for address, connection in list(self._connections.items()):
                if address not in thread_counts:
                    connection.completion.cancel()
            new_addresses = [each for each in thread_counts if each not in self._connections]
        if new_addresses:
            self._add_connections({address: thread_counts[address] for address in new_addresses})
        return len(thread_counts)

    def _add_connections(self, thread_counts: dict[str, int]) -> None:
        options = {"workers": list(thread_counts), "on_error": "return"}
        installation_ids = self._client.run(dask_worker.get_installation_id, **options)
        addresses = [  # A worker that gives an OSError has just died.
            address for address, each in installation_ids.items() if not isinstance(each, OSError)
        ]
        for address in addresses:
            _check_installation(address, installation_ids[address])
        self._client.run(dask_worker.register_handler, **options)
        with self._lock:
            for address in addresses:
                if self._fatal_error is None:
                    self._add_connection(address, thread_counts[address])
            self._dispatch_unassigned_tasks()

    def _add_connection(self, address: str, thread_count: int) -> None:
        connection = _WorkerConnection(
            self._client,
            address,
            process_count=thread_count,
            pickled_bundle=self._pickled_bundle,
            error_log=self._error_log,
        )
        self._connections[address] = connection
        connection.completion.add_done_callback(lambda _: self._remove_connection(address))

    def _remove_connection(self, address: str) -> None:
        """Resubmit the tasks of an ended connection. The next refresh reconnects a live worker."""
        with self._lock:
            connection = self._connections.pop(address)
            completion = connection.completion
            cause = "the worker left" if completion.cancelled() else completion.exception()
            for task, scenes, loss_count in connection.pending_tasks.copy().values():
                if loss_count + 1 == MAX_ATTEMPTS:
                    self._abort_tasks(
                        StudyError(
                            f"the Dask cluster lost a task {MAX_ATTEMPTS} times in a row, last on "
                            f"{address}: {cause}"
                        )
                    )
                self._dispatch_task(_PendingTask(task, scenes, loss_count + 1))


def _connect_to_scheduler(address: str) -> distributed.Client:
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot connect to a Dask scheduler at {address}: {error}") from None


async def _read_message(comm: distributed.comm.Comm) -> Any:
    """Return the handler's next message. If it fails, Dask sends a dict; if absent, None."""
    message = await comm.read()
    if not isinstance(message, bytes):
        raise ConnectionError(message["exception_text"] if message else "the worker has restarted")
    return pickle.loads(message)


def _check_installation(address: str, installation_id: str | Exception) -> None:
    """Raise SetupError unless the worker at `address` has the same optenh as the driver."""
    expected_id = dask_worker.get_installation_id()
    if installation_id != expected_id:
        actual_id = installation_id if isinstance(installation_id, str) else "no optenh"
        raise SetupError(
            f"the worker {address} has {actual_id} and this machine has {expected_id}; "
            "install the same version on both"
        )


def _resolve_future(future: Future, result: object) -> None:
    with suppress(InvalidStateError):  # It was cancelled, or resolved by an earlier attempt.
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
