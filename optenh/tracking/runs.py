"""Plain records that describe MLflow runs, and the tags that identify them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any
from uuid import uuid4

STUDY_TAG = "optenh.study"
TRIAL_TAG = "optenh.trial"
SUMMARY_TAG = "optenh.summary"
TRAINING_TAG = "optenh.training"
EXPORTED_TAG = "optenh.exported"
VALIDATION_TAG = "optenh.validation"
COMPARISON_TAG = "optenh.comparison"
RECOMMENDATION_TAG = "optenh.recommendation"

# MLflow's table sorts by one key only, and lists the runs that lack the key last.
SORT_METRIC = "optenh.sort_key"
EXPORTED_SORT_VALUE = 1e30

MAX_LABEL_LENGTH = 60
MAX_PARAM_KEY_LENGTH = 200
VALIDATION_STATISTICS = ("pearson", "spearman", "pair_agreement", "regret", "new_systems_pearson")


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """The content of one MLflow run."""

    name: str
    params: Mapping[str, object]
    metrics: Mapping[str, float]
    tags: Mapping[str, str]
    is_failed: bool = False


@dataclass(frozen=True, kw_only=True)
class RunsTableView:
    """The columns of an experiment's table of runs, which is sorted by `SORT_METRIC`.

    Attributes:
        metrics: The metric keys to show as columns.
        params: The parameter keys to show as columns.
        tags: The tag keys to show as columns.
    """

    metrics: Sequence[str]
    params: Sequence[str]
    tags: Sequence[str]


def make_metric_keys(labels: Iterable[str]) -> dict[str, str]:
    """Map each of the user's labels to a distinct string that MLflow accepts in a metric key."""
    return _make_distinct_keys(labels, MAX_LABEL_LENGTH)


def make_param_keys(names: Iterable[str]) -> dict[str, str]:
    """Map each parameter name to a distinct key that MLflow accepts, whatever their order."""
    return _make_distinct_keys(sorted(names), MAX_PARAM_KEY_LENGTH)


def _make_distinct_keys(labels: Iterable[str], max_length: int) -> dict[str, str]:
    base_keys = {label: re.sub(r"[^\w\-. ]|^\.|^$", "_", label)[:max_length] for label in labels}
    keys = {label: key for label, key in base_keys.items() if key == label}
    for label, base_key in base_keys.items():
        if label not in keys:
            candidates = chain([base_key], (f"{base_key}_{number}" for number in count(2)))
            keys[label] = next(key for key in candidates if key not in keys.values())
    return keys


def create_validation_run(summary: Mapping[str, Any]) -> RunRecord:
    """Return a run with the metrics `<test>/<scale>/<measure>/<statistic>`.

    Args:
        summary: The content of a validation's `result.json`.
    """
    results = summary["results"]
    measure_names = list(results[0]["measures"])
    keys = make_metric_keys(str(result[field]) for result in results for field in ("test", "scale"))
    keys |= make_metric_keys(measure_names)
    metrics = {}
    for result in results:
        for measure_name, statistics in result["measures"].items():
            prefix = f"{keys[result['test']]}/{keys[result['scale']]}/{keys[measure_name]}"
            for name in VALIDATION_STATISTICS:
                if statistics[name] is not None:
                    metrics[f"{prefix}/{name}"] = statistics[name]
    return RunRecord(
        name="validation",
        params={"measures": ", ".join(measure_names)},
        metrics=metrics,
        tags={VALIDATION_TAG: uuid4().hex, RECOMMENDATION_TAG: summary["recommendation"]},
    )
