"""`optenh adapt`"""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import optenh
from optenh.cli.common import (
    AudiogramOption,
    FullScaleOption,
    JsonOption,
    OverwriteOption,
    parse_channels,
    print_json,
)
from optenh.cli.enhance import describe_faults
from optenh.cli.pipes import (
    STANDARD_STREAM,
    ChannelsOption,
    PcmOption,
    RateOption,
    check_pipe_options,
    stream_raw_pcm,
)
from optenh.cli.preset_options import LookOption, apply_look_option
from optenh.errors import InputError

if TYPE_CHECKING:
    from optenh.audio import Signal
    from optenh.audio.io import AudioReader
    from optenh.enhancers.microphones import FaultHandler
    from optenh.enhancers.streaming import Stream
    from optenh.results.adaptation import ParameterChoice
    from optenh.results.enhance_files import FileFault
    from optenh.study.preset import Preset


def adapt_to_recording(
    run: Annotated[Path, typer.Argument(help="A study's directory.")],
    input_path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A recording, or - for raw PCM on stdin.")
    ],
    output_path: Annotated[
        Path,
        typer.Option("--output", "-o", help="A .wav or .flac file, or - for raw PCM on stdout."),
    ],
    stream: Annotated[
        bool, typer.Option("--stream", help="Process causally, and select again every second.")
    ] = False,
    measure: Annotated[
        str | None,
        typer.Option("--measure", "-m", help="Select by this measure, which needs no reference."),
    ] = None,
    pcm: PcmOption = "s16",
    rate: RateOption = None,
    channels: ChannelsOption = None,
    look: LookOption = None,
    audiogram: AudiogramOption = None,
    full_scale: FullScaleOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Select the study's trial that suits a recording best, and enhance the recording with it."""
    from optenh.audio.io import copy_if_pipe
    from optenh.results.adaptation import StreamAdapter
    from optenh.results.enhance_files import enhance_blocks, enhance_files, iterate_study_files

    input_path = copy_if_pipe(input_path)
    uses_pipes = check_pipe_options([input_path], output_path, stream=stream, as_json=as_json)
    if stream and measure:
        raise InputError("--stream selects by blind T60 and SNR; remove --stream or --measure")
    if input_path.is_dir():
        raise InputError(f"{input_path} is a directory; expected one recording")

    other_inputs = iterate_study_files(run, audiogram, measure)
    result = optenh.load(run)
    preset = result.preset.with_listener(audiogram=audiogram, full_scale=full_scale)
    preset = apply_look_option(preset, look)
    timed_choices: list[tuple[float, ParameterChoice]] = []
    faults: list[FileFault] = []

    def create_stream(preset: Preset, fs: int, on_fault: FaultHandler | None = None) -> Stream:
        adapter = StreamAdapter(result.parameter_selector, timed_choices)
        return preset.create_stream(fs, adapter.select_params, on_fault)

    def process_file(
        preset: Preset, reader: AudioReader, on_fault: FaultHandler
    ) -> Iterable[Signal]:
        if stream:
            blocks = reader.iterate_blocks()
            return create_stream(preset, reader.fs, on_fault).process_blocks(blocks)
        choice = result.parameter_selector.select_for_recording(
            reader.read, sample_count=reader.length, fs=reader.fs, preset=preset, measure=measure
        )
        timed_choices.append((0, choice))
        return enhance_blocks(preset.with_params(choice.params), reader, on_fault)

    if uses_pipes:
        stream_raw_pcm(
            preset,
            create_stream,
            input_path,
            output_path,
            channels=channels,
            sample_format=pcm,
            fs=rate,
            other_inputs=other_inputs,
            overwrite=overwrite,
        )
    else:
        enhance_files(
            preset,
            [input_path],
            output_path,
            process_file,
            channels=parse_channels(channels),
            faults=faults,
            other_inputs=other_inputs,
            overwrite=overwrite,
        )

    if as_json:
        choices = [{"time": time_s} | asdict(choice) for time_s, choice in timed_choices]
        print_json({"output": str(output_path), "choices": choices, **describe_faults(faults)})
        return
    if stream:
        initial_trial = result.parameter_selector.exported_trial
        lines = [f"0.0 s: Starting with the exported parameters (trial {initial_trial.number})."]
        lines += [f"{time_s:.1f} s: {choice.reason}" for time_s, choice in timed_choices]
    else:
        lines = [choice.reason for _, choice in timed_choices]
    if output_path != STANDARD_STREAM:
        lines.append(f"Wrote {output_path}")
    typer.echo("\n".join(lines), err=output_path == STANDARD_STREAM)
