"""Studies that are killed, interrupted, out of disk space or damaged."""

import ctypes
import os
import random
import resource
import shlex
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

import optenh
from optenh.config.yaml_io import dump_yaml
from optenh.study.journal import read_journal
from tests.support import (
    COMMAND,
    SMALL_STUDY,
    assert_input_error,
    run_cli,
    run_cli_process,
    search_mlflow_runs,
)

pytestmark = pytest.mark.slow

TOTAL_TRIAL_COUNT = len(SMALL_STUDY["enhancer"]) * SMALL_STUDY["trials"]
PR_CAPBSET_DROP = 24
CAP_DAC_OVERRIDE = 1


@pytest.fixture
def study_path(tmp_path):
    """A study file. Its directory is also the output directory."""
    path = tmp_path / "study.yaml"
    path.write_text(dump_yaml(SMALL_STUDY))
    return path


@pytest.fixture
def study_directory(tmp_path):
    return tmp_path / SMALL_STUDY["name"]


@pytest.fixture
def start_driver(study_path):
    """A function that starts `optenh run` with extra options. No process outlives the test."""
    drivers = []

    def start_process(*options):
        driver = psutil.Popen(
            [*COMMAND, "run", study_path, "--out", study_path.parent, *options],
            stderr=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            text=True,
            preexec_fn=restore_sigint_handler,
        )
        drivers.append(driver)
        return driver

    yield start_process
    for driver in drivers:
        if driver.poll() is None:
            driver.kill()
            driver.communicate()


def restore_sigint_handler():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_until(predicate, driver):
    """Wait for `predicate`, and fail if the driver exits first."""
    while not predicate():
        assert driver.poll() is None, driver.stderr.read()
        time.sleep(0.005)


def wait_for_trials(driver, study_directory, trial_count):
    path = study_directory / "ledger.jsonl"
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= trial_count, driver)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_processes_exit(processes):
    deadline = time.monotonic() + 10
    for process in processes:
        while not has_exited(process):
            assert time.monotonic() < deadline, process.cmdline()
            time.sleep(0.05)


def assert_same_results(study_directory, expected_directory):
    for name in ("ledger.jsonl", "trials.csv", "result.json"):
        assert (study_directory / name).read_text() == (expected_directory / name).read_text()


def find_worker_processes(driver):
    """Return the live workers. They are the driver's grandchildren, through the fork server."""
    workers = []
    for child in driver.children():
        with suppress(psutil.NoSuchProcess):
            workers += [worker for worker in child.children() if not has_exited(worker)]
    return workers


def test_resume_after_driver_kills_with_other_worker_counts_reproduces_results(
    study_path, study_directory, start_driver, completed_study
):
    output_directory = study_path.parent
    for trial_count, worker_count in ((4, 1), (20, 3), (TOTAL_TRIAL_COUNT, 2)):
        driver = start_driver("--workers", str(worker_count))
        wait_for_trials(driver, study_directory, trial_count)
        if trial_count == TOTAL_TRIAL_COUNT:  # Kill it while MLflow is still recording.
            wait_until((output_directory / "mlflow.db").exists, driver)
            time.sleep(0.2)
        children = driver.children(recursive=True)
        driver.kill()
        driver.communicate()
        assert len(children) > worker_count
        assert_processes_exit(children)
        with (study_directory / "ledger.jsonl").open("a") as journal:
            journal.write('{"enhancer": "se", "tri')

    process = run_cli_process("run", study_path, "--out", output_directory, "--workers", "1")

    assert process.returncode == 0, process.stderr
    assert_same_results(study_directory, completed_study.folder)
    runs = search_mlflow_runs(output_directory, "small")
    trial_run_names = [f"{name}/{number}" for name in ("se", "mvdr+se") for number in range(24)]
    assert sorted(run.info.run_name for run in runs) == sorted([*trial_run_names, "summary"])
    assert {run.info.status for run in runs} == {"FINISHED"}


def test_second_driver_is_rejected(study_path, study_directory, start_driver):
    driver = start_driver("--set", "trials=5000", "--set", "tracking=none", "--workers", "1")
    wait_for_trials(driver, study_directory, 1)

    process = run_cli_process("run", study_path, "--out", study_path.parent)

    assert_input_error(process, "another optenh")


def test_sigint_exits_promptly_and_explains_how_to_resume(study_directory, start_driver):
    driver = start_driver("--set", "trials=5000")
    wait_for_trials(driver, study_directory, 2)
    children = driver.children(recursive=True)

    driver.send_signal(signal.SIGINT)
    signal_time = time.monotonic()
    _, stderr = driver.communicate(timeout=20)

    assert time.monotonic() - signal_time < 2
    assert driver.returncode == 130
    assert "repeat the command to resume" in stderr
    assert "Traceback" not in stderr
    assert_processes_exit(children)

    trial_count = len(read_journal(study_directory / "ledger.jsonl"))
    program, *arguments = shlex.split(stderr.splitlines()[-1])
    process = run_cli(*arguments, "--debug", "--set", "tracking=none")
    assert (program, process.returncode) == ("optenh", 0)
    assert "Verdict: " in process.stdout
    # The second enhancer had not started, and needs its trial 0.
    assert len(optenh.load(study_directory).trials) == trial_count + 1


def test_killing_workers_and_fork_server_reproduces_results(
    study_directory, start_driver, completed_study
):
    rng = random.Random(0)
    driver = start_driver("--workers", "2", "--set", "tracking=none")
    # The kills are far enough apart that no task is hit twice, which would fail its trial.
    for min_trial_count, kills_fork_server in ((2, False), (18, True), (34, False)):
        wait_for_trials(driver, study_directory, min_trial_count + rng.randrange(8))
        wait_until(lambda: len(find_worker_processes(driver)) == 2, driver)
        worker = rng.choice(find_worker_processes(driver))
        target = worker.parent() if kills_fork_server else worker
        target.kill()
        assert_processes_exit([target, worker])
    _, stderr = driver.communicate()

    assert driver.returncode == 0, stderr
    assert_same_results(study_directory, completed_study.folder)


def test_full_disk_leaves_no_partial_files_and_study_resumes(
    study_path, study_directory, completed_study
):
    def run_with_file_size_limit(limit_bytes):
        """Writing past the limit fails as it does on a full disk."""
        return subprocess.run(
            [*COMMAND, "run", study_path, "--out", study_path.parent, "--set", "tracking=none"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes,) * 2),
            capture_output=True,
            text=True,
        )

    journal_size = (completed_study.folder / "ledger.jsonl").stat().st_size
    for limit_bytes in (9_000, journal_size):
        process = run_with_file_size_limit(limit_bytes)
        assert process.returncode == 1, process.stderr
        assert "repeat the command" in process.stderr
        assert "Traceback" not in process.stderr
        file_names = {path.name for path in study_directory.rglob("*.*")}
        assert file_names == {".lock", "ledger.jsonl", "study.yaml"}

    assert run_with_file_size_limit(resource.RLIM_INFINITY).returncode == 0
    assert_same_results(study_directory, completed_study.folder)


def test_read_only_study_directory_cannot_run_but_loads(output_directory_copy):
    def drop_root_file_access():
        if os.geteuid() == 0:
            ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE)

    study_directory = output_directory_copy / "small"
    study_directory.chmod(0o555)

    process = subprocess.run(
        [*COMMAND, "run", study_directory],
        preexec_fn=drop_root_file_access,
        capture_output=True,
        text=True,
    )

    assert_input_error(process, "read-only")
    assert optenh.load(study_directory).verdict == "tuned"


@pytest.mark.parametrize("corruption", ["digit", "garbage", "missing", "duplicate"])
def test_corrupt_journal_line_is_reported_and_file_is_unchanged(output_directory_copy, corruption):
    study_directory = output_directory_copy / "small"
    journal_path = study_directory / "ledger.jsonl"
    lines = journal_path.read_bytes().splitlines(keepends=True)
    lines[5] = {
        "digit": lines[5].replace(b"0.", b"1.", 1),
        "garbage": b"\0\xff\n",
        "missing": b"",
        "duplicate": lines[4],
    }[corruption]
    content = b"".join(lines)
    journal_path.write_bytes(content)

    for open_study in (optenh.load, optenh.run):
        with pytest.raises(optenh.InputError, match=r"ledger\.jsonl.*line 6"):
            open_study(study_directory)
    assert journal_path.read_bytes() == content
