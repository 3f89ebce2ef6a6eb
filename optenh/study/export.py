"""Writing `trials.csv`, `held_out.csv`, `best.yaml` and `result.json`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from optenh._internal.filesystem import write_csv, write_text
from optenh.scenes.base import SceneKey
from optenh.search.trial import TrialRecord
from optenh.study.config import StudyConfig
from optenh.study.config_files import write_tuned_configs
from optenh.study.directory import HELD_OUT_FILE, PRESET_FILE, RESULT_FILE, TRIALS_FILE
from optenh.study.journal import TrialKey
from optenh.study.outcome import StudyOutcome
from optenh.study.preset import Preset
from optenh.study.summary import StudySummary, System

PER_CONDITION_SYSTEM = "per_condition"

type Row = dict[str, Any]


class CsvTable(NamedTuple):
    """The content of a CSV file. A row may have keys that are not among the columns."""

    columns: list[str]
    rows: list[Row]


def export_results(study_directory: Path, outcome: StudyOutcome, summary: StudySummary) -> None:
    """Write the result files. `result.json` is last, since it marks the study as finished."""
    preset = Preset.from_study(outcome.study, summary)
    summary_json = json.dumps(summary.to_dict(), indent=2, allow_nan=False)
    write_csv(study_directory / TRIALS_FILE, *build_trial_table(outcome.study, outcome.trials))
    write_csv(study_directory / HELD_OUT_FILE, *_build_held_out_table(outcome))
    preset.write_file(study_directory / PRESET_FILE)
    write_tuned_configs(study_directory, preset.enhancer, preset.params)
    write_text(study_directory / RESULT_FILE, summary_json + "\n")


def build_trial_table(study: StudyConfig, trials: Sequence[TrialRecord]) -> CsvTable:
    """Return the content of `trials.csv`: one row for each of `trials`."""
    leading_columns = ["trial", "enhancer"]
    if study.per_condition:
        leading_columns.append("condition")
    leading_columns += ["state", "eligible"]
    if study.problem.is_pareto:
        leading_columns.append("front")
    trailing_columns = [*(measure.name for measure in study.problem.measures), "scenes", "reason"]
    # A parameter of an external stage may have the name of another column.
    parameter_columns = {
        name: f"param.{name}" if name in leading_columns + trailing_columns else name
        for name in study.search
    }
    front_keys = _find_pareto_trials(study, trials)
    rows = [
        {
            "trial": trial.number,
            "enhancer": trial.enhancer,
            "condition": trial.condition,
            "state": trial.state.value,
            "eligible": trial.is_feasible,
            "front": TrialKey.from_trial(trial) in front_keys,
            "scenes": trial.scene_count,
            "reason": trial.reason,
            **{parameter_columns[name]: value for name, value in trial.params.items()},
            **trial.means,
        }
        for trial in trials
    ]
    return CsvTable([*leading_columns, *parameter_columns.values(), *trailing_columns], rows)


def _find_pareto_trials(study: StudyConfig, trials: Sequence[TrialRecord]) -> set[TrialKey]:
    """Return the trials that are on the Pareto front of their search."""
    trials_by_search = defaultdict(list)
    for trial in trials:
        trials_by_search[trial.enhancer, trial.condition].append(trial)
    return {
        TrialKey.from_trial(trial)
        for search_trials in trials_by_search.values()
        for trial in study.problem.compute_pareto_front(search_trials)
    }


def _build_held_out_table(outcome: StudyOutcome) -> CsvTable:
    """Return the content of `held_out.csv`: one row for each enhancer, system and test scene."""
    held_out = outcome.held_out
    tuning = outcome.tuning
    rows: list[Row] = []
    for enhancer, search in tuning.searches.items():
        scores_by_measure = {
            name: held_out.get_system_scores(search.baseline_trial, [search.best_trial], name)
            for name in held_out.measures
        }
        for system in System:
            scores = {name: by_system[system] for name, by_system in scores_by_measure.items()}
            rows += _generate_scene_rows(outcome, scores, enhancer=enhancer, system=system.value)
        if enhancer == tuning.selected_enhancer and tuning.per_condition_trials:
            scores = {
                name: held_out.get_scores(tuning.per_condition_trials, name)
                for name in held_out.measures
            }
            rows += _generate_scene_rows(
                outcome, scores, enhancer=enhancer, system=PER_CONDITION_SYSTEM
            )
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return CsvTable(columns, rows)


def _generate_scene_rows(
    outcome: StudyOutcome, scores: Mapping[str, np.ndarray], *, enhancer: str, system: str
) -> Iterator[Row]:
    """Yield one row for each test scene. `scores` is by measure name, shape (scenes,)."""
    rows: dict[SceneKey, Row] = {}
    for measure_name, scene_set in outcome.held_out.scene_sets.items():
        measure = outcome.held_out.measures[measure_name]
        has_word_counts = measure.uses_transcript
        for scene, score in zip(scene_set.scenes, scores[measure_name], strict=True):
            if scene.key not in rows:
                metadata = {k: v for k, v in scene.get_metadata().items() if k != "split"}
                rows[scene.key] = {
                    "scene": scene.scene_index,
                    **metadata,
                    "enhancer": enhancer,
                    "system": system,
                }
            rows[scene.key][measure_name] = float(score)
            if has_word_counts:
                word_count = outcome.held_out.weights[measure_name][scene.scene_index]
                rows[scene.key][f"{measure_name}_words"] = int(word_count)
    yield from rows.values()
