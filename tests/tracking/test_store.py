"""MLflow stores that are remote, shared, moved or deleted."""

import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import unquote, urlparse

import psutil

from optenh._internal.network import LOOPBACK, bind_server_socket
from optenh.tracking.server import MINIMAL_SERVER_ENV
from tests.support import COMMAND, run_cli, search_mlflow_runs

TRIAL_RUN_NAMES = [f"{enhancer}/{number}" for enhancer in ("se", "mvdr+se") for number in range(24)]
EXPECTED_RUN_NAMES = sorted(["summary", *TRIAL_RUN_NAMES])


@contextmanager
def start_tracking_server(directory, port):
    command = [sys.executable, "-m", "mlflow", "server", "--host", LOOPBACK, "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", f"sqlite:///{directory}/mlflow.db"]
    server = psutil.Popen(
        command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection((LOOPBACK, port)):
                break
            time.sleep(0.1)
        yield
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


def count_runs(directory):
    with suppress(sqlite3.Error), closing(sqlite3.connect(directory / "mlflow.db")) as database:
        return database.execute("SELECT COUNT(*) FROM runs").fetchone()[0]
    return 0


def test_rerun_logs_runs_missed_in_server_outage_without_leaking_password(
    output_directory_copy, tmp_path, monkeypatch
):
    for name, value in MINIMAL_SERVER_ENV.items():
        monkeypatch.setenv(name, value)
    with bind_server_socket(None, 0) as probe_socket:
        port = probe_socket.getsockname()[1]
    server_directory = tmp_path / "server"
    server_directory.mkdir()
    uri = f"http://user:s3cret@{LOOPBACK}:{port}"
    command = [*COMMAND, "run", output_directory_copy / "small", f"--set=tracking.uri={uri}"]
    capture = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}

    with start_tracking_server(server_directory, port):
        first_run = subprocess.Popen(command, **capture)
        while count_runs(server_directory) < 5 and first_run.poll() is None:
            time.sleep(0.01)
    output, _ = first_run.communicate()
    assert first_run.returncode == 0
    assert output.count("MLflow is not recording") == 1
    assert 5 <= count_runs(server_directory) < len(EXPECTED_RUN_NAMES)
    with start_tracking_server(server_directory, port):
        output += subprocess.run(command, **capture).stdout

    runs = search_mlflow_runs(server_directory, "small")
    assert sorted(run.info.run_name for run in runs) == EXPECTED_RUN_NAMES
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert "s3cret" not in output
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if b"s3cret" in path.read_bytes()]


def test_concurrent_studies_rebuild_deleted_database(output_directory_copy):
    (output_directory_copy / "mlflow.db").unlink()
    shutil.copytree(output_directory_copy / "small", output_directory_copy / "renamed")

    processes = [
        subprocess.Popen([*COMMAND, "run", output_directory_copy / name, "--workers", "1"])
        for name in ("small", "renamed")
    ]

    assert [process.wait() for process in processes] == [0, 0]
    for name in ("small", "renamed"):
        runs = search_mlflow_runs(output_directory_copy, name)
        assert sorted(run.info.run_name for run in runs) == EXPECTED_RUN_NAMES


def test_copied_database_refers_to_copied_artifacts(output_directory_copy):
    from mlflow import MlflowClient

    assert run_cli("run", output_directory_copy / "small").returncode == 0

    runs = search_mlflow_runs(output_directory_copy, "small")
    (summary,) = [run.info for run in runs if run.info.run_name == "summary"]
    assert unquote(urlparse(summary.artifact_uri).path).startswith(str(output_directory_copy))
    client = MlflowClient(f"sqlite:///{output_directory_copy}/mlflow.db")
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(summary.run_id)]
