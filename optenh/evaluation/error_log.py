"""The file that receives the tracebacks of failed tasks."""

import logging
import threading
from contextlib import closing, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from optenh._internal.worker_process import WorkerError
from optenh.evaluation.tasks import Task
from optenh.scenes.base import SceneSpec

MAX_FILE_BYTES = 1_000_000
MAX_ENTRY_CHARACTERS = 20_000


class _SilentFileHandler(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore write errors: an unwritable log must not hide the error being logged."""


class ErrorLog:
    """Appends errors to the file `path`, or discards them if it is None. Thread-safe.

    The file is created at the first error. At `MAX_FILE_BYTES` it is renamed to `<path>.1`, which
    replaces the previous file of that name.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.Lock()

    def append_error(self, task: Task, scene: SceneSpec, error: WorkerError) -> None:
        """Record the time, the scene, the task, and the traceback or else the message."""
        if self._path is None:
            return
        record = logging.makeLogRecord({"msg": format_task_error(task, scene, error)})
        handler = _SilentFileHandler(
            self._path,
            maxBytes=MAX_FILE_BYTES,
            backupCount=1,
            encoding="utf-8",
            errors="backslashreplace",
            delay=True,
        )
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        with self._lock, suppress(OSError), closing(handler):
            handler.emit(record)


def format_task_error(task: Task, scene: SceneSpec, error: WorkerError) -> str:
    """Return a line that identifies the scene and the task, followed by the traceback."""
    details = error.traceback_text or f"{error}\n"
    if len(details) > MAX_ENTRY_CHARACTERS:
        half_length = MAX_ENTRY_CHARACTERS // 2
        details = f"{details[:half_length]}\n[truncated]\n{details[-half_length:]}"
    return f"{scene.split} scene {scene.scene_index}: {task}\n{details}"
