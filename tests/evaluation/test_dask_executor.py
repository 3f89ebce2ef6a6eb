"""Studies on a real Dask scheduler and worker processes, on the loopback interface."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import optenh
from optenh._internal.network import LOOPBACK, bind_server_socket
from optenh._internal.worker_process import WorkerError
from optenh.evaluation import dask_worker
from optenh.evaluation.dask_executor import DaskExecutor
from optenh.evaluation.deployment import DeploymentBundle
from optenh.evaluation.tasks import RenderTask
from optenh.study.config import load_study_config
from tests.support import SMALL_STUDY, sample_splits

DASK_COMMAND = [sys.executable, "-m", "dask"]
LOOPBACK_OPTIONS = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
UNTRACKED_STUDY = SMALL_STUDY | {"tracking": "none"}
INVERTER_SOURCE = """
from pathlib import Path

class Inverter:
    def __init__(self, fs):
        self.sign = int((Path(__file__).parent / "tables" / "sign.txt").read_text())

    def reset(self):
        pass

    def process(self, block):
        return self.sign * block
"""


class DaskCluster:
    """A scheduler, to which a test adds workers."""

    def __init__(self, working_directory):
        with bind_server_socket(None, 0) as probe_socket:
            _, port = probe_socket.getsockname()
        self.address = f"tcp://{LOOPBACK}:{port}"
        self._working_directory = working_directory
        self._processes = []
        self._start_process("scheduler", "--port", str(port))

    def start_worker(self):
        return self._start_process("worker", self.address, "--nthreads", "1")

    def close(self):
        for process in self._processes:
            kill_process_group(process)

    def _start_process(self, *arguments):
        process = psutil.Popen(
            [*DASK_COMMAND, *arguments, *LOOPBACK_OPTIONS],
            cwd=self._working_directory,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._processes.append(process)
        return process


def kill_process_group(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def create_function_config(path):
    study = load_study_config({"enhancer": f"{path}:enhance", "objective": "stoi", "trials": 1})
    return study.create_evaluation_config()


@pytest.fixture
def cluster(tmp_path):
    cluster = DaskCluster(tmp_path)
    yield cluster
    cluster.close()


@pytest.mark.extras
@pytest.mark.slow
def test_result_equals_local_run_when_workers_join_and_die(cluster, completed_study, tmp_path):
    first_worker = cluster.start_worker()
    journal_path = tmp_path / "small" / "ledger.jsonl"

    def wait_for_trials(trial_count):
        while not run_future.done():
            if journal_path.exists() and journal_path.read_text().count("\n") >= trial_count:
                return
            time.sleep(0.01)

    with ThreadPoolExecutor(1) as thread:
        run_future = thread.submit(optenh.run, UNTRACKED_STUDY, tmp_path, scheduler=cluster.address)
        wait_for_trials(2)
        cluster.start_worker()
        wait_for_trials(30)
        kill_process_group(first_worker)
        result = run_future.result()

    assert journal_path.read_text() == (completed_study.folder / "ledger.jsonl").read_text()
    assert result.summary == completed_study.summary


@pytest.mark.extras
@pytest.mark.slow
def test_worker_with_different_installation_is_rejected(cluster, tmp_path, monkeypatch):
    cluster.start_worker()
    monkeypatch.setattr(dask_worker, "get_installation_id", lambda: "optenh 99")
    monkeypatch.setattr(
        "distributed.Client.run", lambda *_, workers=(), **__: dict.fromkeys(workers, "optenh 1")
    )

    with pytest.raises(optenh.InputError, match="has optenh 1 and this machine has optenh 99"):
        optenh.run(UNTRACKED_STUDY, tmp_path, scheduler=cluster.address)


@pytest.mark.extras
@pytest.mark.slow
def test_remote_traceback_is_appended_to_error_log(cluster, tmp_path):
    cluster.start_worker()
    (tmp_path / "user_enhancer.py").write_text("def enhance(signal, fs):\n    return {}['gain']")
    log_path = tmp_path / "errors.log"

    with DaskExecutor(
        create_function_config(tmp_path / "user_enhancer.py"),
        scheduler_address=cluster.address,
        tuning_scene_count=1,
        error_log_path=log_path,
    ) as executor:
        (future,) = executor.submit(RenderTask(system="enhance"), sample_splits().tune[:1])
        with pytest.raises(WorkerError, match="KeyError"):
            future.result()

    assert "line 2, in enhance" in log_path.read_text()


@pytest.mark.extras
@pytest.mark.slow
def test_class_and_config_file_run_on_a_worker_without_the_drivers_files(cluster, tmp_path):
    cluster.start_worker()
    project = tmp_path / "project"
    (project / "tables").mkdir(parents=True)
    (project / "tables" / "sign.txt").write_text("-1")
    (project / "inverter.py").write_text(INVERTER_SOURCE)
    (project / "copy.sh").write_text(
        'grep -q "level = 2" $3 && test -f tables/sign.txt && cp $1 $2'
    )
    (project / "copy.ini").write_text("level = 1\ntable = tables/sign.txt")
    program = {
        "command": ["sh", project / "copy.sh", "{input}", "{output}", "{config}"],
        "config": project / "copy.ini",
        "format": "float",
    }
    enhancer = {"name": "both", "chain": [{"class": f"{project}/inverter.py:Inverter"}, program]}
    study = {"enhancer": enhancer, "objective": "stoi", "trials": 1, "search": {"copy.level": 2}}
    scenes = sample_splits().tune[:1]

    with DaskExecutor(
        load_study_config(study).create_evaluation_config(),
        scheduler_address=cluster.address,
        tuning_scene_count=1,
    ) as executor:
        project.rename(tmp_path / "moved")
        (output,) = executor.submit(RenderTask(system="both", params={"copy.level": 2}), scenes)
        (unprocessed,) = executor.submit(RenderTask(system="unprocessed"), scenes)

        np.testing.assert_allclose(output.result(), -unprocessed.result(), atol=1e-6)


@pytest.mark.extras
@pytest.mark.slow
def test_worker_that_cannot_start_the_study_reports_the_cause(cluster, tmp_path, monkeypatch):
    cluster.start_worker()
    (tmp_path / "user_enhancer.py").write_text("def enhance(signal, fs): return signal")
    config = create_function_config(tmp_path / "user_enhancer.py")
    # The worker cannot write both a file and a directory of the same name.
    bundle = DeploymentBundle(config=config, files={"/conflict": b"", "/conflict/file": b""})
    monkeypatch.setattr(DeploymentBundle, "from_config", lambda _: bundle)
    monkeypatch.setattr("optenh.evaluation.dask_executor.MAX_ATTEMPTS", 2)

    with DaskExecutor(config, scheduler_address=cluster.address, tuning_scene_count=1) as executor:
        (future,) = executor.submit(RenderTask(system="enhance"), sample_splits().tune[:1])

        with pytest.raises(optenh.StudyError, match=r"2 times in a row.*FileExistsError"):
            future.result()


def test_deployment_bundle_contains_user_function_and_its_imports(tmp_path):
    source_directory = tmp_path / "source"
    source_directory.mkdir()
    (source_directory / "user_enhancer.py").write_text(
        "from bundled_constants import GAIN\ndef enhance(signal, fs): return GAIN * signal"
    )
    (source_directory / "bundled_constants.py").write_text("GAIN = 3")
    config = create_function_config(source_directory / "user_enhancer.py")
    bundle = DeploymentBundle.from_config(config)
    source_directory.rename(tmp_path / "moved")

    enhancer_config = bundle.extract_files(tmp_path / "remote").enhancers["enhance"].config

    assert list(optenh.enhance([0.25, 0.5], 16_000, enhancer_config)) == [0.75, 1.5]
