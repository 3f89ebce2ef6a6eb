"""The notice that kernels are being compiled."""

import subprocess
import sys

import pytest

from optenh._internal.compile_notice import NOTICE

# Two processes compile the same kernel, each into its own cache.
SCRIPT = """
import os, subprocess, sys
from optenh._internal.compile_notice import announce_compilation
with announce_compilation():
    for name in ("first", "second"):
        env = os.environ | {"NUMBA_CACHE_DIR": name}
        subprocess.run([sys.executable, "kernels.py"], env=env, check=True)
"""
KERNEL_SOURCE = """
from optenh._internal.jit import kernel
def double(value):
    return 2 * value
double.__module__ = "optenh.errors"
kernel(double)(1)
"""


@pytest.mark.slow
def test_notice_is_printed_once_and_only_if_a_kernel_is_compiled(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNEL_SOURCE)

    def run_script():
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    assert run_script().stderr.splitlines() == [NOTICE]
    assert run_script().stderr == ""
