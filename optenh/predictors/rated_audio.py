"""Examples from the audio files and mean ratings of a listening test."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from optenh._internal.fingerprint import compute_file_digest
from optenh.audio import resample
from optenh.errors import InputError
from optenh.hearing import Listener
from optenh.measures import MeasureConfig
from optenh.measures.aligned_pair import AlignedPair, Recording
from optenh.neural.config import MIN_DURATION_S, SAMPLE_RATE_HZ
from optenh.predictors.dataset import (
    Dataset,
    Example,
    ExampleMetadata,
    ExampleTask,
    compute_cache_key,
    describe_measures,
)
from optenh.ratings.config import RatingsConfig
from optenh.ratings.loading import create_listener, load_rated_items

type RatedItem = Mapping[str, Any]  # A row of the table from `load_rated_items`.


def load_rated_dataset(
    config: RatingsConfig, measure_configs: Sequence[MeasureConfig], *, needs_audiogram: bool
) -> Dataset:
    """Return a task for each rated file.

    Args:
        config: The ratings and their options.
        measure_configs: Measures whose scores follow the rating in each example's labels. The
            rating of an unrated file is NaN.
        needs_audiogram: Whether to require an audiogram for each file.
    """
    rating_scale, items = load_rated_items(config)
    missing_audiogram_count = (items["audiogram"] == "").sum()
    if needs_audiogram and missing_audiogram_count:
        raise InputError(
            f"this model needs the listeners' audiograms, but {missing_audiogram_count} of "
            f"{len(items)} rated files have none; set the ratings' audiogram option"
        )
    measure_descriptions = describe_measures(measure_configs)

    def create_task(item: RatedItem) -> ExampleTask:
        paths = _get_audio_paths(item, needs_reference=bool(measure_configs))
        listener = create_listener(item["audiogram"], config)
        metadata = _create_metadata(item)
        cache_key = compute_cache_key(
            metadata,
            compute_file_digest(paths),
            item["rating"],
            listener.model_dump(),
            measure_descriptions,
        )
        load_example = partial(
            _load_rated_example,
            *paths,
            rating=item["rating"],
            listener=listener,
            measure_configs=measure_configs,
            metadata=metadata,
        )
        return ExampleTask(cache_key=cache_key, create_examples=load_example)

    tasks = [create_task(item) for item in items.to_dict("records")]
    return Dataset(tasks=tasks, task_count=len(tasks), rating_scale=rating_scale)


def _get_audio_paths(item: RatedItem, *, needs_reference: bool) -> list[Path]:
    """Return the rated file, followed by its reference if that is needed. Both must exist."""
    paths = [Path(item["file"])]
    if needs_reference:
        paths.append(Path(item["reference"]))
    for path in paths:
        if not path.is_file():
            description = path if path.name else f"the reference of {item['file']}"
            raise InputError(f"{description} does not exist; restore it, or remove its ratings")
    return paths


def _create_metadata(item: RatedItem) -> ExampleMetadata:
    path = Path(item["file"])
    utterance = item["utterance"] or Path(item["reference"] or path).stem
    return ExampleMetadata(
        utterance=utterance,
        listener=item["listener"],
        system=item["system"],
        kind=item["system"],
        input="/".join([utterance, item["condition"], item["listener"]]),
        name=path.stem,
        audio=compute_file_digest([path]),
    )


def _load_rated_example(
    path: Path,
    reference_path: Path | None = None,
    *,
    rating: float,
    listener: Listener,
    measure_configs: Sequence[MeasureConfig],
    metadata: ExampleMetadata,
) -> list[Example]:
    recording = Recording.from_file(path, str(path))
    reference = Recording.from_file(reference_path, str(reference_path)) if reference_path else None
    if len(recording.samples) < MIN_DURATION_S * recording.fs:
        raise InputError(
            f"{path} lasts {len(recording.samples) / recording.fs:.3g} s; expected at least "
            f"{MIN_DURATION_S} s. Remove its ratings"
        )
    scores = [
        AlignedPair.from_recordings(recording, reference).compute_score(config.measure, listener)
        for config in measure_configs
    ]
    signal = resample(recording.samples, recording.fs, SAMPLE_RATE_HZ).astype(np.float32)
    example = Example(
        signal=signal,
        listener=listener,
        labels=[rating, *scores],
        metadata=metadata,
        live_channel=recording.live_channel,
    )
    return [example]
