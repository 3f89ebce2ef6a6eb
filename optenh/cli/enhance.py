"""`optenh enhance`"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from optenh.cli.common import (
    AudiogramOption,
    FullScaleOption,
    JsonOption,
    OverwriteOption,
    parse_channels,
    print_json,
)
from optenh.cli.pipes import (
    STANDARD_STREAM,
    ChannelsOption,
    PcmOption,
    RateOption,
    check_pipe_options,
    stream_raw_pcm,
)
from optenh.cli.preset_options import (
    ArrayOption,
    ConditionOption,
    EnhancerOption,
    LookOption,
    RunArgument,
    load_preset,
)

if TYPE_CHECKING:
    from optenh.results.enhance_files import FileFault


def enhance_recordings(
    run: RunArgument,
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...", help="Audio files or directories, or - for raw PCM on stdin."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A .wav or .flac file, a directory, or - for raw PCM on stdout."
        ),
    ],
    channels: ChannelsOption = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="Treat the inputs as the channels of one recording.")
    ] = False,
    stream: Annotated[
        bool, typer.Option("--stream", help="Process block by block, without look-ahead.")
    ] = False,
    defaults: Annotated[
        bool, typer.Option("--defaults", help="Use the study's default parameters.")
    ] = False,
    condition: ConditionOption = None,
    look: LookOption = None,
    array: ArrayOption = None,
    enhancer: EnhancerOption = None,
    audiogram: AudiogramOption = None,
    full_scale: FullScaleOption = None,
    pcm: PcmOption = "s16",
    rate: RateOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Enhance recordings with the parameters that a study exported."""
    from optenh.audio.io import copy_if_pipe
    from optenh.results.enhance_files import enhance_files, iterate_study_files

    inputs = [copy_if_pipe(path) for path in inputs]
    uses_pipes = check_pipe_options(inputs, output, stream=stream, as_json=as_json)
    preset = load_preset(
        run,
        array=array,
        enhancer=enhancer,
        look=look,
        audiogram=audiogram,
        full_scale=full_scale,
        condition=condition,
        defaults=defaults,
        stream=stream,
    )

    other_inputs = iterate_study_files(run, audiogram, array)
    faults: list[FileFault] = []
    if uses_pipes:
        stream_raw_pcm(
            preset,
            type(preset).create_stream,
            inputs[0],
            output,
            channels=channels,
            sample_format=pcm,
            fs=rate,
            other_inputs=other_inputs,
            overwrite=overwrite,
        )
        output_paths = {inputs[0]: output}
    else:
        output_paths = enhance_files(
            preset,
            inputs,
            output,
            channels=parse_channels(channels),
            merge=merge,
            faults=faults,
            other_inputs=other_inputs,
            overwrite=overwrite,
        )

    if as_json:
        print_json(_describe_files(output_paths, faults))
    elif merge:
        print(f"Wrote {output} from these files, in this order:", *output_paths, sep="\n  ")
    elif len(output_paths) > 1:
        print(f"Wrote {len(output_paths)} files in {output}")
    elif output != STANDARD_STREAM:
        print("Wrote", *output_paths.values())


def describe_faults(faults: Iterable[FileFault]) -> dict[str, Any]:
    """Return the key `faults` of a file's JSON object, or no key if there is no fault."""
    entries = [
        {
            "kind": file_fault.fault.kind,
            "channel": file_fault.channel,
            "time": file_fault.fault.start_s,
            "description": file_fault.description,
        }
        for file_fault in faults
    ]
    return {"faults": entries} if entries else {}


def _describe_files(
    output_paths: dict[Path, Path], faults: Sequence[FileFault]
) -> list[dict[str, Any]]:
    faults_by_path: dict[Path, list[FileFault]] = {path: [] for path in output_paths}
    for fault in faults:
        faults_by_path[fault.path].append(fault)
    return [
        {"input": str(path), "output": str(output_path), **describe_faults(faults_by_path[path])}
        for path, output_path in output_paths.items()
    ]
