"""From ratings files to mean ratings with a score for each file and measure.

A measure that names a column of the ratings or of `config.scores` is read from that column. Any
other measure is computed from the audio.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas

from optenh.config.base import ensure_list
from optenh.errors import InputError, format_unknown_name
from optenh.measures import MEASURES, Direction, MeasureConfig, batch, parse_measure_config
from optenh.measures.adapters.command import PRESETS
from optenh.measures.api import select_measure_configs
from optenh.measures.base import WIDE_BAND_RATE_HZ
from optenh.measures.config import BaseMeasureConfig
from optenh.measures.registry import (
    list_measure_names,
    match_measure_name,
    select_measure_name_for_rate,
)
from optenh.ratings import loading
from optenh.ratings.aggregation import AggregatedRatings, aggregate_ratings
from optenh.ratings.config import RatingsConfig
from optenh.ratings.votes import SCORE_PREFIX, list_score_names
from optenh.validation.listener_verdict import ListenerVerdict, compute_listener_verdicts
from optenh.validation.score_cache import Stimulus, score_stimuli

DEFAULT_MEASURES = ("pesq", "stoi", "estoi", "ncm", "csii_mid", "llr", "fwsegsnr", "srmr_norm")
DEFAULT_AUDIOGRAM_MEASURES = ("haspi", "msbg_mbstoi", "mbstoi", "esii")
STIMULUS_COLUMNS = ["file", "reference", "audiogram"]


@dataclass(frozen=True, kw_only=True)
class ScoredRatings:
    """The input of the analysis.

    Attributes:
        ratings: One for each test and scale. Its items have a score column for each measure.
        directions: Whether higher or lower is better, by measure name.
        scoring_errors: The reason for missing scores, by audio path.
        listener_verdicts: One for each test and scale that rates a study's defaults.
    """

    ratings: list[AggregatedRatings]
    directions: dict[str, Direction]
    scoring_errors: dict[str, str]
    listener_verdicts: list[ListenerVerdict]


@dataclass(frozen=True, kw_only=True)
class _ScoreSources:
    """Where the scores come from.

    Attributes:
        column_names: The measures to read from score columns.
        computed_measures: The measures to compute from the audio, or None for the defaults.
    """

    column_names: list[str]
    computed_measures: list[Any] | None

    @property
    def needs_audio(self) -> bool:
        return not self.column_names or bool(self.computed_measures)


def load_scored_ratings(
    config: RatingsConfig, measures: Any, *, workers: int | None, quiet: bool
) -> ScoredRatings:
    """Load and aggregate the ratings, and read or compute the scores.

    The arguments are those of `optenh.validation.result.run_validation`.
    """
    requested_measures = _serialize_measures(measures)
    requested_names = [entry for entry in requested_measures or [] if isinstance(entry, str)]
    known_names = [*list_measure_names(), *PRESETS]
    votes_by_path = {
        path: loading.load_votes(path, config, known_names + requested_names)
        for path in config.paths
    }
    score_names = _list_shared_score_names(votes_by_path)
    if requested_measures is None:
        first_votes = votes_by_path[config.paths[0]]
        sources = _select_default_sources(first_votes, score_names, known_names, config)
    else:
        sources = _split_requested_measures(requested_measures, score_names)

    if sources.needs_audio:
        votes_by_path = {
            path: loading.locate_audio(votes, path, config, score_names)
            for path, votes in votes_by_path.items()
        }
    votes = loading.select_votes(loading.concatenate_votes(votes_by_path), config)
    measure_configs = []
    if sources.needs_audio:
        measure_configs = _resolve_measures(sources.computed_measures, votes, config)
    all_ratings = [
        aggregate_ratings(scale_votes, config, test=test, scale=scale)
        for (test, scale), scale_votes in votes.groupby(["test", "scale"], sort=False)
    ]
    directions = _get_column_directions(sources.column_names, known_names, config)
    directions |= {entry.name: entry.measure.direction for entry in measure_configs}

    scoring_errors: dict[str, str] = {}
    if measure_configs:
        scores, scoring_errors = _score_audio(
            all_ratings, measure_configs, config, workers=workers, quiet=quiet
        )
        all_ratings = [_join_scores(ratings, scores) for ratings in all_ratings]
    return ScoredRatings(
        ratings=all_ratings,
        directions=directions,
        scoring_errors=scoring_errors,
        listener_verdicts=compute_listener_verdicts(votes, config),
    )


def _serialize_measures(measures: Any) -> list[Any] | None:
    """Return a list in which a built-in measure's config is its name, so it can match a column."""
    if measures is None:
        return None
    return [
        entry.model_dump() if isinstance(entry, BaseMeasureConfig) else entry
        for entry in ensure_list(measures)
    ]


def _list_shared_score_names(votes_by_path: Mapping[Path, pandas.DataFrame]) -> list[str]:
    """Return the names of the score columns that every ratings file has."""
    first_names, *other_names = map(list_score_names, votes_by_path.values())
    return [name for name in first_names if all(name in names for names in other_names)]


def _select_default_sources(
    votes: pandas.DataFrame,
    score_names: list[str],
    known_names: Sequence[str],
    config: RatingsConfig,
) -> _ScoreSources:
    """Prefer columns named after measures, then the audio, then any numeric columns."""
    column_names = [name for name in score_names if name in known_names]
    if not column_names and (config.scores or not loading.has_audio(votes, config)):
        column_names = score_names
    return _ScoreSources(column_names=column_names, computed_measures=[] if column_names else None)


def _split_requested_measures(measures: list[Any], score_names: list[str]) -> _ScoreSources:
    column_names = []
    computed_measures = []
    for entry in measures:
        if isinstance(entry, str) and (column_name := match_measure_name(entry, score_names)):
            column_names.append(column_name)
        else:
            computed_measures.append(entry)
    return _ScoreSources(column_names=column_names, computed_measures=computed_measures)


def _resolve_measures(
    measures: list[Any] | None, votes: pandas.DataFrame, config: RatingsConfig
) -> list[MeasureConfig]:
    """Return the configs of `measures`, or of the defaults, checked against the rated audio."""
    unique_pairs = dict.fromkeys(zip(votes.file, votes.reference, strict=True))
    tasks = [
        batch.FileTask(Path(file), Path(reference) if reference else None)
        for file, reference in unique_pairs
    ]
    fs = batch.find_highest_rate(tasks, WIDE_BAND_RATE_HZ)
    has_reference = any(task.reference for task in tasks)
    # The maximum is a non-empty audiogram if any vote has one.
    listener = loading.create_listener(votes.audiogram.max(), config)
    if measures is None and has_reference:
        default_names = DEFAULT_AUDIOGRAM_MEASURES if listener.audiogram else DEFAULT_MEASURES
        measures = [
            select_measure_name_for_rate(name, fs) if name in MEASURES else name
            for name in default_names
        ]
    return select_measure_configs(measures, has_reference=has_reference, fs=fs, listener=listener)


def _get_column_directions(
    column_names: Sequence[str], known_names: Sequence[str], config: RatingsConfig
) -> dict[str, Direction]:
    """Return each score column's direction: from `config.lower`, its measure, or else higher."""
    directions = {}
    for name in column_names:
        if any(match_measure_name(lower_name, [name]) for lower_name in config.lower):
            directions[name] = Direction.LOWER
        elif name in known_names:
            directions[name] = parse_measure_config(name).measure.direction
        else:
            directions[name] = Direction.HIGHER
    for name in config.lower:
        if not match_measure_name(name, column_names):
            raise InputError(f"--lower: {format_unknown_name('score column', name, column_names)}")
    return directions


def _score_audio(
    all_ratings: Sequence[AggregatedRatings],
    measure_configs: Sequence[MeasureConfig],
    config: RatingsConfig,
    *,
    workers: int | None,
    quiet: bool,
) -> tuple[pandas.DataFrame, dict[str, str]]:
    """Return the score columns, indexed by `STIMULUS_COLUMNS`, and the errors by audio path."""
    keys = pandas.concat(ratings.items[STIMULUS_COLUMNS] for ratings in all_ratings)
    keys = keys.drop_duplicates()
    listeners = {
        audiogram: loading.create_listener(audiogram, config)
        for audiogram in keys.audiogram.unique()
    }
    stimuli = [
        Stimulus(file, reference, listeners[audiogram])
        for file, reference, audiogram in keys.itertuples(index=False)
    ]
    scores = score_stimuli(
        stimuli, measure_configs, align=config.align, workers=workers, quiet=quiet
    )
    scores.index = pandas.MultiIndex.from_frame(keys)
    errors = {file: str(message) for (file, *_), message in scores.pop("error").dropna().items()}
    if len(scores) and scores.isna().all(axis=None):
        file, message = min(errors.items())
        raise InputError(f"no file could be scored; the first is {file}: {message}")
    return scores.astype(float).add_prefix(SCORE_PREFIX), errors


def _join_scores(ratings: AggregatedRatings, scores: pandas.DataFrame) -> AggregatedRatings:
    items = ratings.items.drop(columns=list(scores), errors="ignore")
    return replace(ratings, items=items.join(scores, on=STIMULUS_COLUMNS))
