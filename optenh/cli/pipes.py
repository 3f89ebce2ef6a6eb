"""Streaming from and to raw PCM on stdin and stdout, for `enhance` and `adapt`."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from optenh.cli.common import parse_channels
from optenh.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from optenh.audio import Signal
    from optenh.enhancers.streaming import Stream
    from optenh.study.preset import Preset

STANDARD_STREAM = Path("-")

ChannelsOption = Annotated[
    str | None,
    typer.Option(
        metavar="1,2,3,4",
        help="The channels to use, counted from 0, in the array's order; by default the study's "
        "channel map. For raw input, its channel count.",
    ),
]
PcmOption = Annotated[
    Literal["s16", "s32", "f32"],
    typer.Option(help="The sample format of raw PCM: ALSA's S16_LE, S32_LE or FLOAT_LE."),
]
RateOption = Annotated[
    int | None, typer.Option(help="The sample rate of raw input; by default the study's.")
]


def check_pipe_options(
    inputs: Sequence[Path], output: Path, *, stream: bool, as_json: bool
) -> bool:
    """Return whether raw PCM is read or written. Raise InputError if an option forbids that."""
    if STANDARD_STREAM not in (*inputs, output):
        return False
    if not stream:
        raise InputError("raw PCM (-) can only be streamed; add --stream")
    if len(inputs) > 1:
        raise InputError(f"raw PCM (-) takes one input, got {len(inputs)}; use files")
    if as_json and output == STANDARD_STREAM:
        raise InputError("--json and --output - both need stdout; write the audio to a file")
    return True


def stream_raw_pcm(
    preset: Preset,
    create_stream: Callable[[Preset, int], Stream],
    input_path: Path,
    output_path: Path,
    *,
    channels: str | None,
    sample_format: str,
    fs: int | None,
    other_inputs: Iterable[Path],
    overwrite: bool,
) -> None:
    """Enhance block by block. A path of `-` stands for raw PCM on stdin or stdout.

    Args:
        preset: Provides the channel map, and the defaults for the format of raw input.
        create_stream: Returns the stream for a preset and a sample rate in Hz.
        input_path: An audio file, or `-`.
        output_path: A .wav or .flac file, or `-`.
        channels: The value of `ChannelsOption`.
        sample_format: The value of `PcmOption`.
        fs: The value of `RateOption`.
        other_inputs: Files that the output may not replace, such as the study's.
        overwrite: Whether to replace a file that the user wrote or edited.
    """
    from optenh._internal.outputs import OutputPlan, Purpose
    from optenh.audio import io, pcm
    from optenh.results.enhance_files import check_output_suffix, warn_about_overload

    dtype = pcm.PCM_FORMATS[sample_format]
    with _open_input(preset, input_path, channels, fs, dtype) as (preset, input_blocks, fs):
        preset.warn_on_rate_mismatch(fs)
        output_blocks = create_stream(preset, fs).process_blocks(input_blocks)
        if output_path == STANDARD_STREAM:
            if clipped_count := pcm.write_pcm(sys.stdout.buffer, output_blocks, dtype):
                message = f"{clipped_count} samples were clipped; use --pcm f32 or a quieter input."
                typer.echo(message, err=True)
            return
        check_output_suffix(output_path)
        inputs = chain([input_path], other_inputs)
        plan = OutputPlan(Purpose.ENHANCED_AUDIO, [output_path], inputs=inputs, overwrite=overwrite)
        with plan.stage_file(output_path) as staged_path:
            peak = io.write_audio_blocks(staged_path, output_blocks, fs)
        warn_about_overload(output_path, peak)


@contextmanager
def _open_input(
    preset: Preset, path: Path, channels: str | None, raw_fs: int | None, dtype: np.dtype
) -> Iterator[tuple[Preset, Iterable[Signal], int]]:
    """Yield the preset that applies to the input's blocks, the blocks, and their rate in Hz."""
    from optenh.audio import pcm
    from optenh.results.enhance_files import Recording, check_recording

    if path != STANDARD_STREAM:
        recording, file_fs = check_recording(preset, Recording([path], parse_channels(channels)))
        with recording.open_reader() as reader:
            yield preset.without_channel_map(), reader.iterate_blocks(), file_fs
        return
    channel_count = _get_raw_channel_count(preset, channels)
    preset.find_mic_channels(channel_count)  # Validates the count before any input is read.
    fs = raw_fs or preset.sample_rate
    if fs is None:
        raise InputError("the sample rate of the raw input is unknown; add --rate")
    yield preset, pcm.read_pcm(cast(BufferedIOBase, sys.stdin.buffer), channel_count, dtype), fs


def _get_raw_channel_count(preset: Preset, text: str | None) -> int:
    """Return the value of `--channels` for raw input, or else the count that `preset` implies."""
    from optenh.audio.signals import MAX_CHANNELS

    if numbers := parse_channels(text):
        if len(numbers) > 1 or not 1 <= numbers[0] <= MAX_CHANNELS:
            raise InputError(
                f"--channels is '{text}'; expected a channel count from 1 to "
                f"{MAX_CHANNELS} for raw input"
            )
        return numbers[0]
    if preset.channel_count:
        return preset.channel_count
    pipeline = preset.pipeline
    if preset.channels or (pipeline.needs_array and preset.mics is None and not preset.binaural):
        raise InputError("the channel count of the raw input is unknown; add --channels N")
    if pipeline.needs_array and preset.mics is not None:
        return len(preset.mics)
    return pipeline.mode.output_channel_count
