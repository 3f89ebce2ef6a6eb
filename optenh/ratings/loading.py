"""Loading ratings files together with their audio paths, audiograms and precomputed scores."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas

from optenh.audio.io import AUDIO_SUFFIXES
from optenh.errors import InputError, format_unknown_name
from optenh.hearing import Listener
from optenh.measures.registry import list_measure_names, match_measure_name
from optenh.ratings.aggregation import aggregate_ratings
from optenh.ratings.audio_lookup import (
    fill_missing_references,
    fill_system_outputs,
    mark_reference_copies,
    resolve_audio_paths,
)
from optenh.ratings.columns import INTELLIGIBILITY, QUALITY, normalize_scale_name
from optenh.ratings.config import RatingsConfig
from optenh.ratings.formats import clarity, webmushra
from optenh.ratings.formats.detection import read_votes
from optenh.ratings.score_table import join_score_table
from optenh.ratings.votes import SCORE_PREFIX, list_score_names

MAX_PROBED_FILE_COUNT = 100


class RatedItems(NamedTuple):
    """The name of a rating scale, and one row for each file that was rated on it."""

    scale: str
    items: pandas.DataFrame


def load_rated_items(config: RatingsConfig) -> RatedItems:
    """Return the files of one test with absolute audio paths and their mean ratings.

    The scale is quality if the test has it, and otherwise its first scale. `items` is as in
    `AggregatedRatings`, except for a single Clarity file: then it is as in
    `clarity.read_responses`, and unlabelled signals are included with a NaN rating.
    """
    first_path, *other_paths = config.paths
    if clarity.is_clarity_file(first_path) and not other_paths:
        responses = clarity.read_responses(first_path, _get_audio_directory(first_path, config))
        return RatedItems(INTELLIGIBILITY, locate_audio(responses, first_path, config))

    votes_by_path = {path: load_votes(path, config, list_measure_names()) for path in config.paths}
    votes_by_path = {
        path: locate_audio(votes, path, config) for path, votes in votes_by_path.items()
    }
    votes = select_votes(concatenate_votes(votes_by_path), config)
    scale = QUALITY if (votes.scale == QUALITY).any() else votes.scale.iloc[0]
    if scale != INTELLIGIBILITY and votes.test.nunique() > 1:
        raise InputError(
            f"the ratings of several tests ({', '.join(votes.test.unique())}) are not on one "
            "scale; select one with the option test"
        )
    ratings = aggregate_ratings(votes[votes.scale == scale], config, test="", scale=scale)
    return RatedItems(scale, ratings.items)


def load_votes(path: Path, config: RatingsConfig, measure_names: Sequence[str]) -> pandas.DataFrame:
    """Read one ratings file, and add what `config.config`, `.audiogram` and `.scores` supply.

    Args:
        path: The ratings file.
        config: The reading options.
        measure_names: A score column that matches one of these names is renamed to that spelling.

    Returns:
        A votes table. Its audio paths are not resolved yet; see `locate_audio`.
    """
    votes = read_votes(path, config, measure_names)
    if config.config:
        votes = webmushra.add_stimulus_paths(votes, Path(config.config))
    elif config.audio:
        votes = fill_system_outputs(votes, Path(config.audio))
    votes = fill_missing_references(votes)
    if config.audiogram:
        votes = _add_audiograms(votes, config.audiogram)
    if config.scores:
        votes = join_score_table(votes, Path(config.scores))

    canonical_columns = {
        SCORE_PREFIX + name: SCORE_PREFIX + (match_measure_name(name, measure_names) or name)
        for name in list_score_names(votes)
    }
    votes = votes.rename(columns=canonical_columns)
    # A column from `config.scores` replaces the ratings file's column for the same measure.
    return votes.loc[:, ~votes.columns.duplicated(keep="last")]


def create_listener(audiogram_json: str, config: RatingsConfig) -> Listener:
    """Return a `Listener` with the ratings' calibration and a vote's `audiogram`, if not empty."""
    full_scale = config.full_scale
    if full_scale is None and all(map(clarity.is_clarity_file, config.paths)):
        full_scale = clarity.FULL_SCALE_DB_SPL
    audiogram = json.loads(audiogram_json) if audiogram_json else None
    return Listener(audiogram=audiogram, full_scale=full_scale)


def has_audio(votes: pandas.DataFrame, config: RatingsConfig) -> bool:
    """Return whether `config` locates audio, or files in the first ratings file's `votes` exist."""
    if config.audio or config.config:
        return True
    directory = _get_audio_directory(config.paths[0], config)
    return any((directory / name).is_file() for name in votes.file.unique()[:MAX_PROBED_FILE_COUNT])


def locate_audio(
    votes: pandas.DataFrame, path: Path, config: RatingsConfig, score_names: Sequence[str] = ()
) -> pandas.DataFrame:
    """Return `votes` with absolute paths in `file` and `reference`.

    Args:
        votes: The votes of one ratings file.
        path: That file.
        config: Supplies the audio and reference directories.
        score_names: The available score columns, which an error message offers instead of audio.

    Raises:
        InputError: None of the rated files exists.
    """
    score_hint = f" Its numeric columns are {', '.join(score_names)}." if score_names else ""
    file_names = votes.file[votes.file != ""]
    if file_names.empty:
        raise InputError(
            f"{path} names no audio files to score.{score_hint} Give a column with --column "
            "file=HEADING, a directory of SYSTEM/UTTERANCE.wav files with --audio, scores with "
            "--scores, or webMUSHRA's configuration with --config"
        )
    audio_directory = _get_audio_directory(path, config)
    reference_directory = Path(config.references) if config.references else None
    votes = resolve_audio_paths(votes, audio_directory, reference_directory)
    if not any(Path(file).is_file() for file in votes.file.unique()):
        example = file_names.iloc[0]
        qualifier = "" if Path(example).suffix.lower() in AUDIO_SUFFIXES else " as audio"
        raise InputError(
            f"none of the files in {path}, such as {example}, matches exactly one file in "
            f"{audio_directory}{qualifier}.{score_hint} Give their directory with --audio, or "
            "scores with --scores. If several systems use one file name, name each subdirectory "
            "after its system"
        )
    return mark_reference_copies(votes)


def concatenate_votes(votes_by_path: Mapping[Path, pandas.DataFrame]) -> pandas.DataFrame:
    """Concatenate the votes of several ratings files, keeping their tests distinct.

    An unnamed test is named after its file, or after the directory of a `ratings.*` file. A name
    that an earlier file uses gets the path appended.
    """
    used_names: set[str] = set()
    tables = []
    for path, votes in votes_by_path.items():
        default_name = path.parent.name if path.stem.casefold() == "ratings" else path.stem
        test_names = {}
        for test in votes.test.unique():
            name = test or default_name
            test_names[test] = f"{name} ({path})" if name in used_names else name
        used_names.update(test_names.values())
        tables.append(votes.assign(test=votes.test.map(test_names)))
    return pandas.concat(tables, ignore_index=True)


def select_votes(votes: pandas.DataFrame, config: RatingsConfig) -> pandas.DataFrame:
    """Return the votes of `config.test` and `config.scale`, and check `config.exclude`."""
    if config.test:
        votes = _select_by_label(votes, "test", config.test)
    if config.scale:
        votes = _select_by_label(votes, "scale", normalize_scale_name(config.scale))
    systems = {name.casefold(): name for name in votes.system.unique()}
    for name in config.exclude:
        if name.casefold() not in systems:
            raise InputError(f"--exclude: {format_unknown_name('system', name, systems.values())}")
    return votes


def _select_by_label(votes: pandas.DataFrame, column: str, label: str) -> pandas.DataFrame:
    is_selected = votes[column].str.casefold() == label.casefold()
    if not is_selected.any():
        raise InputError(format_unknown_name(column, label, votes[column].unique()))
    return votes[is_selected]


def _add_audiograms(
    votes: pandas.DataFrame, audiograms: Sequence[dict[str, Any]]
) -> pandas.DataFrame:
    """Assign a single audiogram to all listeners, or several audiograms by listener name."""
    if len(audiograms) == 1:
        return votes.assign(audiogram=json.dumps(audiograms[0]))
    json_by_name = {audiogram["name"].casefold(): json.dumps(audiogram) for audiogram in audiograms}
    votes = votes.assign(audiogram=votes.listener.str.casefold().map(json_by_name))
    unmatched_listeners = votes.listener[votes.audiogram.isna()]
    if not unmatched_listeners.empty:
        message = format_unknown_name("listener", unmatched_listeners.iloc[0], json_by_name)
        raise InputError(f"--audiogram: {message}")
    return votes


def _get_audio_directory(path: Path, config: RatingsConfig) -> Path:
    """Return the directory that the audio paths in the ratings file `path` are relative to."""
    if config.audio:
        return Path(config.audio)
    if config.config:
        return webmushra.get_audio_directory(Path(config.config))
    if clarity.is_clarity_file(path):
        return clarity.find_data_directory(path)
    return path.parent
