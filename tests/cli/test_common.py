"""Ctrl-C in a command."""

import subprocess
import sys

import pytest

SCRIPT = """
import signal, threading, time, typer
from concurrent.futures import ThreadPoolExecutor
from optenh.cli import common

common.CLEANUP_TIMEOUT_S = 0.1
signal.signal(signal.SIGINT, signal.{handler})
pool = ThreadPoolExecutor()
try:
    with common.exit_on_interrupt("Stopped.", debug={debug}):
        {body}
except typer.Exit as error:
    raise SystemExit(error.exit_code)
"""
BLOCK_AND_INTERRUPT = "pool.submit(threading.Event().wait); signal.raise_signal(signal.SIGINT)"
HANDLE_INTERRUPT = """try: signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt: pass
        time.sleep(0.3)"""


def run_script(body, *, handler="default_int_handler", debug=False):
    script = SCRIPT.format(body=body, handler=handler, debug=debug)
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize(
    "body", [f"with pool: {BLOCK_AND_INTERRUPT}", BLOCK_AND_INTERRUPT], ids=["shutdown", "exit"]
)
def test_interrupt_ends_process_with_a_blocked_thread(body):
    process = run_script(body)

    assert process.returncode == 130
    assert set(process.stderr.splitlines()) == {"Stopped."}


@pytest.mark.parametrize(
    "options", [{"debug": True}, {"handler": "SIG_IGN"}], ids=["debugger", "background_job"]
)
def test_interrupt_that_is_handled_or_ignored_starts_no_timeout(options):
    process = run_script(HANDLE_INTERRUPT, **options)

    assert (process.returncode, process.stderr) == (0, "")
