"""Logging that can be repeated without duplicates. It runs in the process of `client.Tracker`."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from optenh.errors import InputError
from optenh.tracking import ui_state
from optenh.tracking.backend import Backend, RunStatus, StoredRun
from optenh.tracking.client_backend import ClientBackend, import_mlflow
from optenh.tracking.database import prepare_database
from optenh.tracking.runs import (
    COMPARISON_TAG,
    EXPORTED_SORT_VALUE,
    EXPORTED_TAG,
    SORT_METRIC,
    STUDY_TAG,
    SUMMARY_TAG,
    TRAINING_TAG,
    TRIAL_TAG,
    VALIDATION_TAG,
    RunRecord,
    RunsTableView,
    make_param_keys,
)
from optenh.tracking.sqlite_backend import SqliteBackend, is_database_supported
from optenh.tracking.uri import SQLITE_PREFIX

MAX_VALUE_LENGTH = 5000  # Of a parameter or a tag.
NICE_INCREMENT = 10


class RunStore:
    """The runs of one study, validation or training in one MLflow experiment.

    Call the methods within `backend.begin_transaction`. After a failed call, a new store can repeat
    the call without duplicating a run.

    Args:
        backend: The experiment.
        owner_id: The value of `STUDY_TAG` on all runs of this store.
    """

    def __init__(self, backend: Backend, owner_id: str) -> None:
        self.backend = backend
        self._owner_tags = {STUDY_TAG: owner_id}
        self._runs_by_key: dict[str, StoredRun] = {}
        self._summary_runs: list[StoredRun] = []
        self._training_run: StoredRun | None = None
        with backend.begin_transaction():
            runs = backend.search_runs(self._owner_tags)
        for run in runs:
            if key := _get_run_key(run.tags):
                self._runs_by_key[key] = run
            elif SUMMARY_TAG in run.tags:
                self._summary_runs.append(run)
            elif TRAINING_TAG in run.tags:
                self._training_run = run

    def save_view(self, view: RunsTableView) -> None:
        """Store the layout of the experiment's table of runs."""
        self.backend.set_experiment_tag(ui_state.VIEW_TAG, ui_state.serialize_view(view))

    def log_runs(self, records: Sequence[RunRecord]) -> None:
        """Call `log_run` for each record."""
        for record in records:
            self.log_run(record)

    def log_run(self, record: RunRecord, artifacts: Sequence[Path] = ()) -> None:
        """Log a run unless it is stored. A run that lacks its end or some metrics is completed."""
        key = _get_run_key(record.tags)
        run = self._runs_by_key.get(key) or self._create_run(record.name, record.tags)
        if run.status == "RUNNING":
            self.backend.log_batch(run, record.metrics, _format_params(record.params))
            run = self._terminate_run(run, artifacts, "FAILED" if record.is_failed else "FINISHED")
        elif missing_keys := record.metrics.keys() - run.metric_keys:
            self.backend.log_batch(run, {name: record.metrics[name] for name in missing_keys}, {})
        if key:
            self._runs_by_key[key] = run._replace(metric_keys=run.metric_keys.union(record.metrics))

    def mark_exported_trial(self, run_name: str) -> None:
        """Give this trial's run, and no other, `EXPORTED_TAG` and the highest `SORT_METRIC`."""
        # The tag is set first and deleted last, so that it finds the runs of an interrupted call.
        for run in self.backend.search_runs(self._owner_tags | {EXPORTED_TAG: "true"}):
            if run.tags.get(TRIAL_TAG) != run_name:
                self._set_sort_value(run, is_exported=False)
                self.backend.delete_tag(run, EXPORTED_TAG)
        if exported_run := self._runs_by_key.get(run_name):
            self.backend.set_tag(exported_run, EXPORTED_TAG, "true")
            self._set_sort_value(exported_run, is_exported=True)

    def log_summary(self, record: RunRecord, artifacts: Sequence[Path]) -> None:
        """Leave exactly one summary run in the experiment, that of `record`."""

        def is_up_to_date(run: StoredRun) -> bool:
            return (
                run.tags[SUMMARY_TAG] == record.tags[SUMMARY_TAG]
                and run.status == "FINISHED"
                and self.backend.count_artifacts(run) >= len(artifacts)
            )

        current_run = next(filter(is_up_to_date, self._summary_runs), None)
        for run in self._summary_runs:
            if run is not current_run:
                self.backend.delete_run(run)
        if current_run is None:
            self.log_run(record, artifacts)

    def update_summary_artifacts(self, artifacts: Sequence[Path]) -> None:
        """Add or replace files of the summary run, if there is one."""
        for run in self._summary_runs:
            for path in artifacts:
                self.backend.log_artifact(run, path)

    def log_training_history(
        self, run_name: str, params: Mapping[str, object], epochs: Sequence[Mapping[str, float]]
    ) -> None:
        """Log the metrics of those `epochs` that the training's run lacks."""
        if self._training_run is None:
            self._training_run = self._create_run(run_name, {TRAINING_TAG: run_name})
            self.backend.log_batch(self._training_run, {}, _format_params(params))
        logged_count = len(self.backend.get_metric_history(self._training_run, "loss"))
        for step, epoch in enumerate(epochs[logged_count:], start=logged_count + 1):
            self.backend.log_batch(self._training_run, epoch, {}, step)

    def finish_training(self, artifacts: Sequence[Path]) -> None:
        """Add `artifacts` to the training's run, and mark it as finished."""
        if self._training_run is not None:
            self._terminate_run(self._training_run, artifacts, "FINISHED")

    def _create_run(self, name: str, tags: Mapping[str, str]) -> StoredRun:
        truncated_tags = {key: value[:MAX_VALUE_LENGTH] for key, value in tags.items()}
        return self.backend.create_run(name, truncated_tags | self._owner_tags)

    def _set_sort_value(self, run: StoredRun, *, is_exported: bool) -> None:
        """Append a step to `SORT_METRIC`. Step 0 has the value of a trial that is not exported."""
        values = self.backend.get_metric_history(run, SORT_METRIC)
        if values and values[-1] != (value := EXPORTED_SORT_VALUE if is_exported else values[0]):
            self.backend.log_batch(run, {SORT_METRIC: value}, {}, step=len(values))

    def _terminate_run(
        self, run: StoredRun, artifacts: Sequence[Path], status: RunStatus
    ) -> StoredRun:
        for path in artifacts:
            self.backend.log_artifact(run, path)
        self.backend.terminate_run(run, status)
        return run._replace(status=status)


def open_backend(uri: str, experiment_name: str, artifact_directory: Path) -> Backend:
    """Return the fastest backend that supports `uri`. The arguments are as for `ClientBackend`."""
    if uri.startswith(SQLITE_PREFIX):
        path = Path(unquote(uri.removeprefix(SQLITE_PREFIX)))
        try:
            prepare_database(path)
        except OSError as error:  # It is not retried: each retry could add a backup.
            raise InputError(str(error)) from None
        if is_database_supported(path, experiment_name):
            return SqliteBackend(path, experiment_name, artifact_directory)
    return ClientBackend(uri, experiment_name, artifact_directory)


def _get_run_key(tags: Mapping[str, str]) -> str:
    """Return the identifier of a trial's, validation's or comparison's run, or else ""."""
    return tags.get(TRIAL_TAG) or tags.get(VALIDATION_TAG) or tags.get(COMPARISON_TAG, "")


def _format_params(values: Mapping[str, object]) -> dict[str, str]:
    keys = make_param_keys(values)
    return {keys[name]: str(value)[:MAX_VALUE_LENGTH] for name, value in values.items()}


# The entry points of the background process, which holds one store.
_store: RunStore


def initialize_process(uri: str) -> None:
    """Lower the priority, so that trials get the cores first, and import what `uri` needs."""
    with suppress(AttributeError):  # Windows has no os.nice.
        os.nice(NICE_INCREMENT)
    if not uri.startswith(SQLITE_PREFIX):
        import_mlflow()


def open_store(uri: str, experiment_name: str, owner_id: str, artifact_directory: Path) -> None:
    """Create this process's `RunStore`."""
    global _store
    _store = RunStore(open_backend(uri, experiment_name, artifact_directory), owner_id)


def call_store(method: Callable[..., None], *arguments: Any) -> None:
    """Call a method of `RunStore` on this process's store, in one transaction."""
    with _store.backend.begin_transaction():
        method(_store, *arguments)
