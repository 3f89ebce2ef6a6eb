"""One system's output for one item: computing or reading it, and scoring it.

These functions may run in worker processes. On a study's scenes, they score as the study does. On
recordings in files, they score as `optenh score` does.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path

import numpy as np

from optenh.audio import Signal
from optenh.audio.alignment import MAX_MISSING_S
from optenh.audio.io import AudioReader
from optenh.comparison.items import Item
from optenh.comparison.systems import DirectorySystem, PresetSystem, System, UnprocessedSystem
from optenh.errors import InputError, SetupError
from optenh.evaluation.listeners import ListenersConfig
from optenh.evaluation.scoring import Amplification, OutputScorer, to_ear_channels
from optenh.hearing import Listener
from optenh.measures import Measure, MeasureConfig
from optenh.measures.aligned_pair import AlignedPair, Recording
from optenh.measures.batch import Row, compute_scores
from optenh.results import enhance_files
from optenh.scenes.base import Scene, SceneSpec
from optenh.study.preset import Preset

ERROR_KIND_KEY = "error kind"  # In a row. No measure has this name.
OUTPUT_NAME = "the output"


class ErrorKind(Enum):
    """Why a row has no scores at all."""

    ITEM = auto()  # The input or the reference is unusable, which is no system's failure.
    OUTPUT = auto()  # The output is missing or unusable.


class UnusableItemError(InputError):
    """An item's input or reference cannot be used."""


@dataclass(frozen=True, slots=True)
class OutputTask:
    """The output of one system for one item.

    Attributes:
        system: The system.
        item: The item.
        path: For a `DirectorySystem`, its file for the item.
        rendered_scene: The audio of the item's scene. `map_outputs` sets it.
    """

    system: System
    item: Item
    path: Path | None = None
    rendered_scene: Scene | None = None


@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    """The settings that all outputs share.

    Attributes:
        align: Whether to remove the delay and clock drift of audio in files.
        listener: The listener for recordings in files.
        scene_listeners: The listeners for a study's scenes.
    """

    align: bool
    listener: Listener
    scene_listeners: ListenersConfig


def score_output(
    task: OutputTask, configs: Sequence[MeasureConfig], options: ScoringOptions
) -> Row:
    """Return the defined scores by name, and as `error` the reasons for the others."""
    try:
        pair = load_output(task, options)
    except SetupError:
        raise
    except InputError as error:
        return create_error_row(error)
    if task.item.scene:
        return compute_scores(_create_scene_scorer(task, pair, options), configs)
    item = task.item
    sources = {
        "file": task.path or item.input_path,
        "reference": item.reference_path,
        "transcript": item.transcript,
    }
    metadata = {**item.labels, **{key: str(value) for key, value in sources.items() if value}}
    compute_score = partial(pair.compute_score, listener=options.listener, metadata=metadata)
    return compute_scores(compute_score, configs)


def create_error_row(error: Exception) -> Row:
    """Return the row of an output that has no scores because of `error`."""
    kind = ErrorKind.ITEM if isinstance(error, UnusableItemError) else ErrorKind.OUTPUT
    return {"error": str(error), ERROR_KIND_KEY: kind}


def load_output(task: OutputTask, options: ScoringOptions) -> AlignedPair:
    """Return the output, aligned with the reference.

    For a scene, the output is that before any compressor, both signals have one channel for each
    ear, and the input replaces a missing reference.

    Raises:
        UnusableItemError: The item's input or reference cannot be used.
        InputError: The output cannot be read or computed.
    """
    item = task.item
    if item.scene:
        return _load_scene_output(task, item.scene, options.align)
    reference = None
    if item.reference_path:
        with _convert_to_item_error():
            reference = Recording.from_file(item.reference_path, "the reference")
    return AlignedPair.from_recordings(_load_recording(task), reference, options.align)


def check_duration(
    duration_s: float, expected_duration_s: float, tolerance_s: float = MAX_MISSING_S
) -> None:
    """Raise InputError if an output is truncated. Dropping noisy audio could improve its score."""
    if duration_s < expected_duration_s - tolerance_s:
        raise InputError(
            f"the file is truncated: it lasts {duration_s:.2f} s of {expected_duration_s:.2f} s"
        )


def get_scene_mics(preset: Preset, scene: Scene) -> np.ndarray | list[list[float]] | None:
    """Return the positions of the scene's microphones if they are known, else the preset's."""
    return preset.mics if scene.mics is None else scene.mics


@contextmanager
def _convert_to_item_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise UnusableItemError(str(error)) from None


def _load_recording(task: OutputTask) -> Recording:
    if task.path:
        return Recording.from_file(task.path, OUTPUT_NAME)
    input_path = task.item.input_path
    assert input_path and not isinstance(task.system, DirectorySystem)
    if isinstance(task.system, PresetSystem):
        return _enhance_file(task.system.preset, input_path)
    with _convert_to_item_error():
        with AudioReader(input_path) as reader:
            channels = task.system.channel_map.get_indices(reader.channel_count)
        return Recording.from_file(input_path, "the input", channels)


def _enhance_file(preset: Preset, path: Path) -> Recording:
    recording, fs = enhance_files.check_recording(preset, enhance_files.Recording([path]))
    with recording.open_reader() as reader:
        blocks = enhance_files.enhance_blocks(
            preset.without_channel_map(), reader, on_fault=lambda fault: None
        )
        return Recording.from_array(np.concatenate(list(blocks)), fs, OUTPUT_NAME)


def _load_scene_output(task: OutputTask, spec: SceneSpec, align: bool) -> AlignedPair:
    scene = task.rendered_scene
    assert scene
    input_signal = scene.mixture[:, : spec.reference_channel_count]
    reference = input_signal if scene.reference is None else to_ear_channels(scene.reference)
    match task.system:
        case UnprocessedSystem():
            pair = AlignedPair(signal=input_signal, reference=reference, fs=scene.fs)
        case PresetSystem(preset):
            output = _enhance_scene(preset, scene)
            pair = AlignedPair(signal=output, reference=reference, fs=scene.fs)
        case DirectorySystem():
            assert task.path
            recording = Recording.from_file(task.path, OUTPUT_NAME)
            check_duration(len(recording.samples) / recording.fs, len(reference) / scene.fs)
            reference_recording = Recording(reference.astype(np.float64), scene.fs)
            pair = AlignedPair.from_recordings(recording, reference_recording, align)
    channels = [0, -1] if spec.is_binaural else [pair.signal_channel]
    return replace(pair, signal=pair.signal[:, channels], signal_channel=0)


def _enhance_scene(preset: Preset, scene: Scene) -> Signal:
    pipeline = preset.pipeline
    mics = get_scene_mics(preset, scene)
    processor = pipeline.without_compressor.prepare(scene.mixture, scene.fs, mics)
    output = processor(pipeline.resolve_params(preset.params))
    if not (np.isfinite(output).all() and output.any()):
        raise InputError(f"{OUTPUT_NAME} is silent or not finite")
    return to_ear_channels(output)


def _create_scene_scorer(
    task: OutputTask, pair: AlignedPair, options: ScoringOptions
) -> Callable[[Measure], float]:
    assert task.item.scene and pair.reference is not None
    scorer = OutputScorer(
        input_signal=pair.reference,
        reference=pair.reference if task.item.scene.has_reference else None,
        fs=pair.fs,
        listeners=options.scene_listeners.create_listeners(),
        combine=options.scene_listeners.combine,
        metadata=task.item.labels,
    )
    amplification = Amplification.NALR
    params = None
    if isinstance(task.system, PresetSystem) and task.system.preset.enhancer.has_compressor:
        amplification = Amplification.COMPRESSOR
        params = task.system.preset.pipeline.resolve_params(task.system.preset.params)

    def compute_score(measure: Measure) -> float:
        scores = scorer.compute_scores(pair.signal, {measure.name: measure}, amplification, params)
        return scores[measure.name]

    return compute_score
