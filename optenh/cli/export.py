"""`optenh export`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from optenh.cli.common import AudiogramOption, FullScaleOption, OverwriteOption
from optenh.cli.preset_options import (
    ArrayOption,
    ConditionOption,
    EnhancerOption,
    LookOption,
    RunArgument,
    load_preset,
)
from optenh.errors import InputError

FORMATS_BY_SUFFIX: dict[str, Literal["c", "json"]] = {".h": "c", ".json": "json"}


def export_result(
    run: RunArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    file_format: Annotated[
        Literal["c", "json"] | None,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="A C99 header or JSON; by default from the suffix, .h or .json.",
        ),
    ] = None,
    vectors: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write input and expected audio, to check a port."),
    ] = None,
    stream: Annotated[
        bool, typer.Option("--stream", help="Export the causal form of an offline result.")
    ] = False,
    prefix: Annotated[str, typer.Option(help="The prefix of the header's macro names.")] = "OPTENH",
    condition: ConditionOption = None,
    look: LookOption = None,
    array: ArrayOption = None,
    enhancer: EnhancerOption = None,
    audiogram: AudiogramOption = None,
    full_scale: FullScaleOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a study's result as a C header or JSON, for firmware."""
    from optenh.results.enhance_files import iterate_study_files
    from optenh.results.firmware.files import VECTOR_INDEX_FILE, export_preset

    file_format = file_format or FORMATS_BY_SUFFIX.get(output.suffix.lower())
    if file_format is None:
        raise InputError(f"the suffix of {output} is not .h or .json; add --format c or json")
    preset = load_preset(
        run,
        array=array,
        enhancer=enhancer,
        look=look,
        audiogram=audiogram,
        full_scale=full_scale,
        condition=condition,
        stream=stream,
    )
    export_preset(
        preset,
        output,
        file_format,
        vector_directory=vectors,
        prefix=prefix,
        inputs=iterate_study_files(run, audiogram, array),
        overwrite=overwrite,
    )
    print(f"Wrote {output}")
    if vectors:
        print(f"Wrote the test vectors, which are listed in {vectors / VECTOR_INDEX_FILE}")
