"""`optenh init`"""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from optenh.cli.common import OverwriteOption
from optenh.cli.schema import format_schema_comment
from optenh.errors import InputError

TEMPLATE_PATH = Path(__file__).with_name("starter.yaml")
ARRAY_LINE_PATTERN = re.compile(r"^  array: .*$", re.MULTILINE)


def write_starter_study(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("study.yaml"),
    array: Annotated[
        str | None,
        typer.Option(
            "--array", "--preset", metavar="NAME", help="Your device, from `optenh list arrays`."
        ),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a commented study file to start from."""
    from optenh._internal.outputs import OutputPlan, Purpose
    from optenh.scenes.array_presets import ARRAY_PRESETS

    if str(file) in ARRAY_PRESETS:
        raise InputError(f"{file} is an array preset; expected a file name, or --array {file}")
    text = format_schema_comment() + TEMPLATE_PATH.read_text(encoding="utf-8")
    if array is not None:
        text = ARRAY_LINE_PATTERN.sub(_format_array_line(array), text)
    plan = OutputPlan(Purpose.STARTER_STUDY, [file], inputs=[TEMPLATE_PATH], overwrite=overwrite)
    with plan.stage_file(file) as staged_path:
        staged_path.write_bytes(text.encode())
    print(f"Wrote {file}. Describe your {'rooms' if array else 'array and rooms'} there, then run:")
    print(f"  optenh run {shlex.quote(str(file))}")


def _format_array_line(array: str) -> str:
    from optenh.config.yaml_io import validate_config
    from optenh.scenes.array_presets import ARRAY_PRESETS
    from optenh.scenes.config import ArrayConfig

    config = validate_config(ArrayConfig, array, "--array")
    if not config.preset:
        return f"  array: {config.shape}"
    preset = ARRAY_PRESETS[config.preset]
    channels = preset.channel_map.format_channels()
    return f"  array: {config.preset}   # {preset.device}: channels {channels}"
