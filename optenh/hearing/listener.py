"""A listener: an audiogram, and the calibration from digital amplitude to sound pressure level."""

from typing import Annotated, Any, Self, overload

import numpy as np
from pydantic import Field, field_validator

from optenh.audio import Signal
from optenh.config import yaml_io
from optenh.config.base import ConfigModel
from optenh.errors import InputError
from optenh.hearing.audiogram import NORMAL_AUDIOGRAM, Audiogram, Ear
from optenh.hearing.audiogram_io import read_audiogram

UNIT_RMS_DB_SPL = 65.0  # The level of a calibrated signal with an RMS of 1.
DEFAULT_MAX_LEVEL_DB_SPL = 100.0

# Field types for levels in dB SPL.
SpeechLevel = Annotated[float, Field(ge=20, le=110)]
MaxOutputLevel = Annotated[float, Field(ge=60, le=135)]


def create_missing_audiogram_error(name: str) -> InputError:
    """Return the error for the measure or stage `name` when the listener has no audiogram."""
    return InputError(
        f"{name} needs an audiogram; give a file, or one of normal, mild, moderate and "
        "moderately_severe (--audiogram, or listeners: in a study)"
    )


class Listener(ConfigModel):
    """The hearing thresholds and presentation levels of one listener.

    Attributes:
        audiogram: A severity such as `moderate`, a file, `FILE:NAME`, or a mapping of thresholds.
        level: The speech level in dB SPL, to which the speech is scaled whatever its RMS.
        full_scale: The level in dB SPL of a signal with an RMS of 1. If set, `level` is ignored.
        max_level: The maximum output level of a compressor, in dB SPL.
    """

    audiogram: Audiogram | None = None
    level: SpeechLevel = UNIT_RMS_DB_SPL
    full_scale: float | None = Field(None, ge=0, le=160)
    max_level: MaxOutputLevel = DEFAULT_MAX_LEVEL_DB_SPL

    @field_validator("audiogram", mode="before")
    @classmethod
    def _read_audiogram(cls, source: Any) -> Audiogram:
        return read_audiogram(source)

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Create a listener from a user's field values, raising InputError for an invalid one."""
        return yaml_io.validate_config(cls, options)

    def compute_calibration_gain(self, speech: Signal) -> float:
        """Return the linear gain that calibrates `speech` and any signal on the same scale."""
        if self.full_scale is not None:
            return 10 ** ((self.full_scale - UNIT_RMS_DB_SPL) / 20)
        rms = np.sqrt(np.mean(np.square(speech, dtype=float)))
        return float(10 ** ((self.level - UNIT_RMS_DB_SPL) / 20) / (rms or 1))

    def calibrate_to(self, speech: Signal) -> Self:
        """Return a copy with `full_scale` set so that the RMS of `speech` is `level` dB SPL.

        An existing `full_scale` is kept.
        """
        full_scale = UNIT_RMS_DB_SPL + 20 * np.log10(self.compute_calibration_gain(speech))
        return self.model_copy(update={"full_scale": full_scale})

    @overload
    def assign_channels(self, signal: Signal, /) -> list[tuple[Ear, int]]: ...

    @overload
    def assign_channels(self, first: Signal, second: Signal, /) -> list[tuple[Ear, int, int]]: ...

    def assign_channels(self, *signals: Signal) -> list[Any]:
        """Return each ear, left first, followed by the index of its channel in each signal.

        Args:
            *signals: Shape (samples, channels). A mono signal is presented to both ears.

        Returns:
            Two tuples, or one if both ears have the same thresholds and the same channels.
        """
        assignments = []
        for ear_index, ear in enumerate((self.audiogram or NORMAL_AUDIOGRAM).ears):
            channels = [min(ear_index, signal.shape[1] - 1) for signal in signals]
            if (ear, *channels) not in assignments:
                assignments.append((ear, *channels))
        return assignments
