"""The MLflow run of a comparison."""

from uuid import uuid4

from optenh.comparison.result import Comparison
from optenh.tracking.runs import COMPARISON_TAG, RunRecord, make_metric_keys

PASSED_TAG = "optenh.passed"


def create_comparison_run(comparison: Comparison) -> RunRecord:
    """Return a run with the metrics `<system>/<measure>/<statistic>`.

    Those of a condition are `<system>/<measure>/by_condition/<condition>/<statistic>`.
    """
    system_keys = make_metric_keys(comparison.systems)
    tables = {"": comparison.estimates} | {
        f"by_condition/{key}/": comparison.condition_estimates[condition]
        for condition, key in make_metric_keys(comparison.condition_estimates).items()
    }
    metrics = {
        f"{system_keys[system]}/{measure_name}/{infix}{statistic}": value
        for infix, table in tables.items()
        for system, estimates in table.items()
        for measure_name, estimate in estimates.items()
        for statistic, value in estimate._asdict().items()
        if value is not None
    }
    for system, key in system_keys.items():
        metrics[f"{key}/failed_files"] = sum(each.system == system for each in comparison.failures)
    return RunRecord(
        name="comparison",
        params={
            "baseline": comparison.baseline,
            "candidates": ", ".join(comparison.candidates),
            "audio": comparison.description,
            "measures": ", ".join(comparison.measures),
        },
        metrics=metrics,
        tags={COMPARISON_TAG: uuid4().hex, PASSED_TAG: str(comparison.passed).lower()},
    )
