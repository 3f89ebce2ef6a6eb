"""`optenh predictor`"""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import optenh
from optenh.cli.common import (
    FullScaleOption,
    JsonOption,
    OverridesOption,
    OverwriteOption,
    WorkersOption,
    exit_on_interrupt,
    print_json,
    print_table,
)

METRIC_TABLE_HEADER = (
    "",
    "RMSE",
    "95 % interval",
    "Pearson",
    "95 % interval",
    "Spearman",
    "within an input",
)

app = typer.Typer(
    help="Learned measures that need no reference.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("train")
def train_predictor(
    config: Annotated[
        Path, typer.Argument(help="A YAML file, or the name of a bundled configuration.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The parent directory of the model.")
    ] = Path("runs"),
    workers: WorkersOption = None,
    overrides: OverridesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a predictor, or resume its training."""
    from optenh.neural.config import ModelMetadata

    with exit_on_interrupt("Stopped. The finished epochs are saved; repeat the command to resume."):
        model_directory = optenh.train_predictor(
            config, output_directory, workers, overrides=overrides or ()
        )
    metadata = ModelMetadata.from_directory(model_directory)
    metrics = {key: value for key, value in metadata.training.items() if key != "settings"}
    if as_json:
        print_json({"model": str(model_directory), "target": metadata.targets[0].name} | metrics)
        return
    print(
        f"\nEpoch {metrics['epoch']} is kept. On the {metrics['held_out']} held-out examples that "
        f"selected it, its RMSE is {metrics['held_out_rmse']:.3g} and its Pearson correlation "
        f"{metrics['held_out_pearson']:.3f}.\n"
    )
    quoted_directory = shlex.quote(str(model_directory))
    print(f"Test it:  optenh predictor evaluate {quoted_directory} DATA")
    print(f"Use it:   optenh score FILE -m {quoted_directory}")


@app.command("evaluate")
def evaluate_predictor(
    model: Annotated[Path, typer.Argument(help="The directory of a trained model.")],
    data: Annotated[
        Path,
        typer.Argument(help="Ratings, a Clarity JSON file, a speech directory, or a study file."),
    ],
    scenes: Annotated[
        int,
        typer.Option(min=4, metavar="N", help="Scenes to simulate, unless DATA is ratings."),
    ] = 100,
    submission: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Write the predictions in Clarity's submission format."),
    ] = None,
    overwrite: OverwriteOption = False,
    scale: Annotated[str | None, typer.Option(metavar="NAME", help="The rating scale.")] = None,
    audio: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The directory of the rated files.")
    ] = None,
    audiogram: Annotated[
        str | None,
        typer.Option(metavar="A", help="One audiogram for all listeners, or a file of audiograms."),
    ] = None,
    full_scale: FullScaleOption = None,
    workers: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test a predictor on data that it was not trained on."""
    summary = optenh.evaluate_predictor(
        model,
        data,
        scenes=scenes,
        submission=submission,
        overwrite=overwrite,
        workers=workers,
        scale=scale,
        audio=audio,
        audiogram=audiogram,
        full_scale=full_scale,
    )
    if as_json:
        print_json(summary)
        return
    _print_evaluation(summary)
    if submission:
        print(f"\nWrote {submission}")


def _print_evaluation(summary: Mapping[str, Any]) -> None:
    for subset in summary["results"]:
        title = f"{subset['part'].capitalize()}: {subset['files']} files"
        print(f"\n{title}, against {summary['labels']}\n")
        rows = [[name, *_format_metrics(metrics)] for name, metrics in subset["rows"].items()]
        print_table(METRIC_TABLE_HEADER, rows, first_numeric_column=1)
        print(f"Intervals cover {subset['population']}.")
    if summary["trained_on"]:
        print(f"\n{summary['trained_on']} files are excluded, since they are in the training set.")
    if summary["labels"] != summary["target"] and summary["results"]:
        print(f"\nThe model predicts {summary['target']}, on another scale, so there is no RMSE.")


def _format_metrics(metrics: Mapping[str, float | None]) -> list[str]:
    return [
        _format_number(metrics["rmse"]),
        _format_interval(metrics["rmse_low"], metrics["rmse_high"]),
        _format_number(metrics["pearson"]),
        _format_interval(metrics["pearson_low"], metrics["pearson_high"]),
        _format_number(metrics["spearman"]),
        _format_number(metrics["within_pearson"]),
    ]


def _format_number(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def _format_interval(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return ""
    return f"{low:.3f} to {high:.3f}"
