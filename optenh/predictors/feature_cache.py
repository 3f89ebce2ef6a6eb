"""The disk cache of labels and fixed features, with one safetensors file for each example task.

An example has one or more segments. A file stores the tensors of each as `<id>/<feature name>`,
and a JSON list with a row for each segment under the metadata key `rows`.
"""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import pandas
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from optenh._internal.filesystem import atomic_write, create_output_directory
from optenh._internal.fingerprint import compute_file_digest
from optenh._internal.progress import progress_bar
from optenh.neural.config import ModelConfig
from optenh.neural.features import Features, extract_features
from optenh.predictors.dataset import (
    EMPTY_METADATA,
    Dataset,
    Example,
    ExampleTask,
    compute_cache_key,
    generate_examples,
)

type SegmentRow = dict[str, object]


def cache_features(
    dataset: Dataset,
    model_config: ModelConfig,
    cache_directory: Path,
    *,
    worker_count: int,
    device: str,
    quiet: bool,
) -> pandas.DataFrame:
    """Generate and cache the examples that are not cached yet, and return an index of all.

    Args:
        dataset: The tasks that generate the examples.
        model_config: Selects the features.
        cache_directory: May be shared by several models.
        worker_count: The number of processes that generate examples.
        device: The PyTorch device of a pretrained encoder.
        quiet: Whether to hide the progress bar.

    Returns:
        A row for each segment. The columns are the keys of `ExampleMetadata`, and `labels`,
        `frames` (the length at 25 frames a second), `path` (the file) and `id` (within the file).
    """
    create_output_directory(cache_directory)
    feature_settings = _describe_feature_settings(model_config)
    all_paths: list[Path] = []
    pending_paths: deque[Path] = deque()
    with progress_bar("examples", dataset.task_count, quiet=quiet) as progress:

        def iterate_uncached_tasks() -> Iterator[ExampleTask]:
            for task in dataset.tasks:
                cache_key = compute_cache_key(task.cache_key, feature_settings)
                path = cache_directory / f"{cache_key}.safetensors"
                all_paths.append(path)
                if _read_rows(path) is None:
                    pending_paths.append(path)
                    yield task
                else:
                    progress.advance()

        for examples in generate_examples(iterate_uncached_tasks(), worker_count):
            _write_cache_file(pending_paths.popleft(), examples, model_config, device)
            progress.advance()
    rows = [
        EMPTY_METADATA | row | {"path": path}
        for path in all_paths
        for row in _read_rows(path) or []
    ]
    return pandas.DataFrame(rows, columns=[*EMPTY_METADATA, "labels", "frames", "path", "id"])


def load_batch(rows: pandas.DataFrame, crop_position: float) -> Features:
    """Load the features of several segments, cropped to the length of the shortest.

    Args:
        rows: Rows of the table from `cache_features`.
        crop_position: 0 keeps the start of each segment, and 1 keeps its end.

    Returns:
        Features by name, each of shape (batch, ears, frames, ...).
    """
    crop_length = rows["frames"].min()
    segments = []
    for row in rows.itertuples():
        start = round(crop_position * (row.frames - crop_length))
        features = _read_segment(row.path, row.id)
        segments.append(_crop_features(features, row.frames, start, start + crop_length))
    # Broadcasting duplicates a single ear if another segment has two.
    return {
        name: torch.stack(torch.broadcast_tensors(*(segment[name] for segment in segments)))
        for name in segments[0]
    }


def _describe_feature_settings(model_config: ModelConfig) -> list[object]:
    """Return all that determines the features of an example, for use in a cache key."""
    encoder_files = sorted(Path(model_config.encoder).glob("*.*")) if model_config.encoder else []
    return [
        model_config.model_dump(exclude={"head", "width"}),
        compute_file_digest(encoder_files),
        version("optenh"),
        *(["level"] if model_config.needs_level_feature else []),
    ]


def _crop_features(features: Features, frame_count: int, start: int, end: int) -> Features:
    """Crop along time. `frame_count`, `start` and `end` are at the network's frame rate."""
    cropped = {}
    for name, values in features.items():
        if name == "audiogram":  # It does not vary over time.
            cropped[name] = values
        else:
            frame_rate_ratio = values.shape[1] // frame_count
            cropped[name] = values[:, start * frame_rate_ratio : end * frame_rate_ratio]
    return cropped


def _write_cache_file(
    path: Path, examples: Sequence[Example], model_config: ModelConfig, device: str
) -> None:
    tensors: Features = {}
    rows: list[SegmentRow] = []
    for example in examples:
        signal = example.get_model_input(model_config)
        for features in extract_features(signal, example.listener, model_config, device):
            segment_id = len(rows)
            tensors |= {f"{segment_id}/{name}": values for name, values in features.items()}
            frame_count = _count_network_frames(features, model_config)
            row = {"labels": example.labels, "frames": frame_count, "id": segment_id}
            rows.append({**example.metadata, **row})
    with atomic_write(path, per_process=True) as temporary_path:
        save_file(tensors, temporary_path, {"rows": json.dumps(rows)})


def _count_network_frames(features: Features, model_config: ModelConfig) -> int:
    name = model_config.features[0]
    frame_count = features[name].shape[1]
    # The encoder's frames are already merged in pairs.
    return frame_count if name == "encoder" else frame_count // 2


def _read_segment(path: Path, segment_id: int) -> Features:
    prefix = f"{segment_id}/"
    with safe_open(path, "pt") as file:
        keys = file.keys()
        return {
            key.removeprefix(prefix): file.get_tensor(key) for key in keys if key.startswith(prefix)
        }


def _read_rows(path: Path) -> list[SegmentRow] | None:
    """Return the rows of a cache file, or None if it is missing or corrupt."""
    try:
        with safe_open(path, "pt") as file:
            return json.loads(file.metadata()["rows"])
    except OSError, SafetensorError:
        return None
