"""Single test scenes of a finished study: their scores and their example audio."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from optenh.audio import Signal
from optenh.audio.io import read_audio
from optenh.evaluation.tasks import BaselineSystem
from optenh.results.result import Result
from optenh.study.directory import (
    HEARING_LOSS_PREFIX,
    HELD_OUT_FILE,
    get_example_path,
    require_result_file,
)
from optenh.study.examples import (
    SystemScores,
    find_first_scenes,
    find_worst_scenes,
    get_exported_system,
)
from optenh.study.export import PER_CONDITION_SYSTEM
from optenh.study.summary import System

# By key of a scene's metadata.
DESCRIPTION_FORMATS = {
    "t60": "T60 {t60:.3g} s",
    "distance": "{distance:.3g} m",
    "response": "response {response}",
    "snr": "{noise} noise at {snr:.3g} dB SNR",
    "sir": "an interferer at {sir:.3g} dB SIR",
    "talker": "talker {talker}",
    "utterance": "{utterance}",
}


@dataclass(frozen=True, kw_only=True)
class ExampleScene:
    """A test scene with the audio of each system. A system's key is its label in the report.

    Attributes:
        index: The column `scene` of `held_out.csv`.
        metadata: Its condition, talker, SNR and so on.
        scores: By system, then by measure name. None marks a missing score.
        fs: Sample rate in Hz.
        signals: By system, at equal levels, shape (samples, channels). It is empty if the study's
            directory has no audio of this scene.
        hearing_loss_signals: By system, after the simulation of the first listener's hearing loss.
            It is empty for a study without an audiogram.
    """

    index: int
    metadata: Mapping[str, Any]
    scores: Mapping[str, Mapping[str, float | None]]
    fs: int
    signals: Mapping[str, Signal]
    hearing_loss_signals: Mapping[str, Signal]

    @property
    def description(self) -> str:
        """The scene's acoustics and sources, such as "T60 0.4 s, 1.5 m, talker ann"."""
        return ", ".join(
            text.format_map(self.metadata)
            for key, text in DESCRIPTION_FORMATS.items()
            if self.metadata.get(key) not in (None, "")
        )


def load_example_scenes(result: Result) -> list[ExampleScene]:
    """Return the first test scene of each condition, regardless of its scores.

    Args:
        result: The study.
    """
    conditions = list(result.study_summary.conditions)
    scores = load_scene_scores(result)
    scenes = [_load_scene(result, i, scores) for i in find_first_scenes(result.study_summary)]
    return sorted(scenes, key=lambda scene: conditions.index(scene.metadata["condition"]))


def load_worst_scenes(result: Result) -> list[ExampleScene]:
    """Return the test scenes on which the exported parameters gain least, the worst first.

    Args:
        result: The study.
    """
    scores = load_scene_scores(result)
    exported_system = get_exported_system(result.study_summary)
    indices = find_worst_scenes(scores, exported_system, result.study.problem.objectives)
    return [_load_scene(result, index, scores) for index in indices]


def get_system_labels(result: Result) -> dict[str, str]:
    """Return the label of each system of the selected enhancer that differs from the others."""
    summary = result.study_summary
    labels: dict[str, str] = {System.UNPROCESSED: "Unprocessed", System.DEFAULTS: "Defaults"}
    if summary.exported_trial > 0:
        labels[System.TUNED] = "Tuned"
    elif result.best_trial.number > 0:
        labels[System.TUNED] = f"Trial {result.best_trial.number}"
    if get_exported_system(summary) == PER_CONDITION_SYSTEM:
        labels[PER_CONDITION_SYSTEM] = "By condition"
    return labels


def load_scene_scores(result: Result) -> SystemScores:
    """Return the selected enhancer's scores in `held_out.csv`, with NaN for a missing one.

    Measures that were scored on simulated scenes in place of recordings are omitted.
    """
    summary = result.study_summary
    rows: dict[tuple[str, int], dict[str, str]] = {}
    path = require_result_file(result.folder, HELD_OUT_FILE)
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for row in csv.DictReader(file):
            # An apostrophe marks text that a spreadsheet would take for a formula.
            if row["enhancer"].removeprefix("'") == result.enhancer:
                # A later row with the same index is that of a simulated scene.
                rows.setdefault((row["system"], int(row["scene"])), row)
    scene_indices = range(len(summary.scenes))
    return {
        system: {
            name: np.array([rows[system, i].get(name) or np.nan for i in scene_indices], float)
            for name in summary.held_out
            if name not in summary.simulated_for
        }
        for system in get_system_labels(result)
    }


def _load_scene(result: Result, index: int, scores: SystemScores) -> ExampleScene:
    labels = get_system_labels(result)
    hearing_loss_labels = {BaselineSystem.UNAIDED: "Unaided", **labels}
    hearing_loss_labels[System.UNPROCESSED] = "NAL-R alone"
    return ExampleScene(
        index=index,
        metadata=result.study_summary.scenes[index],
        scores={
            label: {name: _get_score(values, index) for name, values in scores[system].items()}
            for system, label in labels.items()
        },
        fs=result.study.scenes.sample_rate,
        signals=_read_signals(result, index, {**labels, BaselineSystem.REFERENCE: "Reference"}),
        hearing_loss_signals=_read_signals(result, index, hearing_loss_labels, HEARING_LOSS_PREFIX),
    )


def _get_score(scores: np.ndarray, index: int) -> float | None:
    return None if np.isnan(scores[index]) else float(scores[index])


def _read_signals(
    result: Result, index: int, labels: Mapping[str, str], prefix: str = ""
) -> dict[str, Signal]:
    paths = {
        label: get_example_path(result.folder, index, prefix + system)
        for system, label in labels.items()
    }
    return {label: read_audio(path)[0] for label, path in paths.items() if path.exists()}
