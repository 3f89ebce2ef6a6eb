"""Scenes that are the user's recordings, and their division into tuning and test splits."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas
from scipy.sparse import coo_array, csgraph

from optenh._internal.tables import Table
from optenh.audio import Signal, resample
from optenh.audio.alignment import MAX_DELAY_S, estimate_delay, remove_delay
from optenh.audio.drift import estimate_drift, remove_drift
from optenh.config.base import normalize_name
from optenh.errors import InputError
from optenh.measures.aligned_pair import find_live_channel
from optenh.scenes.base import Scene, SceneSpec, Split, report_warning
from optenh.scenes.config import SceneConfig
from optenh.scenes.grouping import GroupKind, find_explicit_labels, split_groups
from optenh.scenes.recording_table import (
    MAX_DURATION_S,
    find_listed_transcript,
    list_ignored_columns,
    read_listed_audio,
    read_listed_duration,
    read_recording_table,
)

MIN_RECORDING_COUNTS = {Split.TUNE: 2, Split.TEST: 4}
MIN_RECOMMENDED_TEST_COUNT = 10
MAX_ALIGNMENT_S = 120  # Of each file, for finding the delay between a recording and its reference.
GROUP_COLUMNS = ("talker", "room", "reference")  # No value of these may occur in both splits.
SPLIT_ALIASES = {
    Split.TUNE: ("tune", "tuning", "train", "training", "dev", "val", "valid", "validation"),
    Split.TEST: ("test", "testing", "eval", "evaluation", "heldout", "holdout"),
}


@dataclass(frozen=True, kw_only=True)
class RecordedSceneSpec(SceneSpec):
    """One of the user's recordings.

    Attributes:
        name: The file's path as listed in the table.
        room: The room's label, or an empty string.
        scene: The loaded audio.
        transcript: The words in the loaded audio, or an empty string if they are unknown.
    """

    name: str
    room: str
    scene: Scene
    transcript: str = ""

    @property
    def has_reference(self) -> bool:
        """Whether the table lists a reference for the recording."""
        return self.scene.reference is not None

    def get_metadata(self) -> dict[str, object]:
        """Add the names of the file and of the room, and any transcript."""
        metadata = super().get_metadata() | {"utterance": self.name, "room": self.room}
        return metadata | ({"transcript": self.transcript} if self.transcript else {})

    def get_sources(self) -> dict[str, list[Signal | str]]:
        """Return the recording, its reference and its condition."""
        reference = "" if self.scene.reference is None else self.scene.reference
        return {"recordings": [self.scene.mixture, reference, self.condition]}

    def render_audio(self) -> Scene:
        """Return the loaded audio."""
        return self.scene


def split_recordings(
    table_path: Path, config: SceneConfig, rng: np.random.Generator
) -> dict[Split, list[SceneSpec]]:
    """Load the recordings of each split. Where possible, the splits share no talker or room.

    Args:
        table_path: The table that lists the recordings. Its column `split` is used if present.
        config: Provides the sample rate, the array, and the maximum size of each split.
        rng: Random number generator.
    """
    table, rows = read_recording_table(table_path)
    if ignored_columns := list_ignored_columns(table):
        report_warning(
            f"Ignored these columns of {table.path.name}: {', '.join(ignored_columns)}. The "
            f"columns that are read are {', '.join(rows.columns)}."
        )
    rows = _fill_groups_from_paths(rows)
    if (rows.talker == "").all():
        report_warning(
            f"{table.path.name} has no column talker, so a talker may be in both tune and test."
        )
    if (rows.split != "").any():
        row_splits = _parse_split_column(table, rows)
    else:
        row_splits = _sample_row_splits(table, rows, rng)
    specs: dict[Split, list[SceneSpec]] = {}
    for split in Split:
        split_rows = rows[row_splits == split.value]
        if len(split_rows) < MIN_RECORDING_COUNTS[split]:
            raise InputError(
                f"{table.name}: the {split} split has {len(split_rows)} of {len(rows)} recordings; "
                f"at least {MIN_RECORDING_COUNTS[split]} are required. Add recordings with other "
                "talker and room values"
            )
        selected_rows = _select_rows(split_rows, split, config.get_scene_count(split), rng)
        specs[split] = [
            RecordedSceneSpec(
                split=split,
                scene_index=scene_index,
                condition=row.condition or "recorded",
                talker=row.talker,
                fs=config.sample_rate,
                nominal_mics=config.mics,
                is_binaural=config.is_binaural,
                name=row.file,
                room=row.room,
                scene=_load_scene(table, line_number, row, config),
                transcript=_load_transcript(table, line_number, row),
            )
            for scene_index, (line_number, row) in enumerate(selected_rows.iterrows())
        ]
    test_count = len(specs[Split.TEST])
    if test_count < MIN_RECOMMENDED_TEST_COUNT:
        report_warning(
            f"Only {test_count} recordings are held out, so only a large improvement is detectable."
        )
    return specs


def _fill_groups_from_paths(rows: pandas.DataFrame) -> pandas.DataFrame:
    """Fill an absent column `talker` or `room` if the paths follow a convention that states it."""
    rows = rows.copy()
    for kind in (GroupKind.TALKER, GroupKind.ROOM):
        if (rows[kind.value] == "").all():
            rows[kind.value] = (
                find_explicit_labels(rows.file.tolist(), kind)
                or find_explicit_labels(rows.reference.tolist(), kind)
                or ""
            )
    return rows


def _select_rows(
    rows: pandas.DataFrame, split: Split, max_count: int, rng: np.random.Generator
) -> pandas.DataFrame:
    """Return up to `max_count` random rows, taken round-robin from the conditions."""
    if len(rows) > max_count:
        report_warning(
            f"Using {max_count} of {len(rows)} recordings; raise scenes.{split} for more."
        )
    shuffled = rows.iloc[rng.permutation(len(rows))]
    rank_in_condition = shuffled.groupby("condition").cumcount()
    return shuffled.iloc[np.argsort(rank_in_condition, kind="stable")].head(max_count)


def _parse_split_column(table: Table, rows: pandas.DataFrame) -> pandas.Series:
    """Return the split that the table specifies for each row, after checking for leakage."""
    split_by_alias = {alias: split.value for split in Split for alias in SPLIT_ALIASES[split]}
    row_splits = rows.split.str.normalize("NFKC").map(normalize_name).map(split_by_alias)
    invalid_values = rows.split[row_splits.isna()]
    if not invalid_values.empty:
        message = f"the split must be tune or test, got '{invalid_values.iloc[0]}'"
        raise table.create_error(invalid_values.index[0], message)
    is_test = row_splits == Split.TEST.value
    for column in GROUP_COLUMNS:
        shared_values = (set(rows[column][is_test]) & set(rows[column][~is_test])) - {""}
        if shared_values:
            raise InputError(
                f"{table.name}: the {column} {min(shared_values)} is in both tune and test, so it "
                "is not held out; correct the column split, or remove it"
            )
    return row_splits


def _sample_row_splits(
    table: Table, rows: pandas.DataFrame, rng: np.random.Generator
) -> pandas.Series:
    """Return a split for each row, or an empty string for a row that neither split can use."""
    for column in ("talker", "room"):
        if rows[column].nunique() == 1 and rows[column].iloc[0]:
            report_warning(
                f"{table.path.name} has one {column}, so the verdict holds for that {column} only."
            )
    columns = [column for column in GROUP_COLUMNS if rows[column].nunique() > 1]
    groups = _find_independent_groups(rows, columns)
    if groups.nunique() > 1:
        return _assign_splits(groups, rng)

    # All rows are connected, as in a crossed design. Split each column separately, and use only
    # the rows on which the columns agree.
    has_one_talker_per_reference = rows.groupby("reference").talker.nunique().max() == 1
    if "talker" in columns and "reference" in columns and has_one_talker_per_reference:
        columns.remove("reference")
    row_splits = _assign_splits(rows[columns[0]] if columns else rows.file, rng)
    for column in columns[1:]:
        row_splits = row_splits.where(row_splits == _assign_splits(rows[column], rng), "")
    if unused_count := (row_splits == "").sum():
        report_warning(
            f"{unused_count} of {len(rows)} recordings are not used, because they would put one "
            f"{' or '.join(columns)} in both tune and test."
        )
    return row_splits


def _find_independent_groups(rows: pandas.DataFrame, columns: list[str]) -> pandas.Series:
    """Label the connected components of the graph that links rows with a common group value."""
    row_indices = pandas.Series(np.arange(len(rows)), rows.index)
    # Link each row to itself, and to the first row with the same value in each column.
    neighbors = [row_indices]
    neighbors += [row_indices.groupby(rows[column]).transform("min") for column in columns]
    edge_starts = np.tile(row_indices, len(neighbors))
    edge_ends = np.concatenate(neighbors)
    adjacency = coo_array(
        (np.ones(len(edge_starts)), (edge_starts, edge_ends)), shape=(len(rows), len(rows))
    )
    _, component_labels = csgraph.connected_components(adjacency, directed=False)
    return pandas.Series(component_labels, rows.index).astype(str)


def _assign_splits(labels: pandas.Series, rng: np.random.Generator) -> pandas.Series:
    """Return a split for each row. Rows with equal labels get the same one."""
    groups = split_groups(Counter(labels), rng)
    return labels.map({label: split.value for split in Split for label in groups[split]})


def _load_transcript(table: Table, line_number: Hashable, row: pandas.Series) -> str:
    """Return the row's transcript, unless it has words that are not in the loaded audio."""
    transcript = find_listed_transcript(table, row)
    if transcript and read_listed_duration(table, line_number, row.file) > MAX_DURATION_S:
        return ""
    return transcript


def _read_recording_and_reference(
    table: Table, line_number: Hashable, row: pandas.Series, config: SceneConfig
) -> list[Signal]:
    """Return the recording and any reference at the study's rate, shape (samples, channels).

    Long files lose an equal duration, since `estimate_delay` searches as far as the lengths differ.
    """
    names = [name for name in (row.file, row.reference) if name]
    durations_s = [read_listed_duration(table, line_number, name) for name in names]
    if durations_s[0] > MAX_DURATION_S:
        report_warning(
            f"Only the first {MAX_DURATION_S} s of each recording in {table.path.name} are used. "
            "To use the rest, cut the longer recordings into several files."
        )
    surplus_s = max(min(durations_s) - MAX_DURATION_S - MAX_DELAY_S, 0)
    signals = []
    for name, duration_s in zip(names, durations_s, strict=True):
        read_s = min(duration_s - surplus_s, MAX_ALIGNMENT_S)
        samples, file_fs = read_listed_audio(table, line_number, name, config.channel_map, read_s)
        signals.append(resample(samples, file_fs, config.sample_rate))
    return signals


def _load_scene(
    table: Table, line_number: Hashable, row: pandas.Series, config: SceneConfig
) -> Scene:
    fs = config.sample_rate
    mics = config.mics
    recording, *references = _read_recording_and_reference(table, line_number, row, config)
    mixture = recording[: MAX_DURATION_S * fs].copy()
    if mics is not None and len(mics) != mixture.shape[1]:
        raise table.create_error(
            line_number,
            f"{row.file} has {mixture.shape[1]} channels and scenes.array has {len(mics)} "
            "microphones; they must match",
        )
    if config.is_binaural and not mixture.any(axis=0).all():
        raise table.create_error(line_number, f"{row.file} has a silent ear; remove the row")
    # Alignment and the unprocessed scores use channel 0, so that must be a working microphone.
    channel = 0 if config.is_binaural else find_live_channel(mixture, fs)
    if channel:
        report_warning(
            f"The first microphone is dead in at least one recording of {table.path.name}. There, "
            "the first working one takes its role, and the dead ones become the last channels."
        )
        mixture = np.roll(mixture, -channel, axis=1)
        mics = None if mics is None else np.roll(mics, -channel, axis=0)
    reference = None
    if references:
        reference = _align_reference(references[0], recording[:, channel], len(mixture), config)
    if not mixture.any() or (reference is not None and not reference.any()):
        raise table.create_error(
            line_number,
            f"{row.file} has no speech in its first {MAX_DURATION_S} s, which is the part that is "
            "used; remove the pause at its start",
        )
    return Scene(mixture=mixture, reference=reference, fs=fs, mics=mics)


def _align_reference(
    reference: Signal, recording: Signal, length: int, config: SceneConfig
) -> Signal:
    """Return `Scene.reference` for the first `length` samples of `recording`, shape (samples,).

    The reference is shifted and not the recording, whose start enhancers estimate the noise from.
    """
    fs = config.sample_rate
    reference = reference[:, [0, -1] if config.is_binaural else [find_live_channel(reference, fs)]]
    reference = remove_drift(reference, estimate_drift(reference[:, 0], recording, fs))
    delay = estimate_delay(recording, reference[:, 0], fs)
    reference = remove_delay(reference, -delay, length)
    return reference if config.is_binaural else reference[:, 0]
