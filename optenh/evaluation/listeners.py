"""The `listeners` section of a study."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from optenh.config.base import CaseInsensitive, ConfigModel, ensure_list, normalize_key
from optenh.hearing import Audiogram, Listener
from optenh.hearing.audiogram_io import read_audiograms
from optenh.hearing.listener import (
    DEFAULT_MAX_LEVEL_DB_SPL,
    UNIT_RMS_DB_SPL,
    MaxOutputLevel,
    SpeechLevel,
)

MAX_LISTENERS = 200

CombineMethod = Literal["mean", "worst"]


class ListenersConfig(ConfigModel):
    """The listeners for whom a study's scores are computed.

    Audiograms in place of this section are its `audiograms`.

    Attributes:
        audiograms: The listeners' hearing losses: a severity such as `mild`, a YAML, JSON or CSV
            file, a mapping with the thresholds, or a list of those.
        combine: Whether a scene's score is the mean over the listeners, or the worst listener's.
        level: The level of the talker's direct sound, in dB SPL.
        max_level: The output limit of the `compressor` stage, in dB SPL.
    """

    audiograms: list[Audiogram] = Field([], max_length=MAX_LISTENERS)
    combine: Annotated[CombineMethod, CaseInsensitive] = "mean"
    level: SpeechLevel = UNIT_RMS_DB_SPL
    max_level: MaxOutputLevel = DEFAULT_MAX_LEVEL_DB_SPL

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Interpret any value other than this section's mapping as `audiograms`."""
        if isinstance(value, cls):
            return value
        if isinstance(value, Mapping):
            keys = {normalize_key(key) for key in value}
            if not keys or keys & cls.model_fields.keys():
                return value
        return {"audiograms": value}

    @field_validator("audiograms", mode="before")
    @classmethod
    def _read_audiograms(cls, value: Any) -> list[Audiogram]:
        sources = ensure_list(value)
        if not isinstance(sources, list | tuple):
            raise ValueError(f"expected a severity, a file or a list of those, got {value!r}")
        return [audiogram for source in sources for audiogram in read_audiograms(source)]

    def create_listeners(self) -> list[Listener]:
        """Return one `Listener` for each audiogram, or one with `audiogram=None` if it is empty."""
        audiograms: list[Audiogram | None] = [*self.audiograms] or [None]
        return [
            Listener(audiogram=audiogram, level=self.level, max_level=self.max_level)
            for audiogram in audiograms
        ]
