"""Converting a study's trials and summary to MLflow runs."""

import hashlib
import json
from pathlib import Path

from optenh.enhancers import Params, Value
from optenh.scenes.dataset import SceneSplits
from optenh.search.trial import TrialRecord, TrialState
from optenh.study import directory
from optenh.study.config import StudyConfig
from optenh.study.config_files import get_tuned_config_paths
from optenh.study.summary import StudySummary
from optenh.tracking.client import Tracker
from optenh.tracking.runs import (
    EXPORTED_TAG,
    SORT_METRIC,
    SUMMARY_TAG,
    TRIAL_TAG,
    RunRecord,
    RunsTableView,
    make_metric_keys,
)

STATE_TAG = "optenh.state"
ELIGIBLE_TAG = "optenh.eligible"
REASON_TAG = "optenh.reason"
VERDICT_TAG = "optenh.verdict"
ESTIMATE_PREFIX = "estimate/"
MAX_LOGGED_VECTOR_SIZE = 190  # With 26 characters each, that many elements fit in MLflow's limit.
ARTIFACT_FILES = (
    directory.STUDY_FILE,
    directory.JOURNAL_FILE,
    directory.TRIALS_FILE,
    directory.HELD_OUT_FILE,
    directory.PRESET_FILE,
    directory.RESULT_FILE,
    directory.REPORT_FILE,
)


class StudyTracker:
    """Logs one run for each trial and one summary run. Logging a trial again has no effect.

    Args:
        client: The destination of the runs. It is connected to the study's experiment.
        study: The configuration.
        study_id: Distinguishes the study from others in the same experiment.
        splits: The study's scenes.
    """

    def __init__(
        self, client: Tracker, study: StudyConfig, study_id: str, splits: SceneSplits
    ) -> None:
        self._client = client
        self._problem = study.problem
        self._enhancers = {config.name: config for config in study.enhancer}
        self._scene_conditions = {
            measure_name: [scene.condition for scene in scene_set.scenes]
            for measure_name, scene_set in study.get_tuning_scenes(splits).items()
        }
        conditions = set().union(*self._scene_conditions.values())
        self._condition_keys = make_metric_keys(sorted(conditions))
        client.select_experiment(study.tracking.experiment or study.name, study_id)
        client.save_view(_create_table_view(study))

    def log_trial(self, trial: TrialRecord) -> None:
        """Log a trial's parameters and mean scores, without blocking."""
        run_name = _format_run_name(trial.enhancer, trial.number, trial.condition)
        tags = {
            TRIAL_TAG: run_name,
            STATE_TAG: trial.state.value,
            ELIGIBLE_TAG: str(trial.is_feasible).lower(),
        }
        if trial.reason:
            tags[REASON_TAG] = trial.reason
        prefix = ESTIMATE_PREFIX if trial.state == TrialState.PRUNED else ""
        means = trial.means | self._compute_condition_metrics(trial)
        metrics = {prefix + key: mean for key, mean in means.items()}
        metrics["scenes"] = trial.scene_count
        if trial.is_feasible and not trial.condition:  # Other trials' means are not comparable.
            metrics[SORT_METRIC] = self._problem.scalarize_objectives(trial)
        run = RunRecord(
            name=run_name,
            params={"enhancer": trial.enhancer, **_split_long_vectors(trial.params)},
            metrics=metrics,
            tags=tags,
            is_failed=trial.state == TrialState.FAILED,
        )
        self._client.log_trial(run)

    def log_summary(self, summary: StudySummary, study_directory: Path) -> None:
        """Log the verdict and the result files, and block until all runs are recorded."""
        self._client.mark_exported_trial(_format_run_name(summary.enhancer, summary.exported_trial))
        metrics = {
            f"held_out/{measure_name}/{statistic}": value
            for measure_name, comparison in summary.held_out.items()
            for statistic, value in comparison.get_statistics().items()
            if value is not None
        }
        tags = {
            SUMMARY_TAG: hashlib.sha256(json.dumps(summary.to_dict()).encode()).hexdigest()[:16],
            VERDICT_TAG: summary.verdict.value,
            REASON_TAG: summary.reason,
        }
        params = {"enhancer": summary.enhancer, **_split_long_vectors(summary.params)}
        run = RunRecord(name="summary", params=params, metrics=metrics, tags=tags)
        artifacts = [study_directory / name for name in ARTIFACT_FILES]
        config_paths = get_tuned_config_paths(study_directory, self._enhancers[summary.enhancer])
        # A copy in a subdirectory has the name of another artifact, which it would replace.
        artifacts += [path for path in config_paths.values() if path.parent == study_directory]
        self._client.log_summary(run, artifacts)

    def _compute_condition_metrics(self, trial: TrialRecord) -> dict[str, float]:
        if trial.condition:
            return {}
        means = trial.compute_condition_means(self._scene_conditions)
        return {
            f"{measure_name}/{self._condition_keys[condition]}": mean
            for (measure_name, condition), mean in means.items()
        }


def _format_run_name(enhancer: str, trial_number: int, condition: str = "") -> str:
    search_name = f"{enhancer}@{condition}" if condition else enhancer
    return f"{search_name}/{trial_number}"


def _split_long_vectors(params: Params) -> dict[str, Value]:
    """Replace each vector that MLflow would truncate by slices, named like `gain.190-379`."""
    split_params = {}
    for name, value in params.items():
        if not (isinstance(value, list) and len(value) > MAX_LOGGED_VECTOR_SIZE):
            split_params[name] = value
            continue
        for start in range(0, len(value), MAX_LOGGED_VECTOR_SIZE):
            elements = value[start : start + MAX_LOGGED_VECTOR_SIZE]
            split_params[f"{name}.{start}-{start + len(elements) - 1}"] = elements
    return split_params


def _create_table_view(study: StudyConfig) -> RunsTableView:
    """Return a view of the scores and the searched parameters."""
    return RunsTableView(
        metrics=[
            *(measure.name for measure in study.problem.measures),
            *(ESTIMATE_PREFIX + measure.name for measure in study.problem.objectives),
        ],
        params=[name for name, dimension in study.search.items() if dimension.value is None],
        tags=[EXPORTED_TAG, STATE_TAG, ELIGIBLE_TAG],
    )
