"""Limiting the BLAS libraries to one thread.

The enhancers multiply thousands of small matrices. Extra threads gain nothing on those, and their
spin-waits multiply the run time whenever another process uses the cores.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import get_cached_controller


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, and restore the caller's setting on exit. Also a decorator."""
    controller = get_cached_controller()
    libraries = [library for library in controller.lib_controllers if library.user_api == "blas"]
    # The setting is process-wide. If another thread has limited it, only that one may restore it.
    if all(library.num_threads == 1 for library in libraries):
        yield
        return
    with controller.limit(limits=1, user_api="blas"):
        yield
