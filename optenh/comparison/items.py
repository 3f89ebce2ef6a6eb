"""The scenes or recordings on which systems are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from optenh.scenes.base import SceneSpec
from optenh.study.config import StudyConfig

# The label of items that have the same clean reference, and are therefore correlated.
SHARED_REFERENCE_LABEL = "shared_reference"


@dataclass(frozen=True, kw_only=True, slots=True)
class Item:
    """A study's test scene, or a recording in files.

    Attributes:
        name: A relative path. It names the item in the results, and its file in a system's
            directory.
        aliases: Other paths that its file in a system's directory may have.
        labels: Those that are known of `condition`, `talker`, `room` and so on.
        scene: The scene, or None for a recording in files.
        input_path: The file with the unprocessed recording, if there is one.
        reference_path: The file with the clean reference, if there is one.
        transcript: The spoken words, or an empty string.
        error_message: If not empty, the reason why no system can be scored on the item.
    """

    name: str
    aliases: Sequence[str] = ()
    labels: Mapping[str, object] = field(default_factory=dict)
    scene: SceneSpec | None = None
    input_path: Path | None = None
    reference_path: Path | None = None
    transcript: str = ""
    error_message: str = ""


@dataclass(frozen=True, kw_only=True)
class ItemSet:
    """The items of a comparison.

    Attributes:
        items: At least one item.
        description: What they are, such as "24 test scenes of quickstart".
        has_references: Whether they have clean references.
        study: The study whose test scenes they are, or None.
        unsplit_table: The table that lists them, unless its column `split` selected them.
        warnings: What limits the validity of results on them, as sentences.
    """

    items: Sequence[Item]
    description: str
    has_references: bool
    study: StudyConfig | None = None
    unsplit_table: Path | None = None
    warnings: Sequence[str] = ()


def format_count(count: int, noun: str) -> str:
    """Return text such as "1 file" or "2 files"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
