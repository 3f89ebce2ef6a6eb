"""Applying a preset to audio files and directories."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import log10
from pathlib import Path

from optenh._internal.input_files import iterate_input_files
from optenh._internal.outputs import OutputHistory, OutputPlan, Purpose
from optenh._internal.progress import progress_bar
from optenh.audio import Signal, as_rate
from optenh.audio.io import (
    AUDIO_SUFFIXES,
    OUTPUT_FORMATS,
    AudioReader,
    collect_audio_files,
    write_audio_blocks,
)
from optenh.audio.merging import MergedAudioReader, order_channel_files, sort_by_numbers
from optenh.enhancers.microphones import FaultHandler, MicrophoneFault, log_fault
from optenh.errors import InputError
from optenh.study.directory import JOURNAL_FILE, PRESET_FILE
from optenh.study.preset import Preset

# Summed over all channels. An external stage gets the entire file at once, which takes memory.
MAX_EXTERNAL_SAMPLE_COUNT = 500_000_000

type FileProcessor = Callable[[Preset, AudioReader, FaultHandler], Iterable[Signal]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    """The input for one output file.

    Attributes:
        paths: One file, or several whose channels are merged.
        channels: The indices of the channels to read, from 0, or None for all.
    """

    paths: Sequence[Path]
    channels: Sequence[int] | None = None

    def open_reader(self) -> AudioReader:
        """Return a reader of the selected channels."""
        if len(self.paths) > 1:
            return MergedAudioReader(self.paths, self.channels)
        return AudioReader(self.paths[0], self.channels)


@dataclass(frozen=True, kw_only=True)
class FileFault:
    """A microphone fault in a file.

    Attributes:
        path: The input file that has the faulty channel.
        fault: As the enhancer reported it.
        channel: The index of the faulty channel in the recording, or None for a wrong order.
        description: A clause that uses the recording's channel indices.
    """

    path: Path
    fault: MicrophoneFault
    channel: int | None
    description: str


def enhance_files(
    preset: Preset,
    inputs: Sequence[Path],
    output: Path,
    process: FileProcessor | None = None,
    *,
    channels: Sequence[int] | None = None,
    merge: bool = False,
    faults: list[FileFault] | None = None,
    other_inputs: Iterable[Path] = (),
    overwrite: bool = False,
) -> dict[Path, Path]:
    """Enhance audio files. All inputs and output paths are checked first.

    Args:
        preset: The enhancer and its parameters.
        inputs: Audio files, or directories of audio files.
        output: A `.wav` or `.flac` file for a single recording, or else a directory.
        process: Yields the output of one recording in blocks; by default `enhance_blocks`. Its
            preset has no channel map, since its reader selects the channels.
        channels: The indices of the channels to use, from 0, in place of the preset's channel map.
        merge: Whether the inputs are the channels of one recording.
        faults: Each microphone fault is appended to it, besides being logged.
        other_inputs: Further files that no output may replace, such as the study's.
        overwrite: Whether to replace files that the user wrote or edited, other than inputs.

    Returns:
        The output path of each input file.
    """
    process = process or enhance_blocks
    input_paths = _map_merged_inputs(inputs, output) if merge else _map_inputs(inputs, output)
    plan = OutputPlan(
        Purpose.ENHANCED_AUDIO,
        input_paths,
        inputs=chain(*input_paths.values(), other_inputs),
        overwrite=overwrite,
    )
    recordings = {}
    sample_rates = set()
    for output_path, paths in input_paths.items():
        recordings[output_path], fs = check_recording(preset, Recording(paths, channels))
        sample_rates.add(fs)
    for fs in sorted(sample_rates):
        preset.warn_on_rate_mismatch(fs)

    preset = preset.without_channel_map()
    with progress_bar("enhancing", len(recordings), quiet=len(recordings) == 1) as progress:
        for output_path, recording in recordings.items():
            with (
                plan.stage_file(output_path) as staged_path,
                recording.open_reader() as reader,
                _prefix_errors(reader.name),
            ):
                blocks = process(preset, reader, partial(_report_fault, reader, faults))
                peak = write_audio_blocks(staged_path, blocks, reader.fs)
            warn_about_overload(output_path, peak)
            progress.advance()
    return {path: output_path for output_path, paths in input_paths.items() for path in paths}


def iterate_study_files(path: Path, *options: object) -> Iterator[Path]:
    """Yield the files of the study directory or preset at `path`, and those in `options`."""
    preset_path = path / PRESET_FILE if path.is_dir() else path
    is_study = preset_path.with_name(JOURNAL_FILE).exists()
    return iterate_input_files(preset_path, preset_path.parent if is_study else None, *options)


def enhance_blocks(
    preset: Preset, reader: AudioReader, on_fault: FaultHandler = log_fault
) -> Iterator[Signal]:
    """Yield the enhanced audio of one file in consecutive blocks, to bound the memory use."""
    if _is_streamed(preset):
        stream = preset.create_stream(reader.fs, on_fault=on_fault)
        return stream.process_blocks(reader.iterate_blocks())
    pipeline = preset.pipeline
    return pipeline.process_in_segments(
        reader.read,
        sample_count=reader.length,
        fs=reader.fs,
        mics=preset.mics,
        params=pipeline.resolve_params(preset.params),
        on_fault=on_fault,
    )


def check_recording(preset: Preset, recording: Recording) -> tuple[Recording, int]:
    """Raise InputError if `preset` cannot process `recording`.

    Returns:
        The recording, with the preset's channel map as its channels unless it had any, and its
        sample rate in Hz.
    """
    pipeline = preset.pipeline
    with recording.open_reader() as reader, _prefix_errors(reader.name):
        channels = recording.channels or preset.find_mic_channels(reader.channel_count)
        channel_count = len(channels) if channels else reader.channel_count
        if pipeline.needs_array and preset.mics and channel_count > len(preset.mics):
            raise InputError(
                f"the array has {len(preset.mics)} microphones but the audio has {channel_count} "
                "channels; select one for each microphone with --channels, or name the device "
                "with --array"
            )
        mics = pipeline.validate_mics(preset.mics, channel_count)
        if mics is not None or channels:
            reader.check_channel_order(channels)
        sample_count = reader.length * channel_count
        if sample_count == 0:
            raise InputError("the file is empty")
        is_read_at_once = pipeline.has_external_stage and not _is_streamed(preset)
        if is_read_at_once and sample_count > MAX_EXTERNAL_SAMPLE_COUNT:
            raise InputError(
                f"the file has {sample_count:,} samples; an external enhancer accepts at most "
                f"{MAX_EXTERNAL_SAMPLE_COUNT:,}. Split the file"
            )
        return replace(recording, channels=channels), as_rate(reader.fs)


def check_output_suffix(path: Path) -> None:
    """Raise InputError unless `path` has the suffix of an audio format that can be written."""
    if path.suffix.lower() not in OUTPUT_FORMATS:
        raise InputError(f"cannot write {path}; expected a .wav or .flac file")


def _is_streamed(preset: Preset) -> bool:
    """Return whether a `Stream` applies `preset`. It can't calibrate a compressor to a file."""
    pipeline = preset.pipeline
    is_calibrated = not pipeline.has_compressor or preset.listener.full_scale is not None
    return pipeline.mode.is_causal and pipeline.can_stream and is_calibrated


def _report_fault(
    reader: AudioReader, faults: list[FileFault] | None, fault: MicrophoneFault
) -> None:
    file_fault = FileFault(
        path=reader.get_channel_path(fault.channel or 0),
        fault=fault,
        channel=None if fault.channel is None else reader.channel_indices[fault.channel],
        description=fault.format_message(reader.channel_indices),
    )
    subject = reader.name if fault.channel is None else file_fault.path
    logger.warning(f"{subject}: {file_fault.description}.")
    if faults is not None:
        faults.append(file_fault)


def _map_inputs(inputs: Sequence[Path], output: Path) -> dict[Path, list[Path]]:
    """Return the one input file of each output file."""
    if _is_output_file(output):
        if len(inputs) > 1 or inputs[0].is_dir():
            raise InputError(
                f"the output {output} is a single file; expected a directory for several inputs, "
                "or --merge if they are the channels of one recording"
            )
        return {output: [inputs[0]]}

    input_paths: dict[Path, list[Path]] = {}
    for input_path, relative_path in _collect_originals(inputs, output).items():
        is_writable_format = relative_path.suffix.lower() in OUTPUT_FORMATS
        output_path = output / (relative_path if is_writable_format else f"{relative_path}.wav")
        if output_path in input_paths:
            raise InputError(
                f"{input_paths[output_path][0]} and {input_path} would both be written to "
                f"{output_path}; enhance them separately, or pass their common parent directory"
            )
        input_paths[output_path] = [input_path]
    return input_paths


def _map_merged_inputs(inputs: Sequence[Path], output: Path) -> dict[Path, list[Path]]:
    """Return the input files of the one output file, in channel order."""
    if not _is_output_file(output):
        raise InputError(
            f"--merge makes one recording; expected a .wav or .flac file, got {output}"
        )
    paths = []
    for input_path in order_channel_files(inputs):
        if input_path.is_dir():
            paths += sort_by_numbers(list(_collect_originals([input_path], output.parent)))
        else:
            paths.append(input_path)
    return {output: paths}


def _is_output_file(output: Path) -> bool:
    if output.suffix.lower() not in AUDIO_SUFFIXES or output.is_dir():
        return False
    check_output_suffix(output)
    return True


def _collect_originals(inputs: Sequence[Path], output_directory: Path) -> dict[Path, Path]:
    """Return `collect_audio_files(inputs)` without earlier outputs in a nested output directory."""
    history = OutputHistory()
    output_directory = output_directory.resolve()

    def is_earlier_output(path: Path) -> bool:
        is_in_output_directory = path.parent.resolve().is_relative_to(output_directory)
        return is_in_output_directory and bool(history.get_digests(path, Purpose.ENHANCED_AUDIO))

    relative_paths: dict[Path, Path] = {}
    for input_path in inputs:
        paths = collect_audio_files([input_path])
        originals = {}
        if output_directory.is_relative_to(input_path.resolve()):
            originals = {path: paths[path] for path in paths if not is_earlier_output(path)}
        relative_paths |= originals or paths  # If all are earlier outputs, the user means those.
    return relative_paths


def warn_about_overload(path: Path, peak: float) -> None:
    """Log a warning if the audio that was written to `path` had a peak above full scale."""
    if peak <= 1:
        return
    excess_db = 20 * log10(peak)
    if path.suffix.lower() == ".flac":
        logger.warning(f"{path} was attenuated by {excess_db:.1f} dB to avoid clipping.")
    else:
        logger.warning(f"{path} peaks {excess_db:.1f} dB over full scale; it is not clipped.")


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    """Prefix the message of an InputError with `name`, unless it starts with it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(name):
            raise
        raise InputError(f"{name}: {error}") from None
