"""The decorator for numba kernels, and their compilation by several processes at once.

numba recompiles a cached kernel only when the file that defines it changes. Therefore keep a
kernel, the compiled functions that it calls and the constants that it reads in one file.

numba's own cache lets every process compile a missing kernel. Here one process does, under a file
lock, and the others load its result. benchmarks/first_run.py measures the saving.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from optenh._internal.compile_notice import CompileListener

KERNEL_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "fastmath": True,
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,  # Only for kernels that are passed as function pointers.
}
LOCK_TIMEOUT_S = 60  # The holder may be suspended. After this time, both processes compile.

_can_defer_job = ContextVar("can_defer_job", default=False)

event.register("numba:compile", CompileListener())


class _KernelLockedError(BaseException):
    """Another process is compiling the kernel. Handlers of `Exception` must not catch this."""


class _LockingCache(FunctionCache):
    """A kernel's cache on disk. A miss leaves a lock in `held_locks`, for the caller to release."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self.held_locks = ExitStack()
        self._lock_path = Path(self.cache_path, f"{function.__module__}.{function.__name__}.lock")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # `refresh` imports the compiler's implementations of Python and NumPy, which takes 0.3 s.
        # Compiled code needs only the runtime.
        context = target_context.subtarget(refresh=partial(rtsys.initialize, target_context))
        compiled = super().load_overload(sig, context)
        if compiled is None:
            self._acquire_lock()
            compiled = super().load_overload(sig, context)
        return compiled

    def _acquire_lock(self) -> None:
        from filelock import FileLock, Timeout

        can_defer_job = _can_defer_job.get()
        timeout_s = 0 if can_defer_job else LOCK_TIMEOUT_S
        try:
            self.held_locks.enter_context(FileLock(self._lock_path, timeout=timeout_s))
        except Timeout:
            if can_defer_job:
                raise _KernelLockedError from None
        except OSError, NotImplementedError:  # The file system has no locks.
            pass
        # The compilation is not abandoned for a kernel that this one calls.
        self.held_locks.callback(_can_defer_job.reset, _can_defer_job.set(False))


class _Kernel(CPUDispatcher):
    """A compiled function that holds its cache's lock while it compiles."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function, targetoptions=dict(KERNEL_OPTIONS))
        self._cache = _LockingCache(function)

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock, self._cache.held_locks:
            return super().compile(sig)


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile `function` on first use. Its arguments must be finite, as `fastmath` assumes."""
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        with suppress(RuntimeError):  # No cache directory is writable, as in some containers.
            return cast(Function, _Kernel(function))
    return cast(Function, numba.jit(function, **KERNEL_OPTIONS))


def run_warm_up_jobs(jobs: Iterable[Callable[[], object]]) -> None:
    """Run independent jobs, so that processes with the same jobs compile different kernels.

    A job that needs a kernel that another process is compiling is abandoned, and is repeated from
    its start after the other jobs.
    """
    deferred_jobs = []
    for job in jobs:
        try:
            with _can_defer_job.set(True):
                job()
        except _KernelLockedError:
            deferred_jobs.append(job)
    for job in deferred_jobs:
        job()
