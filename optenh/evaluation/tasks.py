"""The requests that an executor runs on a scene."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, NamedTuple

import numpy as np

from optenh.audio import Signal
from optenh.enhancers import Params


class BaselineSystem(StrEnum):
    """A signal that is evaluated like an enhancer's output. The values appear in stored files."""

    UNPROCESSED = "unprocessed"  # The first microphone, or both ears.
    REFERENCE = "reference"  # The direct sound at the same channels.
    UNAIDED = "unaided"  # As UNPROCESSED, but without NAL-R amplification.


type System = str | BaselineSystem  # A string is the name of an enhancer.


@dataclass(frozen=True, kw_only=True)
class Task[ResultT]:
    """A request to process one scene, whose result has the type `ResultT`.

    Attributes:
        is_pinned: Whether all such tasks for a scene run in one process, even if it has replicas.
    """

    is_pinned: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class ScoreTask(Task[dict[str, float]]):
    """Returns one score of the system's output for each name in `measure_names`."""

    system: System
    params: Params = field(default_factory=dict)
    measure_names: Sequence[str]


class ScreeningResult(NamedTuple):
    """The result of a `ScreeningTask`, by measure name. Features have the shape (features,)."""

    scores: dict[str, float]
    features: dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class ScreeningTask(Task[ScreeningResult]):
    """Returns scores as `ScoreTask` does, and the proxy features for `screened_measure_names`."""

    system: System
    params: Params
    measure_names: Sequence[str]
    screened_measure_names: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class RenderTask(Task[Signal]):
    """Returns the system's output for normal hearing, shape (samples,) or (samples, 2).

    With `simulate_hearing_loss`, returns the output amplified for the first listener and then
    passed through the MSBG simulation of that listener's hearing loss.
    """

    system: System
    params: Params = field(default_factory=dict)
    simulate_hearing_loss: bool = False


@dataclass(frozen=True, kw_only=True)
class FeatureTask(Task[dict[str, float]]):
    """Returns blind estimates of the mixture's `t60` in seconds and `snr` in dB."""


@dataclass(frozen=True, kw_only=True)
class ProbeTask(Task[Signal | None]):
    """Returns an enhancer's output before any compressor, or None if it raises `InputError`.

    With `uses_other_input`, the enhancer gets a signal whose length, envelope and spectrum differ
    from the scene's, so that any state that it keeps differs too.
    """

    is_pinned = True

    system: str
    params: Params
    uses_other_input: bool = False


@dataclass(frozen=True, kw_only=True)
class ReloadTask(Task[None]):
    """Executes the user's Python files again, which resets their global state."""

    is_pinned = True
