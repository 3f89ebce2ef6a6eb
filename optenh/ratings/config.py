"""The options for reading ratings, shared by `validate`, studies and predictor training."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from optenh.config.base import CaseInsensitive, ConfigModel, ResolvedPath, ensure_list
from optenh.hearing.audiogram_io import read_audiograms

ColumnRole = Literal[
    "file",
    "reference",
    "system",
    "condition",
    "utterance",
    "listener",
    "test",
    "scale",
    "rating",
    "std",
    "votes",
]


class RatingsConfig(ConfigModel):
    """Listeners' ratings, and how to read them. A path, or a list of paths, stands for `file`.

    Attributes:
        file: The ratings files: CSV, workbooks or Clarity JSON.
        scale: Use only this rating scale.
        test: Use only this listening test.
        sheet: The workbook sheet that has the ratings.
        columns: Column names by role. They override the inferred roles.
        wide: What the rating columns of a wide table represent.
        audio: The directory of the rated audio.
        references: The directory of the reference audio.
        config: The webMUSHRA configuration, which names the audio files.
        scores: A table of precomputed scores.
        lower: The score columns for which lower is better.
        exclude: The systems to exclude.
        keep_references: Whether to keep hidden references and anchors.
        screen: Whether to apply MUSHRA post-screening to the listeners.
        align: Whether to remove each file's delay and clock drift before scoring.
        mapping: The mapping from scores to ratings. The default is logistic for intelligibility
            and cubic for other scales.
        audiogram: One audiogram for all listeners, or a file with one for each listener name.
        full_scale: The level of a signal with an RMS of 1, in dB SPL.
    """

    file: Annotated[list[ResolvedPath], BeforeValidator(ensure_list)] = Field(min_length=1)
    scale: str | None = None
    test: str | None = None
    sheet: str | None = None
    columns: dict[Annotated[ColumnRole, CaseInsensitive], str] = {}
    wide: Annotated[Literal["listeners", "systems"], CaseInsensitive] | None = None
    audio: ResolvedPath | None = None
    references: ResolvedPath | None = None
    config: ResolvedPath | None = None
    scores: ResolvedPath | None = None
    lower: Annotated[list[str], BeforeValidator(ensure_list)] = []
    exclude: Annotated[list[str], BeforeValidator(ensure_list)] = []
    keep_references: bool = False
    screen: bool = True
    align: bool = True
    mapping: Annotated[Literal["cubic", "logistic"], CaseInsensitive] | None = None
    audiogram: Any = None
    full_scale: float | None = Field(None, ge=0, le=160)

    @field_validator("audiogram")
    @classmethod
    def _load_audiograms(cls, source: Any) -> list[dict[str, Any]]:
        return [audiogram.model_dump() for audiogram in read_audiograms(source)]

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Interpret a path or a list of paths as the key `file`."""
        return {"file": value} if isinstance(value, str | PathLike | list) else value

    @property
    def paths(self) -> list[Path]:
        """The ratings files, without duplicates."""
        return [Path(file) for file in dict.fromkeys(self.file)]
