"""Labelled examples, and the tasks that generate them in worker processes.

The tasks come from `simulation` (one for each scene) or `rated_audio` (one for each rated file).
"""

import hashlib
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

from optenh._internal.fingerprint import compute_file_digest
from optenh._internal.worker_process import WorkerError, WorkerInputError, parallel_map
from optenh.audio import Signal
from optenh.errors import InputError, StudyError
from optenh.hearing import Listener
from optenh.measures import MeasureConfig
from optenh.neural.config import ModelConfig

GROUP_COLUMNS = ("talker", "room", "utterance", "listener", "system")


class ExampleMetadata(TypedDict, total=False):
    """What is known about an example. The keys are stored in the feature cache.

    The `GROUP_COLUMNS` define the validation split, and which test examples count as new.

    Attributes:
        input: Identifies the unprocessed signal, so that its outputs can be compared.
        kind: The class label for the system classifier.
        name: The stem of a rated file's name.
        audio: The digest of a rated file.
    """

    talker: str
    room: str
    utterance: str
    listener: str
    system: str
    input: str
    kind: str
    name: str
    audio: str


EMPTY_METADATA = dict.fromkeys(ExampleMetadata.__annotations__, "")


@dataclass(frozen=True, kw_only=True)
class Example:
    """One labelled signal.

    Attributes:
        signal: Processed audio at 16 kHz, float32, shape (samples, channels).
        listener: The listener to whom the labels apply.
        labels: One value for each target.
        live_channel: The first channel of `signal` that is not dead, as `optenh score` selects it.
    """

    signal: Signal
    listener: Listener
    labels: list[float]
    metadata: ExampleMetadata
    live_channel: int = 0

    def get_model_input(self, model_config: ModelConfig) -> Signal:
        """Return the channels of `signal` that the model gets when it is used as a measure."""
        return self.signal[:, [self.live_channel]] if model_config.ears == "first" else self.signal


@dataclass(frozen=True, kw_only=True)
class ExampleTask:
    """A unit of work and of caching: all outputs of one scene, or one rated file.

    Attributes:
        cache_key: A hash of everything on which the examples depend.
        create_examples: A picklable function that generates them.
    """

    cache_key: str
    create_examples: Callable[[], list[Example]]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A source of examples.

    Attributes:
        tasks: May be lazy, so iterate over it only once.
        task_count: The length of `tasks`.
        rating_scale: The scale of the first label if that is a rating; otherwise empty.
    """

    tasks: Iterable[ExampleTask]
    task_count: int
    rating_scale: str = ""


def compute_cache_key(*dependencies: object) -> str:
    """Return a short hash of the JSON form of `dependencies`. The order of dict keys matters."""
    return hashlib.sha256(json.dumps(dependencies, default=str).encode()).hexdigest()[:24]


def describe_measures(measure_configs: Sequence[MeasureConfig]) -> list[object]:
    """Return the settings and the file digest of each measure, for use in a cache key."""
    return [
        [config.model_dump(), compute_file_digest(config.measure.files())]
        for config in measure_configs
    ]


def generate_examples(tasks: Iterable[ExampleTask], worker_count: int) -> Iterator[list[Example]]:
    """Run `tasks` in `worker_count` processes, and yield the examples of each task in order."""
    functions = (task.create_examples for task in tasks)
    try:
        yield from parallel_map(operator.call, functions, worker_count)
    except WorkerInputError as error:
        raise InputError(str(error)) from None
    except WorkerError as error:
        raise StudyError(f"cannot generate an example: {error}") from None
