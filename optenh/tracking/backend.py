"""The storage operations that `store.RunStore` needs, which have two implementations."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

type RunStatus = Literal["RUNNING", "FINISHED", "FAILED"]


class StoredRun(NamedTuple):
    """A run as it was when it was read or created."""

    run_id: str
    status: RunStatus
    start_time_ms: int
    artifact_uri: str
    tags: Mapping[str, str]
    metric_keys: frozenset[str]


class Backend(Protocol):
    """One MLflow experiment. Keys and values must be within MLflow's limits."""

    def begin_transaction(self) -> AbstractContextManager[object]:
        """Group the operations in a block. They are atomic if the backend supports that."""

    def set_experiment_tag(self, key: str, value: str) -> None:
        """Add or replace a tag of the experiment."""

    def search_runs(self, tags: Mapping[str, str]) -> list[StoredRun]:
        """Return the runs that have all of `tags` and are not deleted, the newest first."""

    def create_run(self, name: str, tags: Mapping[str, str]) -> StoredRun:
        """Create a run with the status `RUNNING`."""

    def log_batch(
        self, run: StoredRun, metrics: Mapping[str, float], params: Mapping[str, str], step: int = 0
    ) -> None:
        """Log `metrics` at `step` with the run's start time. A repeated call has no effect."""

    def get_metric_history(self, run: StoredRun, key: str) -> list[float]:
        """Return the values of a metric, ordered by step."""

    def set_tag(self, run: StoredRun, key: str, value: str) -> None:
        """Add or replace a tag of a run."""

    def delete_tag(self, run: StoredRun, key: str) -> None:
        """Remove a tag that the run has."""

    def log_artifact(self, run: StoredRun, path: Path) -> None:
        """Add or replace a file of a run."""

    def count_artifacts(self, run: StoredRun) -> int:
        """Return the number of the run's files."""

    def terminate_run(self, run: StoredRun, status: RunStatus) -> None:
        """Set the run's status and end time."""

    def delete_run(self, run: StoredRun) -> None:
        """Mark a run as deleted."""
