"""A `Backend` for any tracking URI, through MLflow's public client."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from optenh.errors import InputError
from optenh.tracking.backend import Backend, RunStatus, StoredRun
from optenh.tracking.ui_state import EXPERIMENT_TAGS

if TYPE_CHECKING:
    from mlflow.entities import Run

SERVER_SCHEMES = ("http:", "https:", "databricks")
TRANSIENT_CLIENT_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class ClientBackend(Backend):
    """See `Backend` for the methods. A request that MLflow rejects raises InputError.

    Args:
        uri: The tracking URI, which may hold a user name and password.
        experiment_name: The experiment. It is created or restored if necessary.
        artifact_directory: Where artifacts go if `uri` is a database. A server stores its own.
    """

    def __init__(self, uri: str, experiment_name: str, artifact_directory: Path) -> None:
        import_mlflow()
        from mlflow import MlflowClient

        artifact_uri = None if uri.startswith(SERVER_SCHEMES) else artifact_directory.as_uri()
        with _classify_errors():
            self._client = MlflowClient(_move_credentials_to_environment(uri))
            self._experiment_id = self._open_experiment(experiment_name, artifact_uri)

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        with _classify_errors():
            yield

    def set_experiment_tag(self, key: str, value: str) -> None:
        self._client.set_experiment_tag(self._experiment_id, key, value)

    def search_runs(self, tags: Mapping[str, str]) -> list[StoredRun]:
        query = " and ".join(f"tags.`{key}` = {value!r}" for key, value in tags.items())
        runs: list[StoredRun] = []
        page_token = None
        while True:
            page = self._client.search_runs([self._experiment_id], query, page_token=page_token)
            runs += map(_convert_run, page)
            page_token = page.token
            if not page_token:
                return runs

    def create_run(self, name: str, tags: Mapping[str, str]) -> StoredRun:
        run = self._client.create_run(self._experiment_id, tags=dict(tags), run_name=name)
        return _convert_run(run)

    def log_batch(
        self, run: StoredRun, metrics: Mapping[str, float], params: Mapping[str, str], step: int = 0
    ) -> None:
        from mlflow.entities import Metric, Param

        self._client.log_batch(
            run.run_id,
            [Metric(key, value, run.start_time_ms, step) for key, value in metrics.items()],
            [Param(key, value) for key, value in params.items()],
            synchronous=True,
        )

    def get_metric_history(self, run: StoredRun, key: str) -> list[float]:
        history = self._client.get_metric_history(run.run_id, key)
        return [metric.value for metric in sorted(history, key=lambda metric: metric.step)]

    def set_tag(self, run: StoredRun, key: str, value: str) -> None:
        self._client.set_tag(run.run_id, key, value)

    def delete_tag(self, run: StoredRun, key: str) -> None:
        self._client.delete_tag(run.run_id, key)

    def log_artifact(self, run: StoredRun, path: Path) -> None:
        self._client.log_artifact(run.run_id, str(path))

    def count_artifacts(self, run: StoredRun) -> int:
        return len(self._client.list_artifacts(run.run_id))

    def terminate_run(self, run: StoredRun, status: RunStatus) -> None:
        self._client.set_terminated(run.run_id, status)

    def delete_run(self, run: StoredRun) -> None:
        self._client.delete_run(run.run_id)

    def _open_experiment(self, name: str, artifact_uri: str | None) -> str:
        from mlflow.exceptions import MlflowException

        if not self._client.get_experiment_by_name(name):
            try:
                self._client.create_experiment(name, artifact_uri, EXPERIMENT_TAGS)
            except MlflowException as error:  # A concurrent study may have created it.
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        experiment = self._client.get_experiment_by_name(name)
        assert experiment is not None
        if experiment.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id


def import_mlflow() -> None:
    """Import MLflow without pandas, which takes 0.4 s and which MLflow needs only for datasets."""
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]  # None makes an import fail.
    try:
        import_module("mlflow.store.tracking.sqlalchemy_store")
    finally:
        if sys.modules["pandas"] is None:
            del sys.modules["pandas"]


def _convert_run(run: Run) -> StoredRun:
    return StoredRun(
        run_id=run.info.run_id,
        status=run.info.status,
        start_time_ms=run.info.start_time,
        artifact_uri=run.info.artifact_uri,
        tags=run.data.tags,
        metric_keys=frozenset(run.data.metrics),
    )


def _move_credentials_to_environment(uri: str) -> str:
    """Return an HTTP URI without its user information, which MLflow would store and print."""
    scheme, _, remainder = uri.partition("//")
    if not (scheme.startswith("http") and "@" in remainder):
        return uri
    user_info, _, host_and_path = remainder.rpartition("@")
    user_name, _, password = user_info.partition(":")
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(user_name)
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(password)
    return f"{scheme}//{host_and_path}"


@contextmanager
def _classify_errors() -> Iterator[None]:
    """Raise InputError if MLflow rejects a request, since repeating the request cannot help."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        status = error.get_http_status_code()
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in TRANSIENT_CLIENT_STATUSES:
            raise
        raise InputError(str(error)) from None
