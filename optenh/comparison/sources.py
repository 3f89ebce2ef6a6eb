"""Reading the items from a study, a table of recordings, or directories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas

from optenh._internal.tables import Table
from optenh.audio.io import AUDIO_SUFFIXES, find_audio_files
from optenh.comparison.items import Item, ItemSet, format_count
from optenh.comparison.labels import complete_labels, strip_common_directory
from optenh.comparison.matching import match_files
from optenh.config.base import normalize_name
from optenh.config.yaml_io import YAML_SUFFIXES, read_yaml
from optenh.errors import InputError
from optenh.measures.batch import FileTask, find_file_tasks
from optenh.scenes.base import SCENE_MODEL_VERSION, SceneSpec, Split
from optenh.scenes.dataset import SceneSplits, sample_scene_splits
from optenh.scenes.export import get_audio_name
from optenh.scenes.recorded import SPLIT_ALIASES, RecordedSceneSpec
from optenh.scenes.recording_table import find_listed_transcript, read_recording_table
from optenh.study.config import load_study_config
from optenh.study.directory import JOURNAL_FILE, RESULT_FILE, STUDY_FILE
from optenh.study.provenance import Provenance

# The headers of the further columns whose values form clusters, as `normalize_name` spells them.
CLUSTER_COLUMN_ALIASES = {
    "noise_recording": ("noiserecording", "noisefile", "noiseid"),
    "interferer_recording": ("interfererrecording", "interfererfile"),
}

type DirectoryListing = Mapping[str, FileTask]  # By path relative to the directory, with slashes.


def load_items(source: Path, reference: Path | None) -> ItemSet:
    """Return the items of `--on`: a study, a table, or a directory of unprocessed recordings."""
    if not source.exists():
        raise InputError(f"--on: {source} doesn't exist; check the path")
    if source.suffix.lower() in AUDIO_SUFFIXES and source.is_file():
        raise InputError(f"--on: {source} is one audio file; expected a directory, table or study")
    is_study_directory = (source / JOURNAL_FILE).is_file() or (source / STUDY_FILE).is_file()
    if source.is_dir() and not is_study_directory:
        return _load_input_directory(source, reference)
    if reference:
        raise InputError(f"--on {source} determines the references; omit --ref")
    if is_study_directory:
        return _load_test_scenes(source / STUDY_FILE)
    if source.suffix.lower() in YAML_SUFFIXES:
        return _load_test_scenes(source)
    return _load_table(source)


def list_directory(directory: Path, reference: Path | None) -> DirectoryListing:
    """Return the audio files in `directory`, each with its reference as `optenh score` finds it."""
    tasks = find_file_tasks([directory], reference)
    return {task.file.relative_to(directory).as_posix(): task for task in tasks}


def merge_listings(listings: Sequence[DirectoryListing], reference: Path | None) -> ItemSet:
    """Return an item for each file that at least one of the systems' directories has."""
    items: list[Item] = []
    for listing in listings:
        matches = set(match_files(items, list(listing)))
        items += [_create_item(name, task) for name, task in listing.items() if name not in matches]
    return _create_directory_items(items, format_count(len(items), "file"), reference)


def _load_input_directory(directory: Path, reference: Path | None) -> ItemSet:
    if study_path := next(directory.glob(f"*/{RESULT_FILE}"), None):
        raise InputError(f"--on: {directory} contains results; did you mean {study_path.parent}?")
    items = [
        replace(_create_item(name, task), input_path=task.file)
        for name, task in list_directory(directory, reference).items()
    ]
    description = f"{format_count(len(items), 'recording')} in {directory}"
    return _create_directory_items(items, description, reference)


def _create_item(name: str, task: FileTask) -> Item:
    return Item(name=name, reference_path=task.reference, error_message=task.error_message)


def _create_directory_items(
    items: Sequence[Item], description: str, reference: Path | None
) -> ItemSet:
    usable_items = [item for item in items if not item.error_message]
    if not usable_items:
        raise InputError(f"no file has a reference; for {items[0].name}, {items[0].error_message}")
    usable_items = complete_labels(usable_items, infer_conditions=True)
    warnings = _check_talkers(usable_items, "put each talker's files in a subdirectory talker-NAME")
    if reference and reference.is_dir():
        unused_paths = set(find_audio_files(reference)) - {item.reference_path for item in items}
        if unused_paths:
            warnings.append(
                f"No file matches {format_count(len(unused_paths), 'reference')} in {reference}, "
                f"such as {min(unused_paths).relative_to(reference)}."
            )
    return ItemSet(
        items=[*usable_items, *(item for item in items if item.error_message)],
        description=description,
        has_references=reference is not None,
        warnings=warnings,
    )


def _check_talkers(items: Sequence[Item], remedy: str) -> list[str]:
    if any(item.labels.get("talker") for item in items):
        return []
    return [
        "The talkers are unknown, so the intervals are too narrow for new talkers if several files "
        f"have the same one. To name them, {remedy}."
    ]


def _load_table(path: Path) -> ItemSet:
    """Return the test rows if the table has any, and otherwise all rows."""
    table, rows = read_recording_table(path)
    is_test = rows.split.map(normalize_name).isin(SPLIT_ALIASES[Split.TEST])
    if is_test.any():
        rows = rows[is_test].copy()
    label_columns = ["condition", "talker", "room"]
    for column, aliases in CLUSTER_COLUMN_ALIASES.items():
        if (index := table.find_column(*aliases)) is not None:
            rows[column] = table.cells[index]
            label_columns.append(column)
    short_names = strip_common_directory([path.parent / name for name in rows.file])
    items = [
        _create_listed_item(table, row, short_name, label_columns)
        for (_, row), short_name in zip(rows.iterrows(), short_names, strict=True)
    ]
    items = complete_labels(items, infer_conditions=False)
    noun = "test recording" if is_test.any() else "recording"
    return ItemSet(
        items=items,
        description=f"{format_count(len(items), noun)} in {path}",
        has_references=items[0].reference_path is not None,
        unsplit_table=None if is_test.any() else path,
        warnings=_check_talkers(items, f"add a column talker to {path.name}"),
    )


def _create_listed_item(
    table: Table, row: pandas.Series, short_name: str, label_columns: Sequence[str]
) -> Item:
    directory = table.path.parent
    return Item(
        name=row.file,
        aliases=[short_name],
        labels={column: row[column] for column in label_columns if row[column]},
        input_path=directory / row.file,
        reference_path=directory / row.reference if row.reference else None,
        transcript=find_listed_transcript(table, row) if row.transcript else "",
    )


def _load_test_scenes(study_path: Path) -> ItemSet:
    study = load_study_config(study_path)
    splits = sample_scene_splits(study.scenes, study.seed)
    return ItemSet(
        items=list(map(_create_scene_item, splits.test)),
        description=f"{format_count(len(splits.test), 'test scene')} of {study.name}",
        has_references=splits.test[0].has_reference,
        study=study,
        warnings=_check_provenance(study_path, splits),
    )


def _create_scene_item(scene: SceneSpec) -> Item:
    """Return an item with the name that `optenh simulate` gives it, and a recording's own name."""
    metadata = scene.get_metadata()
    names = [get_audio_name(scene)]
    if isinstance(scene, RecordedSceneSpec):
        directory, separator, short_name = scene.name.partition("/")
        names = [scene.name, *names, short_name if separator else directory]
    return Item(
        name=names[0],
        aliases=[*names[1:], Path(get_audio_name(scene)).name],
        labels=metadata,
        scene=scene,
        transcript=str(metadata.get("transcript", "")),
    )


def _check_provenance(study_path: Path, splits: SceneSplits) -> list[str]:
    """Return a warning if `splits` are not the scenes on which a saved study was evaluated."""
    provenance = Provenance.from_study_content(read_yaml(study_path), str(study_path))
    is_recorded = isinstance(splits.test[0], RecordedSceneSpec)
    if not is_recorded and provenance.scene_model not in (None, SCENE_MODEL_VERSION):
        cause = "This version of optenh simulates scenes differently from the study's version"
    elif provenance.audio and provenance.audio != splits.compute_digests():
        cause = "The study's audio files have changed"
    else:
        return []
    return [f"{cause}, so these test scenes are not those in its report."]
