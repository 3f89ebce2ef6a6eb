"""The options that select a study's result and adjust it, for `enhance`, `adapt` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from optenh.errors import InputError

if TYPE_CHECKING:
    from optenh.study.preset import Preset

NO_LOOK = "none"

RunArgument = Annotated[
    Path,
    typer.Argument(
        help="A study's directory, its best.yaml, the JSON of `optenh export`, or former-defaults."
    ),
]
ConditionOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use the parameters tuned for this condition.")
]
LookOption = Annotated[
    str | None,
    typer.Option(
        metavar="AZIMUTH[,WIDTH]",
        help=f"The talker's direction in degrees, or {NO_LOOK}; by default the study's.",
    ),
]
ArrayOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Use this array in place of the study's: a preset, or a value of scenes.array.",
    ),
]
EnhancerOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The stages for former-defaults; by default mvdr+se."),
]


def load_preset(
    run: Path,
    *,
    array: str | None,
    enhancer: str | None,
    look: str | None,
    audiogram: str | None,
    full_scale: float | None,
    condition: str | None,
    defaults: bool = False,
    stream: bool,
) -> Preset:
    """Return the preset that `run` names, adjusted by the options with the arguments' names."""
    if defaults and condition is not None:
        raise InputError("--defaults and --condition both select the parameters; remove one")
    preset = apply_look_option(_load_preset_for_array(run, array, enhancer), look)
    preset = preset.with_listener(audiogram=audiogram, full_scale=full_scale)
    preset = preset.with_defaults() if defaults else preset.with_condition(condition)
    return preset.to_causal() if stream else preset


def apply_look_option(preset: Preset, text: str | None) -> Preset:
    """Return `preset` with the value of `LookOption`."""
    if text is None:
        return preset
    if text.strip().lower() == NO_LOOK:
        return preset.model_copy(update={"look": None})
    try:
        numbers = [float(entry) for entry in text.split(",", maxsplit=1)]
    except ValueError:
        raise InputError(
            f"--look is '{text}'; expected an azimuth in degrees and optionally a width, as in "
            f"90 or 90,40, or {NO_LOOK}"
        ) from None
    return preset.with_look(dict(zip(("azimuth", "width"), numbers, strict=False)))


def _load_preset_for_array(run: Path, array: str | None, enhancer: str | None) -> Preset:
    from optenh.config import yaml_io
    from optenh.scenes.config import ArrayConfig
    from optenh.study.preset import Preset
    from optenh.study.preset_file import FORMER_DEFAULTS_NAME, is_former_defaults

    overrides: dict[str, Any] = {} if enhancer is None else {"enhancer": enhancer}
    if overrides and not is_former_defaults(run):
        raise InputError(
            f"--enhancer applies only to {FORMER_DEFAULTS_NAME}, and {run} names its enhancer; "
            "omit it"
        )
    if array is None:
        preset = Preset.load(run, **overrides)
        if is_former_defaults(run) and preset.mics is None and preset.pipeline.needs_array:
            raise InputError(
                f"{FORMER_DEFAULTS_NAME} steers by the microphone positions; add --array, or "
                "--enhancer se"
            )
        return preset
    value = yaml_io.resolve_include("array", yaml_io.parse_yaml(array, "--array", Path()))
    config = yaml_io.validate_config(ArrayConfig, value, "--array")
    if is_former_defaults(run):
        overrides["binaural"] = config.shape == "ears"
    return Preset.load(run, **overrides).with_array(config)
