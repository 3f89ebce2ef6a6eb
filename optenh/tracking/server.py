"""MLflow's web UI as a subprocess on the loopback interface."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.request import ProxyHandler, Request, build_opener

from optenh._internal.network import LOOPBACK, bind_server_socket
from optenh.errors import InputError, StudyError
from optenh.tracking.client import NO_TELEMETRY_ENV
from optenh.tracking.database import prepare_database, relocate_artifact_uris
from optenh.tracking.runs import SUMMARY_TAG
from optenh.tracking.ui_state import (
    DEFAULT_EXPERIMENT_ID,
    VIEW_TAG,
    format_run_url,
    format_runs_table_url,
)
from optenh.tracking.uri import ARTIFACT_DIRECTORY_NAME, DATABASE_NAME, to_sqlite_uri

DEFAULT_PORT = 5000
STARTUP_TIMEOUT_S = 120
POLL_INTERVAL_S = 0.3
REQUEST_TIMEOUT_S = 30
LOG_TAIL_LINE_COUNT = 15
SUMMARY_RUN_FILTER = f"tags.`{SUMMARY_TAG}` LIKE '%'"
MINIMAL_SERVER_ENV = {
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_MODEL_CATALOG_URI": "",  # The server would download a list of language models.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "PYTHONWARNINGS": "ignore",
}


@dataclass(frozen=True)
class UiServer:
    """A running MLflow server.

    Attributes:
        process: The server's process.
        log_file: Its stdout and stderr. MLflow logs a traceback for each request to a disabled
            feature, so the log is shown only if the server fails.
        experiment_urls: For each experiment, the newest first, the URL of a study's table of runs,
            or else of the latest run.
        summary_urls: The URL of the latest summary run of each experiment that has one.
    """

    process: subprocess.Popen[bytes]
    log_file: IO[bytes]
    experiment_urls: dict[str, str]
    summary_urls: dict[str, str]

    def wait_for_exit(self) -> None:
        """Block while the server runs. Raise StudyError if it fails."""
        if (status := self.process.wait()) > 0:
            raise _create_server_error(f"exited with status {status}", self.log_file)


@contextmanager
def start_ui_server(output_directory: Path, port: int | None) -> Iterator[UiServer]:
    """Serve the database in `output_directory` until the context ends.

    Args:
        output_directory: An absolute path that holds `mlflow.db`.
        port: The TCP port. None takes `DEFAULT_PORT` or, if that is in use, any free port.
    """
    database_path = output_directory / DATABASE_NAME
    if not database_path.is_file():
        raise InputError(
            f"{output_directory} has no {DATABASE_NAME}; `optenh run` creates it. A study with "
            "its own tracking.uri is shown by that server"
        )
    try:
        prepare_database(database_path)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"can't read {database_path}: {error}. If it is damaged, delete it, and "
            "`optenh run STUDY_DIRECTORY` logs a study again from its ledger"
        ) from None
    relocate_artifact_uris(output_directory)
    with bind_server_socket(port, DEFAULT_PORT) as probe_socket:
        port = probe_socket.getsockname()[1]
    options = {
        "--host": LOOPBACK,
        "--port": str(port),
        "--backend-store-uri": to_sqlite_uri(database_path),
        "--artifacts-destination": str(output_directory / ARTIFACT_DIRECTORY_NAME),
        "--workers": "1",
        "--uvicorn-opts": "--log-level warning",
    }
    command = [sys.executable, "-m", "mlflow", "server"]
    command += [argument for option in options.items() for argument in option]
    env = os.environ | MINIMAL_SERVER_ENV | NO_TELEMETRY_ENV
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM stops the server too.
    with (
        tempfile.TemporaryFile("a+b") as log_file,
        subprocess.Popen(command, env=env, stdout=log_file, stderr=log_file) as process,
    ):
        try:
            server_url = f"http://{LOOPBACK}:{port}/"
            experiment_urls = {}
            summary_urls = {}
            for experiment in _wait_for_experiments(process, server_url, log_file):
                name = experiment["name"]
                experiment_id = experiment["experiment_id"]
                experiment_urls[name] = _fetch_experiment_url(server_url, experiment)
                if run_id := _fetch_latest_run_id(server_url, experiment_id, SUMMARY_RUN_FILTER):
                    summary_urls[name] = format_run_url(server_url, experiment_id, run_id)
            yield UiServer(process, log_file, experiment_urls, summary_urls)
        finally:
            process.terminate()


def _wait_for_experiments(
    process: subprocess.Popen[bytes], server_url: str, log_file: IO[bytes]
) -> list[dict[str, Any]]:
    """Wait until the server responds, and return its experiments."""
    deadline = time.monotonic() + STARTUP_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            response = _call_api(server_url, "experiments/search", max_results=1000)
            experiments = response.get("experiments", [])
            used_experiments = [
                entry for entry in experiments if entry["experiment_id"] != DEFAULT_EXPERIMENT_ID
            ]
            return used_experiments or experiments
        time.sleep(POLL_INTERVAL_S)
    raise _create_server_error(f"exited or did not respond within {STARTUP_TIMEOUT_S} s", log_file)


def _fetch_experiment_url(server_url: str, experiment: dict[str, Any]) -> str:
    """Return the URL of the experiment's saved view if it has one, or else of its latest run."""
    experiment_id = experiment["experiment_id"]
    if any(tag["key"] == VIEW_TAG for tag in experiment.get("tags", [])):
        return format_runs_table_url(server_url, experiment_id)
    run_id = _fetch_latest_run_id(server_url, experiment_id)
    return format_run_url(server_url, experiment_id, run_id)


def _fetch_latest_run_id(server_url: str, experiment_id: str, run_filter: str = "") -> str:
    """Return the ID of the latest run that matches `run_filter`, or "" if there is none."""
    response = _call_api(
        server_url, "runs/search", experiment_ids=[experiment_id], filter=run_filter, max_results=1
    )
    return response["runs"][0]["info"]["run_id"] if response.get("runs") else ""


def _call_api(server_url: str, endpoint: str, **fields: object) -> dict[str, Any]:
    request = Request(
        f"{server_url}api/2.0/mlflow/{endpoint}",
        data=json.dumps(fields).encode(),
        headers={"Content-Type": "application/json"},
    )
    opener = build_opener(ProxyHandler({}))  # A proxy must not receive loopback requests.
    with opener.open(request, timeout=REQUEST_TIMEOUT_S) as response:
        return json.load(response)


def _create_server_error(problem: str, log_file: IO[bytes]) -> StudyError:
    log_file.seek(0)
    lines = log_file.read().decode(errors="replace").splitlines()[-LOG_TAIL_LINE_COUNT:]
    return StudyError("\n".join([f"the MLflow server {problem}. Its last messages:", *lines]))
