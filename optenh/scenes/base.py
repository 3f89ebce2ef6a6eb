"""Types that simulated, measured and recorded scenes share."""

import hashlib
import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from optenh.audio import Signal

# Increment this when a configuration and a seed yield different simulated or measured scenes.
SCENE_MODEL_VERSION = 2

logger = logging.getLogger(__name__)
_collected_warnings: ContextVar[list[str]] = ContextVar("collected_warnings")


class Split(StrEnum):
    """The scenes that the search is evaluated on, or those that are held out for the verdict."""

    TUNE = "tune"
    TEST = "test"


class SceneKey(NamedTuple):
    """Identifies a scene within a study.

    `kind` is the name of the specification's class. It distinguishes a recording from the
    simulated fallback scene that has the same split and index.
    """

    kind: str
    split: Split
    scene_index: int


@dataclass(frozen=True)
class Scene:
    """The audio of one scene.

    Attributes:
        mixture: Microphone signals, shape (samples, channels).
        reference: Direct sound at channel 0, shape (samples,); at both ears in a binaural scene,
            shape (samples, 2); or None for a recording without a reference.
        fs: Sample rate in Hz.
        mics: Nominal microphone positions in metres, shape (channels, 3), or None if they are
            unknown. Enhancers never receive the true positions.
    """

    mixture: Signal
    reference: Signal | None
    fs: int
    mics: np.ndarray | None


@dataclass(frozen=True, kw_only=True)
class SceneSpec(ABC):
    """Everything that determines a scene, including source audio, so that workers read no files.

    Attributes:
        split: The split that the scene belongs to.
        scene_index: Index within the split.
        condition: Name of the acoustic condition.
        talker: Name of the target talker.
        fs: Sample rate in Hz.
        nominal_mics: Becomes `Scene.mics`.
        is_binaural: Whether the two microphones are in a listener's ears.
    """

    split: Split
    scene_index: int
    condition: str
    talker: str
    fs: int
    nominal_mics: np.ndarray | None
    is_binaural: bool = False

    @property
    def key(self) -> SceneKey:
        """A hashable identifier that is unique within a study."""
        return SceneKey(type(self).__name__, self.split, self.scene_index)

    @property
    def has_reference(self) -> bool:
        """Whether the rendered scene has a clean reference."""
        return True

    @property
    def reference_channel_count(self) -> int:
        """The number of channels of the reference: one for each ear that is scored."""
        return 2 if self.is_binaural else 1

    def get_metadata(self) -> dict[str, object]:
        """Return the scene's labels and parameters, as stored in result.json and the CSV files."""
        return {"condition": self.condition, "talker": self.talker, "split": str(self.split)}

    @abstractmethod
    def get_sources(self) -> dict[str, list[Signal | str]]:
        """Return the source signals and labels, by the configuration key that selects them."""

    @abstractmethod
    def render_audio(self) -> Scene:
        """Compute the scene's audio. The result is deterministic."""


def compute_source_digests(specs: Iterable[SceneSpec]) -> dict[str, str]:
    """Return a digest of the source audio for each configuration key, independent of its paths."""
    hashes: dict[str, hashlib._Hash] = defaultdict(hashlib.sha256)
    for spec in specs:
        for key, sources in spec.get_sources().items():
            for source in sources:
                hashes[key].update(source.encode() if isinstance(source, str) else source.tobytes())
    return {key: content_hash.hexdigest()[:16] for key, content_hash in hashes.items()}


def report_warning(message: str) -> None:
    """Log a warning about the scenes. Within `collect_warnings`, also store it, without repeats."""
    warnings = _collected_warnings.get([])
    if message not in warnings:
        warnings.append(message)
        logger.warning(message)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the messages of `report_warning` in this context."""
    warnings: list[str] = []
    with _collected_warnings.set(warnings):
        yield warnings
