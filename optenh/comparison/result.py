"""`Comparison`: the result of `optenh.compare`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas

from optenh.comparison.estimates import Estimate, MeasureScores
from optenh.comparison.gate import list_regressions
from optenh.comparison.outputs import ERROR_KIND_KEY, ErrorKind
from optenh.comparison.plan import ComparisonPlan
from optenh.measures import Measure
from optenh.measures.batch import Row
from optenh.stats.intervals import CONFIDENCE

WORST_ITEM_COUNT = 5
SCORE_TABLE_LABELS = ("condition", "talker", "room")

type EstimateTable = dict[str, dict[str, Estimate]]  # By system name, then by measure name.


class Failure(NamedTuple):
    """An output that lacks one or more scores."""

    system: str
    file: str
    error: str


class Exclusion(NamedTuple):
    """An item that is omitted for all systems, in one or more measures."""

    file: str
    error: str


class WorstItem(NamedTuple):
    """A candidate's result on one item, in one measure."""

    file: str
    baseline_score: float
    score: float
    gain: float


class Comparison:
    """The scores of several systems on the same audio.

    Args:
        plan: What was scored.
        rows: By system name, the result of `score_output` for each item.

    Attributes:
        systems: The systems' names.
        baseline: The first of them.
        candidates: The others.
        measures: The measures, by name.
        description: The audio, such as "24 test scenes of quickstart".
        file_count: The number of scenes or recordings.
        estimates: The means and gains.
        condition_estimates: The same by condition. It is empty unless there are several.
        common_estimates: The same on the files that no system lacks a score for. It is empty
            unless there are both such files and `failures`.
        common_file_count: The number of those files.
        failures: The outputs that lack scores.
        exclusions: The files on which no system could be scored.
        failed_candidates: The candidates that fail the gate of `--fail-if-worse`.
        regressions: The reasons, as sentences.
        warnings: What limits the validity of the result, as sentences.
        report_path: The page, if one was written.
    """

    def __init__(self, plan: ComparisonPlan, rows: Mapping[str, Sequence[Row]]) -> None:
        self._items = plan.item_set.items
        self._rows = rows
        self.systems = list(plan.systems)
        self.baseline, *self.candidates = self.systems
        self.measures: dict[str, Measure] = {c.name: c.measure for c in plan.measure_configs}
        self.description = plan.item_set.description
        self.file_count = len(self._items)
        self.warnings = list(plan.warnings)
        self.report_path: Path | None = None

        labels = [item.labels for item in self._items]
        self._scores = {
            name: MeasureScores.from_rows(measure, list(rows.values()), labels)
            for name, measure in self.measures.items()
        }
        self.exclusions = self._list_exclusions()
        self.failures = self._list_failures()
        self.estimates = self._compute_estimates(np.ones(self.file_count, bool))
        conditions = np.array([str(each.get("condition") or "") for each in labels])
        condition_names = sorted(set(conditions.tolist()) - {""})
        self.condition_estimates = {
            name: self._compute_estimates(conditions == name)
            for name in (condition_names if len(set(conditions)) > 1 else [])
        }
        is_common = ~np.any([each.is_missing for each in self._scores.values()], axis=(0, 1))
        is_common &= np.any([each.is_included for each in self._scores.values()], axis=0)
        self.common_file_count = int(is_common.sum())
        has_common_subset = self.failures and self.common_file_count
        self.common_estimates = self._compute_estimates(is_common) if has_common_subset else {}
        failure_counts = Counter(failure.system for failure in self.failures)
        regressions = {
            name: list_regressions(name, self.estimates[name], self.measures, failure_counts[name])
            for name in self.candidates
        }
        self.failed_candidates = [name for name in regressions if regressions[name]]
        self.regressions = [sentence for each in regressions.values() for sentence in each]

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.systems)} on {self.description}>"

    @property
    def passed(self) -> bool:
        """Whether every candidate passes the gate of `--fail-if-worse`."""
        return not self.regressions

    @cached_property
    def table(self) -> pandas.DataFrame:
        """The columns `mean`, `gain`, `gain_low` and `gain_high`, by `system` and `measure`."""
        return _create_frame(_list_records(self.estimates), ["system", "measure"])

    @cached_property
    def conditions(self) -> pandas.DataFrame:
        """Like `table`, by `condition`, `system` and `measure`."""
        records = [
            (condition, *record)
            for condition, estimates in self.condition_estimates.items()
            for record in _list_records(estimates)
        ]
        return _create_frame(records, ["condition", "system", "measure"])

    @cached_property
    def scores(self) -> pandas.DataFrame:
        """One row for each system and file, with NaN and an `error` for a missing score."""
        keys = [key for key in SCORE_TABLE_LABELS if any(i.labels.get(key) for i in self._items)]
        records = [
            (
                system,
                item.name,
                *map(item.labels.get, keys),
                *(float(row.get(name, np.nan)) for name in self.measures),
                row.get("error"),
            )
            for system, rows in self._rows.items()
            for item, row in zip(self._items, rows, strict=True)
        ]
        return pandas.DataFrame(records, columns=["system", "file", *keys, *self.measures, "error"])

    @cached_property
    def populations(self) -> dict[str, str]:
        """By measure name, what the intervals cover, such as "new talkers (4 tested)"."""
        return {
            name: scores.create_clusters(scores.is_paired).describe_population()
            for name, scores in self._scores.items()
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The output of `optenh compare --json`."""
        return {
            "baseline": self.baseline,
            "systems": _serialize_estimates(self.estimates),
            "files": self.file_count,
            "confidence": CONFIDENCE,
            "populations": self.populations,
            "conditions": {
                name: _serialize_estimates(estimates)
                for name, estimates in self.condition_estimates.items()
            },
            "worst_files": {
                system: {
                    name: [item._asdict() for item in self.find_worst_items(system, name)]
                    for name in self.measures
                }
                for system in self.candidates
            },
            "failures": [failure._asdict() for failure in self.failures],
            "excluded": [exclusion._asdict() for exclusion in self.exclusions],
            "common": _serialize_estimates(self.common_estimates),
            "passed": self.passed,
            "regressions": self.regressions,
            "warnings": self.warnings,
        }

    def find_worst_items(self, system: str, measure_name: str) -> list[WorstItem]:
        """Return the files on which a system has the smallest gains, the worst first.

        Args:
            system: One of `candidates`.
            measure_name: A key of `measures`.
        """
        system_index = self.systems.index(system)
        scores = self._scores[measure_name].scores
        gains = self._scores[measure_name].item_gains[system_index]
        return [
            WorstItem(
                file=self._items[index].name,
                baseline_score=float(scores[0, index]),
                score=float(scores[system_index, index]),
                gain=float(gains[index]) + 0.0,
            )
            for index in np.argsort(gains, kind="stable")[:WORST_ITEM_COUNT]
            if not np.isnan(gains[index])
        ]

    def get_item_scores(self, index: int) -> dict[str, dict[str, float | None]]:
        """Internal: Return the scores of one item by system name, then by measure name."""
        return {
            system: {name: rows[index].get(name) for name in self.measures}
            for system, rows in self._rows.items()
        }

    def _compute_estimates(self, is_selected: np.ndarray) -> EstimateTable:
        columns = {name: each.compute_estimates(is_selected) for name, each in self._scores.items()}
        return {
            system: {name: column[index] for name, column in columns.items()}
            for index, system in enumerate(self.systems)
        }

    def _find_item_error(self, index: int) -> str | None:
        item_rows = [rows[index] for rows in self._rows.values()]
        errors = (row["error"] for row in item_rows if row.get(ERROR_KIND_KEY) is ErrorKind.ITEM)
        return next(errors, None)

    def _list_exclusions(self) -> list[Exclusion]:
        is_included = np.all([each.is_included for each in self._scores.values()], axis=0)
        exclusions = []
        for index in np.flatnonzero(~is_included).tolist():
            item_rows = [rows[index] for rows in self._rows.values()]
            measure_errors = (row["error"] for row in item_rows if ERROR_KIND_KEY not in row)
            error = self._find_item_error(index) or next(measure_errors)
            exclusions.append(Exclusion(self._items[index].name, error))
        return exclusions

    def _list_failures(self) -> list[Failure]:
        is_missing = np.any([each.is_missing for each in self._scores.values()], axis=0)
        return [
            Failure(system, self._items[index].name, row["error"])
            for system_index, (system, rows) in enumerate(self._rows.items())
            for index, row in enumerate(rows)
            if is_missing[system_index, index]
            or (ERROR_KIND_KEY in row and not self._find_item_error(index))
        ]


def _list_records(estimates: EstimateTable) -> list[tuple[object, ...]]:
    return [
        (system, measure_name, *estimate)
        for system, row in estimates.items()
        for measure_name, estimate in row.items()
    ]


def _create_frame(records: Sequence[tuple[object, ...]], keys: list[str]) -> pandas.DataFrame:
    frame = pandas.DataFrame(records, columns=[*keys, *Estimate._fields])
    return frame.set_index(keys).astype(float)


def _serialize_estimates(estimates: EstimateTable) -> dict[str, Any]:
    return {
        system: {name: estimate._asdict() for name, estimate in row.items()}
        for system, row in estimates.items()
    }
