"""The `optenh` command.

Each subcommand imports the modules that it needs when it runs, so that `--help` is fast. Typer
derives option names from parameter names, so renaming a parameter can rename an option.
"""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from optenh.cli import (
    adapt,
    analyze,
    compare,
    enhance,
    export,
    init,
    listen,
    listing,
    notebook,
    predictor,
    run,
    schema,
    score,
    simulate,
    ui,
    validate,
)
from optenh.errors import InputError, StudyError

FAILURE_EXIT_STATUS = 1
INPUT_ERROR_EXIT_STATUS = 2

app = typer.Typer(
    help="Find the best parameters of a speech enhancer for your microphones and rooms.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run_study)
app.command("init")(init.write_starter_study)
app.command("schema")(schema.print_study_schema)
app.command("ui")(ui.serve_mlflow_ui)
app.command("enhance")(enhance.enhance_recordings)
app.command("adapt")(adapt.adapt_to_recording)
app.command("score")(score.score_files)
app.command("compare")(compare.compare_systems)
app.command("analyze")(analyze.analyze_study)
app.command("notebook")(notebook.write_study_notebook)
app.command("export")(export.export_result)
app.command("validate")(validate.validate_measures)
app.command("listen")(listen.serve_listening_test)
app.command("simulate")(simulate.simulate_scenes)
app.add_typer(predictor.app, name="predictor")
app.add_typer(listing.app, name="list")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"optenh {version('optenh')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def run_command(arguments: Sequence[str] | None = None) -> None:
    """Run a command line, by default `sys.argv[1:]`, and raise SystemExit with its status.

    An expected error is printed as one line on stderr, without a traceback.
    """
    try:
        app(arguments, prog_name="optenh")
    except (InputError, StudyError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(INPUT_ERROR_EXIT_STATUS if isinstance(error, InputError) else FAILURE_EXIT_STATUS)


def _skip_final_garbage_collection() -> None:
    if "torch" not in sys.modules:  # PyTorch's libraries would report the objects as leaks.
        gc.freeze()


def main() -> None:
    """Run the `optenh` program."""
    gc.set_threshold(100_000)  # At the default threshold, collections take 10 % of import time.
    atexit.register(_skip_final_garbage_collection)
    run_command()
