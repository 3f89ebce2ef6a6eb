"""Audiograms: the hearing thresholds of each ear, in dB HL."""

from collections.abc import Mapping
from math import isfinite
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import field_validator, model_validator

from optenh.config.base import ConfigError, ConfigModel, StrippedString

MIN_FREQUENCY_HZ = 100
MAX_FREQUENCY_HZ = 20_000
# The range is slightly wider than that of an audiometer.
MIN_THRESHOLD_DB_HL = -20
MAX_THRESHOLD_DB_HL = 130
# The field for each key in the Clarity challenges' listener files.
CLARITY_FIELD_NAMES = {
    "audiogram_cfs": "frequencies",
    "audiogram_levels_l": "left",
    "audiogram_levels_r": "right",
}


class Ear(NamedTuple):
    """The audiogram of one ear. It is hashable, so it can be a cache key.

    Attributes:
        frequencies: In Hz, ascending.
        levels: The threshold at each frequency, in dB HL.
    """

    frequencies: tuple[float, ...]
    levels: tuple[float, ...]

    def interpolate_thresholds(self, frequencies_hz: ArrayLike) -> np.ndarray:
        """Return thresholds in dB HL: linear in log frequency, and constant outside the range."""
        return np.interp(np.log(frequencies_hz), np.log(self.frequencies), self.levels)


class Audiogram(ConfigModel):
    """The hearing thresholds of both ears of one listener.

    Attributes:
        name: The listener's name.
        frequencies: The audiometric frequencies in Hz, in any order.
        left: The left ear's threshold at each frequency, from -20 to 130 dB HL.
        right: The right ear's threshold at each frequency, from -20 to 130 dB HL.
    """

    name: StrippedString = "listener"
    frequencies: list[float]
    left: list[float]
    right: list[float]

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Accept the keys of the Clarity challenges' listener files."""
        if not isinstance(value, Mapping):
            return value
        return {CLARITY_FIELD_NAMES.get(key, key): item for key, item in value.items()}

    @field_validator("frequencies", "left", "right", mode="before")
    @classmethod
    def _check_values_present(cls, values: Any) -> list[Any]:
        if not isinstance(values, list | tuple | np.ndarray):
            raise ValueError(f"expected a list of numbers, one for each frequency, got {values!r}")
        for index, value in enumerate(values):
            if value is None or (isinstance(value, float) and not isfinite(value)):
                raise ValueError(
                    f"a value is missing at index {index}; add it, or remove its frequency"
                )
        return list(values)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        self._check_frequencies()
        self._check_thresholds("left", self.left)
        self._check_thresholds("right", self.right)
        return self

    def _check_frequencies(self) -> None:
        frequencies = self.frequencies
        received = "[" + ", ".join(f"{frequency:g}" for frequency in frequencies) + "]"
        if len(frequencies) < 2 or len(set(frequencies)) < len(frequencies):
            message = f"expected two or more distinct frequencies, got {received}"
            raise ConfigError(message, "frequencies")
        if min(frequencies) < MIN_FREQUENCY_HZ or max(frequencies) > MAX_FREQUENCY_HZ:
            message = (
                f"expected values in Hz, from {MIN_FREQUENCY_HZ} to {MAX_FREQUENCY_HZ}, "
                f"got {received}"
            )
            raise ConfigError(message, "frequencies")

    def _check_thresholds(self, key: str, thresholds: list[float]) -> None:
        if len(thresholds) != len(self.frequencies):
            message = f"got {len(thresholds)} values for {len(self.frequencies)} frequencies"
            raise ConfigError(message, key)
        for frequency, threshold in zip(self.frequencies, thresholds, strict=True):
            if not MIN_THRESHOLD_DB_HL <= threshold <= MAX_THRESHOLD_DB_HL:
                message = (
                    f"the threshold {threshold:g} at {frequency:g} Hz is out of range; "
                    f"expected {MIN_THRESHOLD_DB_HL} to {MAX_THRESHOLD_DB_HL} dB HL"
                )
                raise ConfigError(message, key)

    @property
    def ears(self) -> tuple[Ear, Ear]:
        """The left and the right ear."""
        return self._create_ear(self.left), self._create_ear(self.right)

    def _create_ear(self, thresholds: list[float]) -> Ear:
        points = sorted(zip(self.frequencies, thresholds, strict=True))
        frequencies, levels = zip(*points, strict=True)
        return Ear(frequencies=frequencies, levels=levels)


def _create_symmetric_audiogram(name: str, thresholds: list[float]) -> Audiogram:
    frequencies: list[float] = [250, 500, 1000, 2000, 3000, 4000, 6000, 8000]
    return Audiogram(name=name, frequencies=frequencies, left=thresholds, right=thresholds)


NORMAL_AUDIOGRAM = _create_symmetric_audiogram("normal", [0, 0, 0, 0, 0, 0, 0, 0])
# The audiogram of each severity class in the third Clarity Prediction Challenge's baseline.
SEVERITY_AUDIOGRAMS = (
    NORMAL_AUDIOGRAM,
    _create_symmetric_audiogram("mild", [10, 15, 19, 25, 28, 31, 35, 38]),
    _create_symmetric_audiogram("moderate", [20, 20, 25, 35, 40, 45, 50, 55]),
    _create_symmetric_audiogram("moderately_severe", [19, 28, 40, 52, 56, 58, 58, 63]),
)
