"""`optenh list`"""

from typing import TYPE_CHECKING, NamedTuple

import typer

from optenh.cli.common import JsonOption, print_json, print_table

if TYPE_CHECKING:
    from optenh.enhancers import Parameter

app = typer.Typer(
    help="List measures, enhancers, arrays or configurations.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

type Row = dict[str, object]

AUDIOGRAM_REQUIREMENTS = {True: "needed", None: "optional", False: "no"}


class StageDescription(NamedTuple):
    """A built-in stage's one-line summary, and a table row for each of its parameters."""

    summary: str
    parameter_rows: list[Row]


@app.command("measures")
def print_measures(as_json: JsonOption = False) -> None:
    """List the measures, with their directions and ranges."""
    if as_json:
        print_json(describe_measures())
    else:
        _print_rows(describe_measures())


@app.command("enhancers")
def print_enhancers(as_json: JsonOption = False) -> None:
    """List the built-in enhancers, with their parameters."""
    stages = describe_stages()
    if as_json:
        print_json(
            [{"name": name, "parameters": stage.parameter_rows} for name, stage in stages.items()]
        )
        return
    for name, stage in stages.items():
        print(f"{name}: {stage.summary}\n")
        _print_rows(stage.parameter_rows)
        print()
    print(f"Join stages with +, as in {'+'.join(stages)}.")


@app.command("arrays")
def print_arrays(as_json: JsonOption = False) -> None:
    """List the microphone array presets, with their geometry and channel maps."""
    from optenh.scenes.array_presets import ARRAY_PRESETS

    if as_json:
        print_json(describe_arrays())
        return
    rows: list[Row] = [
        {
            "array": name,
            "mics": len(preset.positions_mm),
            "channels": preset.channel_map.format_channels(),
            "positions (x,y) in mm": " ".join(f"({x:g},{y:g})" for x, y in preset.positions_mm),
        }
        for name, preset in ARRAY_PRESETS.items()
    ]
    _print_rows(rows)
    print("\nChannels count from 0. Start a study with: optenh init --array NAME")


@app.command("configs")
def print_configs() -> None:
    """List the shipped configurations. These paths work from any directory."""
    from optenh.config.base import CONFIGS_DIRECTORY

    for path in sorted(CONFIGS_DIRECTORY.glob("*/*.*")):
        print(path.relative_to(CONFIGS_DIRECTORY.parent).as_posix())


def describe_arrays() -> list[Row]:
    """Describe each array preset. Positions are in metres."""
    from optenh.scenes.array_presets import ARRAY_PRESETS

    return [
        {
            "name": name,
            "device": preset.device,
            "positions": preset.compute_positions().tolist(),
            "channels": list(preset.channel_map.channels),
            "channel_count": preset.channel_count,
            "source": preset.source,
        }
        for name, preset in ARRAY_PRESETS.items()
    ]


def describe_measures() -> list[Row]:
    """Return a table row for each measure that can be selected by name."""
    from optenh.measures.config import list_measures

    return [
        {
            "name": measure.name,
            "better": measure.direction.name.lower(),
            "range": f"{measure.range[0]:g} to {measure.range[1]:g} {measure.unit}".strip(),
            "margin": measure.margin,
            "reference": "needed" if measure.needs_reference else "no",
            "audiogram": AUDIOGRAM_REQUIREMENTS[measure.needs_audiogram],
            "summary": measure.summary,
        }
        for measure in list_measures()
    ]


def describe_stages() -> dict[str, StageDescription]:
    """Describe each built-in stage, with the parameters that it has in any chain or mode."""
    from optenh.enhancers import BUILTIN_STAGE_NAMES, ProcessingMode, build_enhancer

    full_chain = build_enhancer("+".join(BUILTIN_STAGE_NAMES), ProcessingMode(binaural=True))
    descriptions = {}
    for name in BUILTIN_STAGE_NAMES:
        single_stage = build_enhancer(name)
        parameters = full_chain.parameters | single_stage.parameters
        rows = [
            _describe_parameter(parameter)
            for parameter in parameters.values()
            if parameter.name.startswith(f"{name}.")
        ]
        descriptions[name] = StageDescription(single_stage.stages[0].summary, rows)
    return descriptions


def _describe_parameter(parameter: Parameter) -> Row:
    return {
        "parameter": parameter.name,
        "default": parameter.default,
        "range": f"{parameter.range_text} {parameter.unit}".strip(),
        "scale": parameter.scale_text,
        "searched": "yes" if parameter.is_searched_by_default else "no",
        "meaning": parameter.description,
    }


def _print_rows(rows: list[Row]) -> None:
    print_table(list(rows[0]), [list(map(str, row.values())) for row in rows])
