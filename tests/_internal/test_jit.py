"""Compiling kernels in several processes that share a cache."""

import json
import os
import subprocess
import sys

import pytest
from filelock import FileLock

pytestmark = pytest.mark.slow

SCRIPT = """
import json, sys
import numpy as np
from optenh._internal.jit import kernel, run_warm_up_jobs

@kernel
def double(value):
    return np.full(2, 2 * value)

@kernel
def triple(value):
    return 3 * value

print("imported", flush=True)
run_warm_up_jobs([lambda: print(double(1)[0], flush=True), lambda: print(triple(1), flush=True)])
compile_count = sum(len(function.stats.cache_misses) for function in (double, triple))
print(json.dumps([compile_count, "numba.np.linalg" in sys.modules]))
"""


@pytest.fixture
def start_script(tmp_path):
    (tmp_path / "kernels.py").write_text(SCRIPT)
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "kernels.py"]
    return lambda: subprocess.Popen(
        command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True
    )


def read_final_report(process):
    stdout, _ = process.communicate()
    assert process.returncode == 0
    return json.loads(stdout.splitlines()[-1])


def test_concurrent_processes_compile_each_kernel_once(start_script):
    processes = [start_script(), start_script()]

    compile_counts = [read_final_report(process)[0] for process in processes]

    assert sum(compile_counts) == 2
    # A cached kernel runs without the compiler's implementations of NumPy.
    assert read_final_report(start_script()) == [0, False]


def test_warm_up_defers_job_whose_kernel_is_locked(start_script, tmp_path):
    read_final_report(start_script())
    (index_path,) = tmp_path.glob("cache/*/kernels.double-*.nbi")
    index_path.unlink()

    with FileLock(index_path.with_name("__main__.double.lock")):
        process = start_script()
        assert process.stdout.readline() == "imported\n"
        assert process.stdout.readline() == "3\n"

    assert process.stdout.readline() == "2\n"
    assert read_final_report(process)[0] == 1
