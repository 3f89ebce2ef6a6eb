"""A line on stderr when numba compiles optenh's kernels, from whichever process does so first."""

import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from numba.core import event

# Names a file. The process that creates it prints the notice, so that only one does.
MARKER_PATH_ENV = "OPTENH_COMPILE_NOTICE_MARKER"
NOTICE = "Compiling signal processing kernels, which later runs will find in the cache."
CLEAR_LINE = "\r\x1b[K"  # Removes a progress bar, which is then drawn again below.


class CompileListener(event.Listener):
    """Prints the notice. numba sends `numba:compile` only for a function that is not cached."""

    def on_start(self, compile_event: event.Event) -> None:
        """Print the notice if it is requested and no process has printed it."""
        marker_path = os.environ.get(MARKER_PATH_ENV)
        module_name = compile_event.data["dispatcher"].py_func.__module__ or ""
        if marker_path and module_name.startswith("optenh."):
            with suppress(OSError):
                Path(marker_path).touch(exist_ok=False)
                prefix = CLEAR_LINE if sys.stderr.isatty() else ""
                print(prefix + NOTICE, file=sys.stderr, flush=True)

    def on_end(self, compile_event: event.Event) -> None:
        """Do nothing."""


@contextmanager
def announce_compilation(*, quiet: bool = False) -> Iterator[None]:
    """Enable the notice for this process, and for the processes that it starts in the block."""
    if quiet:
        yield
        return
    marker_path = Path(tempfile.gettempdir(), f"optenh-compile-{uuid.uuid4().hex}")
    os.environ[MARKER_PATH_ENV] = str(marker_path)
    try:
        yield
    finally:
        os.environ.pop(MARKER_PATH_ENV, None)
        marker_path.unlink(missing_ok=True)
