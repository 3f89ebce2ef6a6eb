"""The built-in stages use one BLAS thread, and restore the caller's setting."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from scipy import fft
from threadpoolctl import threadpool_info, threadpool_limits

import optenh
from optenh._internal.blas import limit_blas_threads
from tests.support import FS, render_default_scenes

CALLER_THREAD_COUNT = 2


def get_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def record_thread_counts(monkeypatch, module, function_name):
    """Return a set that receives the thread counts at the first call of a function."""
    thread_counts = set()
    function = getattr(module, function_name)

    def record_and_call(*arguments):
        if not thread_counts:
            thread_counts.update(get_thread_counts())
        return function(*arguments)

    monkeypatch.setattr(module, function_name, record_and_call)
    return thread_counts


@pytest.mark.parametrize("mode", ["offline", "stream"])
def test_builtin_stages_use_one_thread(monkeypatch, mode):
    scene = render_default_scenes()[0]
    thread_counts = record_thread_counts(monkeypatch, fft, "irfft")

    with threadpool_limits(CALLER_THREAD_COUNT):
        if mode == "stream":
            optenh.Stream(FS, "wpe+mvdr", scene.mics).process(scene.mixture[:FS])
        else:
            optenh.enhance(scene.mixture[:FS], FS, "wpe+mvdr", scene.mics)

        assert get_thread_counts() == {CALLER_THREAD_COUNT}
    assert thread_counts == {1}


def test_user_function_keeps_callers_thread_count():
    thread_counts = set()

    def record_threads(signal, fs):
        thread_counts.update(get_thread_counts())
        return signal

    with threadpool_limits(CALLER_THREAD_COUNT):
        optenh.enhance(render_default_scenes()[0].mixture, FS, {"chain": ["se", record_threads]})

    assert thread_counts == {CALLER_THREAD_COUNT}


def test_overlapping_limits_in_two_threads_restore_thread_count():
    entered = Event()
    may_exit = Event()

    @limit_blas_threads()
    def wait_for_exit():
        entered.set()
        may_exit.wait(timeout=10)

    with threadpool_limits(CALLER_THREAD_COUNT), ThreadPoolExecutor(1) as executor:
        with limit_blas_threads():
            future = executor.submit(wait_for_exit)
            entered.wait(timeout=10)
        may_exit.set()
        future.result()

        assert get_thread_counts() == {CALLER_THREAD_COUNT}
