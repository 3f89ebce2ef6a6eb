"""The code that runs in a Dask worker, and the messages that it exchanges with the driver.

The driver keeps one connection open to each worker, on Dask's own port and with Dask's security
settings. A message on it costs the driver a fraction of a Dask task or of an actor call. Each
message is one pickled object, so that Dask does not traverse it:

    driver to worker    a `TaskRequest` or an `UnloadRequest`
    worker to driver    None once it is ready, and then each `TaskResponse`, in any order

The tasks run in a `LocalExecutor`, so that a trial that crashes or hangs cannot kill the Dask
worker. The executor is closed when the connection ends, as it also does if the driver dies.
"""

import asyncio
import multiprocessing
import pickle
import tempfile
from concurrent.futures import Future
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from optenh._internal.fingerprint import get_code_fingerprint
from optenh.evaluation.executor import LocalExecutor
from optenh.evaluation.tasks import Task
from optenh.scenes.base import SceneKey, SceneSpec

if TYPE_CHECKING:
    from distributed.comm import Comm

HANDLER_NAME = "optenh_serve_study"


class TaskRequest(NamedTuple):
    """A task for several scenes.

    Attributes:
        request_id: Identifies the request in its response.
        task: What to run on each scene.
        scene_keys: The scenes.
        process_indices: For each scene, the index of the worker's process that runs the task.
        new_scenes: Those of the scenes that no earlier request has contained.
    """

    request_id: int
    task: Task
    scene_keys: list[SceneKey]
    process_indices: list[int]
    new_scenes: list[SceneSpec]


class UnloadRequest(NamedTuple):
    """Frees the rendered audio of a scene. Later requests may still refer to the scene."""

    scene_key: SceneKey


class TaskResponse(NamedTuple):
    """The result or the exception for each scene of a `TaskRequest`."""

    request_id: int
    results: list[object]


def get_installation_id() -> str:
    """Return optenh's version and a digest of its source, which distinguishes two checkouts."""
    return f"optenh {version('optenh')} ({get_code_fingerprint()[:8]})"


# Dask evaluates the annotations of the next two functions, so they cannot name its classes.
def register_handler(dask_worker: Any) -> None:
    """Make a worker accept the operation `HANDLER_NAME`. `Client.run` supplies the argument."""
    multiprocessing.current_process().daemon = False  # A daemon cannot start processes.
    dask_worker.handlers[HANDLER_NAME] = _serve_study


async def _serve_study(comm: Any, pickled_bundle: bytes, process_count: int) -> None:
    """Serve one driver until it disconnects. Dask sends it any exception that this raises."""
    bundle = pickle.loads(pickled_bundle)
    with tempfile.TemporaryDirectory(prefix="optenh-", ignore_cleanup_errors=True) as directory:
        config = await asyncio.to_thread(bundle.extract_files, Path(directory))
        with LocalExecutor(
            config, worker_count=process_count, tuning_scene_count=process_count
        ) as executor:
            await comm.write(pickle.dumps(None))
            with suppress(OSError):  # The driver has disconnected.
                await _serve_requests(comm, executor)


async def _serve_requests(comm: Comm, executor: LocalExecutor) -> None:
    scenes: dict[SceneKey, SceneSpec] = {}
    async with asyncio.TaskGroup() as responses:
        while True:
            request = pickle.loads(await comm.read())
            if isinstance(request, UnloadRequest):
                executor.unload_scene(scenes[request.scene_key])
                continue
            scenes |= {scene.key: scene for scene in request.new_scenes}
            futures = [
                executor.submit_to_worker(index, request.task, scenes[key])
                for index, key in zip(request.process_indices, request.scene_keys, strict=True)
            ]
            responses.create_task(_send_response(comm, request.request_id, futures))


async def _send_response(comm: Comm, request_id: int, futures: list[Future]) -> None:
    results = await asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)
    await comm.write(pickle.dumps(TaskResponse(request_id, results)))
