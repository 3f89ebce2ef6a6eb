"""`optenh.score`: scoring arrays, files and directories."""

import logging
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optenh.audio.transcript_files import clean_transcript, find_transcript, read_transcript
from optenh.config.base import ensure_list
from optenh.config.yaml_io import resolve_include
from optenh.errors import InputError
from optenh.hearing import Listener
from optenh.measures import batch
from optenh.measures.aligned_pair import AlignedPair, Recording
from optenh.measures.base import WIDE_BAND_RATE_HZ, create_missing_reference_error
from optenh.measures.config import MeasureConfig, deduplicate_measure_configs, parse_measure_config
from optenh.measures.registry import select_measure_name_for_rate
from optenh.measures.score_memo import ScoreMemo
from optenh.measures.transcripts import check_transcripts, get_truth_source

if TYPE_CHECKING:
    import pandas

DEFAULT_INTRUSIVE_MEASURES = ("pesq", "stoi")
DEFAULT_HEARING_AID_MEASURES = ("haspi", "hasqi")
DEFAULT_NON_INTRUSIVE_MEASURES = ("srmr", "srmr_norm", "srmr_norm_30")

logger = logging.getLogger(__name__)


class Scores(dict[str, float]):
    """Scores by measure name.

    Attributes:
        delay_ms: Delay of the signal relative to the reference, or None without a reference.
        drift_ppm: Clock drift of the signal, positive if its delay grows, or None without a
            reference.
        wer_truth: What word errors were counted against: "transcript", or "reference" for the
            model's transcript of the reference. None if no measure counts them.
    """

    delay_ms: float | None = None
    drift_ppm: float | None = None
    wer_truth: str | None = None


def score(
    signal: Any,
    fs: int | None = None,
    reference: Any = None,
    measures: Any = None,
    audiogram: Any = None,
    *,
    level: float | None = None,
    full_scale: float | None = None,
    reference_fs: int | None = None,
    transcript: str | PathLike[str] | None = None,
    align: bool = True,
    workers: int | None = None,
) -> Any:
    """Score a signal, a file, or many files.

    The first channel that has more than hiss is scored without level normalisation; binaural
    measures use both channels of a two-channel signal. With a reference, the signal's delay and
    clock drift are removed, it is truncated to the reference's length, and both are resampled to
    the lower of their rates.

    Args:
        signal: An array of shape (samples,) or (samples, channels), a file, a directory, or a
            list of paths.
        fs: Sample rate of an array in Hz. For a file, the rate is read from its header.
        reference: Clean speech: an array, a file, or a directory of files with the same names.
        measures: Names, functions or settings. The default is PESQ and STOI with a reference,
            HASPI and HASQI with a reference and an audiogram, and otherwise the SRMR variants.
        audiogram: A file, a severity name, or a dict of `frequencies`, `left` and `right`.
        level: The reference's level in dB SPL, by default 65. The signal keeps its relative gain.
        full_scale: Alternative to `level`: the level in dB SPL of a signal with an RMS of 1.
        reference_fs: Sample rate of a reference array in Hz, if it differs from `fs`.
        transcript: The spoken words, or the path of a `.txt` file with them, for `wer`. By
            default, a text file beside the signal's or the reference's file is used.
        align: If false, the delay and the clock drift are taken to be 0.
        workers: Maximum number of processes for many files; by default one for each core.

    Returns:
        For an array or a file, a dict of scores with the attributes `delay_ms` and `drift_ppm`.
        For a directory or a list, a DataFrame with a row for each file; its column `error`
        explains missing scores.

    Raises:
        InputError: A measure is undefined for the array or the file.
    """
    listener = Listener.from_options(audiogram=audiogram, level=level, full_scale=full_scale)
    transcript = _resolve_transcript(transcript)
    is_list = isinstance(signal, list | tuple) and bool(signal) and all(map(_is_path, signal))
    if is_list or (_is_path(signal) and Path(signal).is_dir()):
        inputs = [Path(path) for path in (signal if is_list else [signal])]
        return _score_many_files(
            inputs,
            reference,
            measures,
            listener,
            transcript=transcript,
            workers=workers,
            align=align,
        )

    recording = _load_recording(signal, fs, "the signal")
    if _is_path(signal) and _is_path(reference):
        reference = _find_reference_file(Path(signal), Path(reference))
    reference_recording = None
    if reference is not None:
        reference_fs = reference_fs or fs or recording.fs
        reference_recording = _load_recording(reference, reference_fs, "the reference")
    pair = AlignedPair.from_recordings(recording, reference_recording, align)
    configs = select_measure_configs(
        measures, has_reference=reference is not None, fs=pair.fs, listener=listener
    )
    metadata = batch.read_metadata(
        file=Path(signal) if _is_path(signal) else None,
        reference=Path(reference) if _is_path(reference) else None,
        transcript=transcript,
    )
    memo = ScoreMemo(partial(pair.compute_score, listener=listener, metadata=metadata))
    scores = Scores({config.name: memo.get_score(config.measure) for config in configs})
    if any(config.measure.uses_transcript for config in configs):
        scores.wer_truth = get_truth_source(metadata)
    scores.delay_ms = pair.delay_ms
    scores.drift_ppm = pair.drift_ppm
    return scores


def plan_file_scoring(
    inputs: Sequence[Path],
    reference: Path | None,
    measures: Any,
    listener: Listener,
    transcript: str = "",
) -> tuple[list[batch.FileTask], list[MeasureConfig]]:
    """Return a task for each audio file, and the measures to compute.

    Args:
        inputs: Audio files and directories.
        reference: One reference file, a directory of references, or None.
        measures: As for `score`.
        listener: The listener of every task.
        transcript: The words of every file. If empty, each file's are looked up beside it.

    Raises:
        InputError: A problem that would make every file fail.
    """
    tasks = [
        task._replace(listener=listener, transcript=transcript)
        for task in batch.find_file_tasks(inputs, reference)
    ]
    fs = batch.find_highest_rate(tasks, sufficient_rate=WIDE_BAND_RATE_HZ)
    configs = select_measure_configs(
        measures, has_reference=reference is not None, fs=fs, listener=listener
    )
    if any(config.measure.uses_transcript for config in configs):
        _check_file_transcripts(tasks, configs, has_references=reference is not None)
    return tasks, configs


def select_measure_configs(
    measures: Any, *, has_reference: bool, fs: int, listener: Listener
) -> list[MeasureConfig]:
    """Return the requested or default measures, after checking that they can be computed.

    Args:
        measures: One measure or a list, in any form that `parse_measure_config` accepts, or None
            for the defaults. A YAML file may contain a list.
        has_reference: Whether clean references are available.
        fs: Sample rate of the audio in Hz.
        listener: The listener, whose audiogram some measures require.

    Raises:
        InputError: A measure is invalid, not installed, or not applicable to this input.
    """
    if measures is None:
        default_names = _get_default_measure_names(has_reference, listener)
        measures = [select_measure_name_for_rate(name, fs) for name in default_names]
    entries = []
    for entry in ensure_list(measures):
        entries += ensure_list(resolve_include("measures", entry))
    try:
        configs = deduplicate_measure_configs([parse_measure_config(entry) for entry in entries])
    except ValueError as error:
        raise InputError(str(error)) from None
    if not configs:
        raise InputError("measures is empty; expected at least one of `optenh list measures`")
    for config in configs:
        measure = config.measure
        if measure.needs_reference and not has_reference:
            raise create_missing_reference_error(config.name)
        measure.check_listener(listener)
        measure.check_rate(fs)
        measure.check()
    return configs


def _check_file_transcripts(
    tasks: Sequence[batch.FileTask], configs: Sequence[MeasureConfig], *, has_references: bool
) -> None:
    """Log the files whose truth is their reference, or raise InputError if no file has a truth."""
    tasks = [task for task in tasks if not task.error_message]
    transcripts = [task.transcript or find_transcript(task.file, task.reference) for task in tasks]
    if has_references or not any(transcripts):
        measures = [config.measure for config in configs]
        for sentence in check_transcripts(measures, transcripts, has_references=has_references):
            logger.warning(sentence)


def _resolve_transcript(transcript: object) -> str:
    """Return the text of the argument `transcript`, or an empty string for None."""
    if transcript is None:
        return ""
    if not isinstance(transcript, str | PathLike):
        raise InputError(f"transcript: expected text or a path, got {type(transcript).__name__}")
    if isinstance(transcript, str) and not transcript.lower().endswith(".txt"):
        return clean_transcript(transcript)
    if not Path(transcript).is_file():
        raise InputError(f"transcript: {transcript} doesn't exist; check the path")
    return read_transcript(Path(transcript))


def _get_default_measure_names(has_reference: bool, listener: Listener) -> tuple[str, ...]:
    if not has_reference:
        return DEFAULT_NON_INTRUSIVE_MEASURES
    return DEFAULT_HEARING_AID_MEASURES if listener.audiogram else DEFAULT_INTRUSIVE_MEASURES


def _score_many_files(
    inputs: Sequence[Path],
    reference: Any,
    measures: Any,
    listener: Listener,
    *,
    transcript: str,
    workers: int | None,
    align: bool,
) -> pandas.DataFrame:
    import pandas

    if reference is not None and not _is_path(reference):
        raise InputError(
            "for many files, the reference must be a file or a directory, got "
            f"{type(reference).__name__}"
        )
    reference_path = Path(reference) if reference else None
    tasks, configs = plan_file_scoring(inputs, reference_path, measures, listener, transcript)
    rows = batch.score_files(tasks, configs, workers, align)
    return pandas.DataFrame(rows, columns=batch.list_columns(tasks, configs))


def _find_reference_file(signal_path: Path, reference_path: Path) -> Path | None:
    """Return `reference_path`, or the matching file in it if it is a directory."""
    (task,) = batch.find_file_tasks([signal_path], reference_path)
    if task.error_message:
        raise InputError(task.error_message)
    return task.reference


def _is_path(value: object) -> bool:
    return isinstance(value, str | PathLike)


def _load_recording(source: Any, fs: int | None, name: str) -> Recording:
    if _is_path(source):
        return Recording.from_file(Path(source), name)
    return Recording.from_array(source, fs, name)
