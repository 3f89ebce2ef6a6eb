"""The `Measure` interface, and the input validation that all measures share."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from optenh.audio import Signal, as_signal, resample
from optenh.errors import InputError
from optenh.hearing.listener import Listener, create_missing_audiogram_error
from optenh.measures.pooling import WeightedScore

# Called as `scorer(signal)`, or as `scorer(signal, listener)` if the measure takes a listener.
type Scorer = Callable[..., float]
# What is known about a scene or a file, such as its `talker`, `snr` and `transcript`.
type Metadata = Mapping[str, Any]

WIDE_BAND_RATE_HZ = 16_000
DEFAULT_LISTENER = Listener()
NO_METADATA: Metadata = MappingProxyType({})
UNBOUNDED_RANGE = (-math.inf, math.inf)


def create_missing_reference_error(name: str) -> InputError:
    """Return the error for calling the intrusive measure `name` without a reference."""
    return InputError(
        f"{name} needs a clean reference, got none; pass one, or use a non-intrusive measure "
        "such as srmr_norm"
    )


class Direction(IntEnum):
    """Whether higher or lower scores are better: the sign of a difference that is a benefit."""

    HIGHER = 1
    LOWER = -1


class WeightedSum(NamedTuple):
    """The definition of a composite: `offset` plus each component's score times its weight."""

    components: tuple[Measure, ...]
    weights: tuple[float, ...]
    offset: float

    def combine_scores(self, scores: Iterable[float]) -> float:
        """Return the composite's score, given the score of each component.

        If a component's score is a `WeightedScore`, the result has its weight. That term is then
        pooled in the composite's mean exactly as it is pooled alone.
        """
        terms = list(zip(self.weights, scores, strict=True))
        total = self.offset + sum(weight * score for weight, score in terms)
        for _, score in terms:
            if isinstance(score, WeightedScore):
                return WeightedScore(total, score.weight)
        return total


@dataclass(frozen=True, kw_only=True)
class Measure:
    """An instrumental measure. Callers score signals through `create_scorer`.

    Attributes:
        name: Identifier in study files and column name in tables.
        label: Display name.
        summary: One-line description for `optenh list measures`.
        direction: Whether higher or lower scores are better.
        range: Lowest and highest possible score.
        margin: Non-inferiority margin: the smallest relevant degradation, in the score's unit.
            As a guard, the measure must rule out a degradation of this size.
        needs_reference: Whether the measure is intrusive. None if the reference is optional:
            `prepare` then receives one whenever it is available.
        prepare: Called as `prepare(reference, fs)`, with None for a missing reference. It does
            all the work that depends only on those two, and returns a scorer. Both receive
            float64 signals that are finite, not silent, long enough and of equal length.
        needs_audiogram: Whether an audiogram is required. None if it is optional and defaults to
            normal hearing. Unless this is False, the scorer also receives a `Listener`.
        is_binaural: If true, signals have shape (samples, 1) or (samples, 2); else (samples,).
        min_seconds: Minimum signal duration in seconds.
        max_seconds: Maximum signal duration in seconds.
        unit: Unit of the score, if it has one.
        is_fast: Whether one second of audio takes about a millisecond or less.
        rates: Sample rates in Hz that `prepare` accepts, or empty for any rate. Audio at another
            rate is resampled to the last one.
        narrow_band: For a measure that is invalid below 16 kHz, the name of its replacement.
        check: Raises SetupError if a required package or program is missing.
        files: Returns the user-supplied code and model files that the scores depend on.
        uses_metadata: If true, `prepare` is called as `prepare(reference, fs, metadata)`.
        uses_transcript: Whether it needs the spoken words: the metadata's `transcript`, or else a
            reference to transcribe.
        term_names: For a composite, the names of its components.
        weighted_sum: For a composite whose components get the same input as when they are scored
            alone, its definition. `ScoreMemo` then computes a shared component once.
    """

    name: str
    label: str
    summary: str
    direction: Direction
    range: tuple[float, float]
    margin: float
    needs_reference: bool | None
    prepare: Callable[..., Scorer]
    needs_audiogram: bool | None = False
    is_binaural: bool = False
    min_seconds: float = 0.1
    max_seconds: float = math.inf
    unit: str = ""
    is_fast: bool = False
    rates: tuple[int, ...] = ()
    narrow_band: str | None = None
    check: Callable[[], object] = lambda: None
    files: Callable[[], list[Path]] = list
    uses_metadata: bool = False
    uses_transcript: bool = False
    term_names: tuple[str, ...] = ()
    weighted_sum: WeightedSum | None = None

    @property
    def component_names(self) -> list[str]:
        """The names of a composite's components, or else only the measure's own name."""
        return list(self.term_names) or [self.name]

    @property
    def takes_listener(self) -> bool:
        """Whether the score depends on the listener."""
        return self.needs_audiogram is not False

    def format_score(self, value: float | None, sign: str = "") -> str:
        """Format a score with a resolution of about a hundredth of `margin`.

        Args:
            value: A score or a score difference. None is formatted as a dash.
            sign: Sign option of the format specification: "+" for a difference.
        """
        if value is None:
            return "–"
        decimal_count = 2 - math.floor(math.log10(self.margin))
        return f"{value:{sign}z.{decimal_count}f}"

    def check_listener(self, listener: Listener) -> None:
        """Raise InputError if the measure requires an audiogram and `listener` has none."""
        if self.needs_audiogram and not listener.audiogram:
            raise create_missing_audiogram_error(self.name)

    def check_rate(self, fs: int) -> None:
        """Raise InputError if the measure is wide-band and `fs`, in Hz, is below 16 kHz."""
        if self.narrow_band and fs < WIDE_BAND_RATE_HZ:
            raise InputError(
                f"{self.name} is a wide-band measure and the audio is at {fs} Hz; expected at "
                f"least {WIDE_BAND_RATE_HZ} Hz, or use {self.narrow_band}"
            )

    def create_scorer(
        self, reference: Signal | None, fs: int, metadata: Metadata = NO_METADATA
    ) -> Scorer:
        """Return a scorer that validates and resamples its input.

        Args:
            reference: Clean speech or None. Shape (samples,), or (samples, 1 or 2) for a
                binaural measure.
            fs: Sample rate of the reference and of the signals, in Hz.
            metadata: Describes the scene or the file.

        Returns:
            A function `scorer(signal, listener=DEFAULT_LISTENER)` of a signal that is aligned
            with `reference`. It returns a finite score, or raises InputError where the measure is
            undefined. It never returns a placeholder value.

        Raises:
            InputError: `reference` or `fs` is invalid for this measure.
            SetupError: A required package or program is missing.
        """
        self.check_rate(fs)
        self.check()
        measure_fs = fs if not self.rates or fs in self.rates else self.rates[-1]
        if self.needs_reference and reference is None:
            raise create_missing_reference_error(self.name)
        metadata_argument = (metadata,) if self.uses_metadata else ()
        if self.needs_reference is False or reference is None:
            expected_length = None
            scorer = self.prepare(None, measure_fs, *metadata_argument)
        else:
            expected_length = len(reference)
            reference_samples = self._validate_signal(reference, "the reference", fs)
            reference_samples = resample(reference_samples, fs, measure_fs)
            scorer = self.prepare(reference_samples, measure_fs, *metadata_argument)

        def compute_score(signal: Signal, listener: Listener = DEFAULT_LISTENER) -> float:
            self.check_listener(listener)
            samples = resample(self._validate_signal(signal, "the signal", fs), fs, measure_fs)
            if expected_length is not None and len(signal) != expected_length:
                raise InputError(
                    f"the signal has {len(signal)} samples and the reference {expected_length}; "
                    "align them and truncate them to equal length"
                )
            value = scorer(samples, listener) if self.takes_listener else scorer(samples)
            if not math.isfinite(value):
                raise InputError(f"{self.name} is undefined for this signal: the score is {value}")
            return value if isinstance(value, WeightedScore) else float(value)

        return compute_score

    def _validate_signal(self, signal: Signal, description: str, fs: int) -> Signal:
        """Return `signal` as contiguous float64. Errors refer to it as `description`."""
        samples = as_signal(signal, description)
        sample_count, channel_count = samples.shape
        max_channel_count = 2 if self.is_binaural else 1
        if channel_count > max_channel_count:
            raise InputError(
                f"{description} has {channel_count} channels; {self.name} accepts at most "
                f"{max_channel_count}"
            )
        if sample_count < self.min_seconds * fs:
            raise InputError(
                f"{description} lasts {1000 * sample_count / fs:.0f} ms; "
                f"{self.name} needs at least {1000 * self.min_seconds:.0f} ms"
            )
        if sample_count > self.max_seconds * fs:
            raise InputError(
                f"{description} lasts {sample_count / fs:.1f} s; {self.name} takes up to "
                f"{self.max_seconds:g} s. Split it into segments"
            )
        if not samples.any():
            raise InputError(f"{description} is silent; {self.name} needs non-zero samples")
        return np.ascontiguousarray(samples if self.is_binaural else samples[:, 0], np.float64)
