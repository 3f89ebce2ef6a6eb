"""Opening a study's directory for a run: its lock, its `study.yaml`, and whether it may resume."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from optenh._internal.filesystem import (
    LOCK_FILE_NAME,
    create_output_directory,
    lock_directory,
    write_text,
)
from optenh._internal.fingerprint import compute_file_digest
from optenh.config.base import map_leaves
from optenh.config.relative_paths import relativize_paths
from optenh.config.yaml_io import dump_yaml
from optenh.errors import InputError
from optenh.scenes.base import SCENE_MODEL_VERSION, SceneSpec
from optenh.scenes.dataset import SceneSplits
from optenh.search.trial import TrialRecord
from optenh.study.config import AUDIO_PATH_KEYS, CODE_PATH_KEYS, StudyConfig, load_study_config
from optenh.study.directory import (
    JOURNAL_FILE,
    PRESET_FILE,
    STUDY_FILE,
    find_differences,
)
from optenh.study.journal import TrialJournal, read_journal
from optenh.study.provenance import FORMAT_VERSION, Provenance
from optenh.tracking.uri import find_credentials

# Recorded trials don't depend on these keys, so they may change when a study is resumed.
MUTABLE_KEYS = (
    "name",
    "trials",
    "timeout",
    "report",
    "ratings",
    "tracking",
    "time_limit",
    "independent_check",
)
AUDIO_SOURCE_KEYS = ("speech", "noise", "responses", "recordings", "interferer")
USER_CODE_KEYS = ("enhancer", "objective", "guards")


@dataclass(frozen=True, kw_only=True)
class StudyDirectory:
    """A study's directory, locked by this process.

    Attributes:
        path: The directory.
        journal: The trials recorded in it.
        study_id: Identifies the study in MLflow. It doesn't change when the study is resumed.
        provenance: That of the study as it is being run, to be saved with its configuration.
    """

    path: Path
    journal: TrialJournal
    study_id: str
    provenance: Provenance


class _Checksum(str):
    """A digest that replaces the path of audio or code in a study's identity."""


@contextmanager
def open_study_directory(
    path: Path, study: StudyConfig, splits: SceneSplits
) -> Iterator[StudyDirectory]:
    """Create and lock a study's directory. If the study can't resume in it, nothing is written.

    Args:
        path: The directory.
        study: The study to start or resume.
        splits: Its scenes.

    Raises:
        InputError: The directory is locked, or contains unrelated files or another study's trials.
    """
    _check_no_unrelated_files(path)
    provenance = Provenance(
        version=version("optenh"),
        scene_model=SCENE_MODEL_VERSION,
        start_from=_get_source_name(Path(study.start_from)) if study.start_from else None,
        audio=splits.compute_digests(),
        transcripts=_compute_transcript_digest(study, splits.tune),
        code=compute_code_digests(study),
    )
    identity = _build_identity(study, provenance)
    study_id = _compute_json_digest(identity)
    if trials := read_journal(path / JOURNAL_FILE):
        saved = Provenance.load(path)
        _check_identity(
            path, _build_identity(load_study_config(path / STUDY_FILE), saved), identity
        )
        study_id = saved.id or study_id
        history = {"extensions": saved.extensions, "start_from": saved.start_from}
        provenance = provenance.model_copy(update=history)
    provenance = provenance.model_copy(update={"id": study_id})

    create_output_directory(path)
    lock_error_message = (
        f"another optenh process is running the study in {path}; wait for it, or set a different "
        "name or --out"
    )
    with lock_directory(path, lock_error_message):
        journal = TrialJournal(path / JOURNAL_FILE)
        if journal.trials != trials:  # Another process had the lock during the checks.
            raise InputError(lock_error_message)
        journal.trials = complete_trial_params(study, trials)
        yield StudyDirectory(path=path, journal=journal, study_id=study_id, provenance=provenance)


def save_study_config(study_directory: Path, study: StudyConfig, provenance: Provenance) -> None:
    """Write `study.yaml`, with relative paths and without credentials."""
    config = study.to_dict()
    if find_credentials(study.tracking.uri or ""):
        del config["tracking"]["uri"]
    original_paths: dict[str, str] = {}
    for keys, path_filter in ((CODE_PATH_KEYS, os.path.isfile), (AUDIO_PATH_KEYS, os.path.exists)):
        sections = {key: config[key] for key in keys if key in config}
        sections, section_paths = relativize_paths(sections, study_directory, path_filter)
        config |= sections
        original_paths |= section_paths
    provenance = provenance.model_copy(update={"paths": original_paths})
    content = {"format": FORMAT_VERSION, **config, "provenance": provenance.to_dict()}
    write_text(study_directory / STUDY_FILE, dump_yaml(content))


def complete_trial_params(study: StudyConfig, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    """Return `trials` with a value for the parameters that were added after they were recorded.

    The study fixes those parameters at values that have no effect; see `migrate_saved_study`.
    """
    defaults = {name: study.get_search_space(name).default_params for name in study.enhancers}
    return [
        replace(trial, params=defaults.get(trial.enhancer, {}) | trial.params) for trial in trials
    ]


def check_scene_model(study_directory: Path, study: StudyConfig, action: str) -> None:
    """Raise InputError if a directory has trials on scenes that this version can't generate.

    Args:
        study_directory: The directory. It need not exist.
        study: Its configuration. Recordings don't depend on the scene model.
        action: What needs the scenes, for the error "cannot ACTION DIRECTORY".
    """
    if study.scenes.recordings or not read_journal(study_directory / JOURNAL_FILE):
        return
    scene_model = Provenance.load(study_directory).scene_model
    if scene_model not in (None, SCENE_MODEL_VERSION):
        raise InputError(
            f"cannot {action} {study_directory}: it used scene model {scene_model}, and this "
            f"version of optenh generates model {SCENE_MODEL_VERSION}. To continue, "
            f"{format_restart_remedy(study_directory)}"
        )


def format_restart_remedy(study_directory: Path) -> str:
    """Return the clause that says how to continue from a study that can't be resumed."""
    remedy = "run the study file with a different name or --out"
    if (study_directory / PRESET_FILE).is_file():
        remedy += f", and add `start_from: {study_directory}` to start from its parameters"
    return remedy


def _get_source_name(path: Path) -> str:
    return path.parent.name if path.name == PRESET_FILE else path.name


def compute_code_digests(study: StudyConfig) -> dict[str, str]:
    """Return a checksum of the user's code for each enhancer, objective and guard that has any."""
    source_files = [
        *((enhancer.name, enhancer.list_source_files()) for enhancer in study.enhancers.values()),
        *((measure.name, measure.files()) for measure in study.problem.measures),
    ]
    return {name: compute_file_digest(paths) for name, paths in source_files if paths}


def _compute_transcript_digest(study: StudyConfig, scenes: Iterable[SceneSpec]) -> str | None:
    if not any(measure.uses_transcript for measure in study.problem.measures):
        return None
    return _compute_json_digest([scene.get_metadata().get("transcript") for scene in scenes])


def _compute_json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _check_no_unrelated_files(path: Path) -> None:
    is_study_directory = (path / JOURNAL_FILE).exists() or (path / LOCK_FILE_NAME).exists()
    if is_study_directory or not path.is_dir():
        return
    if any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise InputError(
            f"{path} contains files that are not a study's results; set a different name or --out"
        )


def _build_identity(study: StudyConfig, provenance: Provenance) -> dict[str, Any]:
    """Return everything that the trials depend on.

    Files are identified by their checksums instead of their paths, so that they may be moved.
    """
    identity = {key: value for key, value in study.to_dict().items() if key not in MUTABLE_KEYS}
    for key in USER_CODE_KEYS:
        identity[key] = map_leaves(_strip_directory, identity[key])
    scenes = identity["scenes"]
    if isinstance(responses := scenes.get("responses"), dict):
        scenes |= {f"responses.{key}": value for key, value in responses.items() if key != "path"}
    # These paths are dropped entirely, so that an audio directory may be renamed too.
    scenes["conditions"] = map_leaves(_mask_path, scenes["conditions"])
    for key in AUDIO_SOURCE_KEYS:
        scenes[key] = _Checksum(provenance.audio.get(key))
    if provenance.transcripts:
        identity["transcripts"] = _Checksum(provenance.transcripts)
    identity["code"] = {name: _Checksum(digest) for name, digest in provenance.code.items()}
    return identity


def _is_absolute_path(value: Any) -> bool:
    return isinstance(value, str) and Path(value).is_absolute()


def _strip_directory(value: Any) -> Any:
    return Path(value).name if _is_absolute_path(value) else value


def _mask_path(value: Any) -> Any:
    return "a path" if _is_absolute_path(value) else value


def _check_identity(path: Path, saved_identity: dict[str, Any], identity: dict[str, Any]) -> None:
    differences = list(find_differences(saved_identity, identity))
    # A different seed, scene count or objective also changes checksums, so report settings first.
    for key, old, new in differences:
        if not isinstance(old, _Checksum) and not isinstance(new, _Checksum):
            raise InputError(
                f"cannot resume {path}: {key} was {old} and is now {new}. Restore the value, or "
                f"{format_restart_remedy(path)}"
            )
    if differences:
        key, old, new = differences[0]
        raise InputError(
            f"cannot resume {path}: the checksum of {key} changed from {old} to {new}. Restore "
            f"the files, or {format_restart_remedy(path)}"
        )
