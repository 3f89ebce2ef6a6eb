"""The persistent cache of `validate` and `compare`, keyed by the content of the audio and code."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

import pandas
import platformdirs

from optenh._internal.fingerprint import compute_file_digest, get_code_fingerprint
from optenh._internal.progress import progress_bar
from optenh.audio.transcript_files import find_transcript
from optenh.hearing import Listener
from optenh.measures import MEASURES, MeasureConfig, batch
from optenh.measures.config import CompositeMeasureConfig, FunctionMeasureConfig
from optenh.measures.pooling import WeightedScore

type RowFactory = Callable[[Sequence[int], Sequence[MeasureConfig]], Iterable[batch.Row]]

# A change to the source of one of these optenh packages invalidates all cached scores.
SCORING_PACKAGES = ("measures", "neural", "hearing", "audio")
# The third-party distribution that computes a measure. A new version invalidates its scores.
MEASURE_DISTRIBUTIONS = {
    "pesq": "pesq",
    "pesq_nb": "pesq",
    "distill_mos": "distillmos",
    "dnsmos": "speechmos",
    "visqol": "visqol-python",
    "wer": "transformers",
}
DATABASE_NAME = "scores.db"
DATABASE_TIMEOUT_S = 30
DIGEST_LENGTH = 32


class CacheKey(NamedTuple):
    """Everything but the measure that determines the scores of one signal.

    Attributes:
        audio: Digests of the signal and its reference, or of all that they are computed from.
        listener: It counts only for the measures that take one.
        transcript: It counts only for the measures that use one.
    """

    audio: str
    listener: Listener
    transcript: str = ""


class Stimulus(NamedTuple):
    """The paths of a rated file and its reference, each empty if unknown, and its listener."""

    file: str
    reference: str
    listener: Listener

    def to_task(self) -> batch.FileTask:
        """Return the task that scores this stimulus."""
        return batch.FileTask(
            file=Path(self.file),
            reference=Path(self.reference) if self.reference else None,
            error_message="" if self.file else "no audio file is named",
            listener=self.listener,
        )


class ScoreCache:
    """An SQLite cache of scores in the user's cache directory, or in memory if that is unusable.

    Args:
        configs: The measures. Those that run user code are never cached.
        align: Whether the signals are time-aligned before scoring, which is part of the key.
    """

    def __init__(self, configs: Sequence[MeasureConfig], align: bool) -> None:
        self._fingerprints = {
            config.name: _compute_measure_fingerprint(config, align)
            for config in configs
            if _is_cacheable(config)
        }
        self._measures = {config.name: config.measure for config in configs}
        self._connection = _open_database()

    def get_scores(self, key: CacheKey) -> dict[str, float]:
        """Return the cached scores of one signal, by measure name."""
        scores = {}
        for name in self._fingerprints:
            cursor = self._connection.execute(
                "SELECT score, weight FROM weighted_scores WHERE key = ?",
                [self._format_key(key, name)],
            )
            if record := cursor.fetchone():
                score, weight = record
                scores[name] = score if weight is None else WeightedScore(score, weight)
        return scores

    def store_scores(self, key: CacheKey, scores: Mapping[str, float]) -> None:
        """Store those `scores` of one signal that are cacheable. Database errors are ignored."""
        records = [
            (self._format_key(key, name), float(score), getattr(score, "weight", None))
            for name, score in scores.items()
            if name in self._fingerprints
        ]
        with suppress(sqlite3.Error), self._connection:
            self._connection.executemany("REPLACE INTO weighted_scores VALUES (?, ?, ?)", records)

    def close(self) -> None:
        """Close the database."""
        self._connection.close()

    def _format_key(self, key: CacheKey, measure_name: str) -> str:
        measure = self._measures[measure_name]
        dependencies = [
            self._fingerprints[measure_name],
            key.audio,
            key.listener.model_dump_json(exclude_defaults=True) if measure.takes_listener else "",
            key.transcript if measure.uses_transcript else "",
        ]
        return compute_json_digest(dependencies)


def compute_json_digest(value: object) -> str:
    """Return a hexadecimal digest of nested lists and dicts, with other objects as their text."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:DIGEST_LENGTH]


def compute_audio_digest(path: Path | None) -> str:
    """Return the digest of a file's content, or a placeholder if there is no readable file."""
    if path is None:
        return "unnamed"
    try:
        return compute_file_digest([path]) if path.is_file() else "missing"
    except OSError:
        return "unreadable"


def complete_scores(
    keys: Sequence[CacheKey | None],
    configs: Sequence[MeasureConfig],
    compute_rows: RowFactory,
    *,
    align: bool,
    quiet: bool,
) -> list[batch.Row]:
    """Return the scores of each signal by measure name, computing only what the cache lacks.

    Args:
        keys: The key of each signal, or None if its scores must not be cached.
        configs: The measures.
        compute_rows: Given indices in `keys` and measures, yields a row for each index. The row
            has the scores that are defined, and may have other keys, such as `error`.
        align: Whether `compute_rows` removes each signal's delay and clock drift.
        quiet: Whether to hide the progress bar.
    """
    with closing(ScoreCache(configs, align)) as score_cache:
        rows: list[batch.Row] = [score_cache.get_scores(key) if key else {} for key in keys]
        batches = _group_by_missing_measures(rows, configs)
        with progress_bar("scoring", sum(map(len, batches.values())), quiet=quiet) as progress:
            for missing_names, indices in batches.items():
                missing_configs = [config for config in configs if config.name in missing_names]
                for index, row in zip(indices, compute_rows(indices, missing_configs), strict=True):
                    rows[index] |= row
                    if key := keys[index]:
                        score_cache.store_scores(key, row)
                    progress.advance()
    return rows


def score_stimuli(
    stimuli: Sequence[Stimulus],
    configs: Sequence[MeasureConfig],
    *,
    align: bool,
    workers: int | None,
    quiet: bool,
) -> pandas.DataFrame:
    """Score each stimulus with each measure, computing only what the cache lacks.

    Args:
        stimuli: The files to score.
        configs: The measures.
        align: Whether to remove each file's delay and clock drift relative to its reference.
        workers: The maximum number of worker processes, or None for the default.
        quiet: Whether to hide the progress bar.

    Returns:
        One row for each stimulus, with one column for each measure and the column `error`, which
        gives the reason for missing scores.
    """
    tasks = [stimulus.to_task() for stimulus in stimuli]
    get_digest = cache(compute_audio_digest)
    uses_transcript = any(config.measure.uses_transcript for config in configs)

    def create_key(task: batch.FileTask) -> CacheKey | None:
        if task.error_message:
            return None
        transcript = find_transcript(task.file, task.reference) if uses_transcript else ""
        audio = f"{get_digest(task.file)} {get_digest(task.reference)}"
        return CacheKey(audio, task.listener, transcript)

    def compute_rows(
        indices: Sequence[int], missing_configs: Sequence[MeasureConfig]
    ) -> Iterable[batch.Row]:
        return batch.score_files([tasks[i] for i in indices], missing_configs, workers, align)

    keys = list(map(create_key, tasks))
    rows = complete_scores(keys, configs, compute_rows, align=align, quiet=quiet)
    return pandas.DataFrame(rows, columns=[*(config.name for config in configs), "error"])


def _group_by_missing_measures(
    rows: Iterable[Mapping[str, float]], configs: Sequence[MeasureConfig]
) -> dict[tuple[str, ...], list[int]]:
    """Return the indices of the incomplete `rows`, grouped by the names of the missing scores."""
    batches = defaultdict(list)
    for index, row in enumerate(rows):
        missing_names = tuple(config.name for config in configs if config.name not in row)
        if missing_names:
            batches[missing_names].append(index)
    return batches


def _list_component_names(config: MeasureConfig) -> list[str]:
    if isinstance(config, CompositeMeasureConfig):
        return list(config.weights)
    return [config.base_name]


def _is_cacheable(config: MeasureConfig) -> bool:
    """Return whether the fingerprint covers all the code that computes the measure."""
    if isinstance(config, FunctionMeasureConfig):
        return False
    is_builtin = all(name in MEASURES for name in _list_component_names(config))
    return bool(config.measure.files()) or is_builtin


def _compute_measure_fingerprint(config: MeasureConfig, align: bool) -> str:
    """Return a digest of everything but the stimulus that determines a score."""
    distribution_versions = [
        distribution.version
        for name in _list_component_names(config)
        if name in MEASURE_DISTRIBUTIONS
        for distribution in distributions(name=MEASURE_DISTRIBUTIONS[name])
    ]
    dependencies = [
        config.model_dump(),
        align,
        distribution_versions,
        compute_file_digest(config.measure.files()),
        get_code_fingerprint(*SCORING_PACKAGES),
    ]
    return compute_json_digest(dependencies)


def _open_database() -> sqlite3.Connection:
    try:
        cache_directory = platformdirs.user_cache_path("optenh", ensure_exists=True)
        return _connect_to_database(cache_directory / DATABASE_NAME)
    except OSError, sqlite3.Error:
        return _connect_to_database(":memory:")


def _connect_to_database(location: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(location, timeout=DATABASE_TIMEOUT_S)
    connection.execute("PRAGMA synchronous = OFF")
    connection.execute(
        "CREATE TABLE IF NOT EXISTS weighted_scores (key TEXT PRIMARY KEY, score REAL, weight REAL)"
    )
    return connection
