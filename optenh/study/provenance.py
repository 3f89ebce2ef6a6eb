"""The `provenance` section of a saved `study.yaml`, and its migration from earlier formats.

A migration happens in memory. Opening a study never changes its files.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from optenh.config.yaml_io import read_yaml, validate_config
from optenh.study.directory import STUDY_FILE

FORMAT_VERSION = 2  # Of a study's directory.
FORMAT_1_SCENE_MODEL = 1


class Provenance(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """What produced a study's trials, other than its configuration.

    Attributes:
        id: Identifies the study in MLflow. It doesn't change when the study is resumed.
        version: The version of optenh that last ran the study. Format 1 doesn't record it.
        scene_model: The `SCENE_MODEL_VERSION` that its scenes were generated with.
        extensions: How often `trials` was raised after the study had a result.
        start_from: The name of the result that its defaults were taken from.
        audio: The checksum of each audio source, by its key under `scenes`.
        transcripts: The checksum of the tuning scenes' transcripts, if the search used them.
        code: The checksum of the user's code, by enhancer or measure.
        paths: The absolute path that each relative path in the file had when it was saved.
    """

    id: str | None = None
    version: str | None = None
    scene_model: int | None = None
    extensions: int = 0
    start_from: str | None = None
    audio: dict[str, str] = {}
    transcripts: str | None = None
    code: dict[str, str] = {}
    paths: dict[str, str] = {}

    @classmethod
    def load(cls, study_directory: Path) -> Self:
        """Read the provenance of a study directory of any format."""
        path = study_directory / STUDY_FILE
        return cls.from_study_content(read_yaml(path), str(path))

    @classmethod
    def from_study_content(cls, content: Any, origin: str) -> Self:
        """Return the provenance in a parsed study file; empty if optenh didn't save the file."""
        section = content.get("provenance") if isinstance(content, Mapping) else None
        if isinstance(section, Mapping) and content.get("format") == 1:
            section = _migrate_format_1(section)
        return validate_config(cls, section or {}, f"{origin}: provenance")

    def to_dict(self) -> dict[str, Any]:
        """Return the section as it is saved."""
        return {key: value for key, value in self.model_dump().items() if value not in (None, {})}


def _migrate_format_1(section: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 has `id`, `code`, and the audio checksums beside them. Its paths are absolute."""
    audio = {key: value for key, value in section.items() if key not in ("id", "code")}
    return {
        "id": section.get("id"),
        "scene_model": FORMAT_1_SCENE_MODEL,
        "audio": audio,
        "code": section.get("code", {}),
    }
