"""`optenh ui`"""

from pathlib import Path
from typing import Annotated

import typer

from optenh.cli.common import PortOption


def serve_mlflow_ui(
    directory: Annotated[
        Path,
        typer.Argument(metavar="[DIR]", help="The output directory, or one study's directory."),
    ] = Path("runs"),
    port: PortOption = None,
) -> None:
    """Start MLflow's web interface on this computer, and print links to the trials."""
    from optenh.study.config import load_study_config
    from optenh.study.directory import JOURNAL_FILE, STUDY_FILE
    from optenh.tracking.server import start_ui_server

    output_directory = directory.resolve()
    experiment_name = None
    if (directory / JOURNAL_FILE).exists():
        study = load_study_config(directory / STUDY_FILE)
        experiment_name = study.tracking.experiment or study.name
        output_directory = output_directory.parent

    with start_ui_server(output_directory, port) as server:
        urls = server.experiment_urls
        if experiment_name in urls:
            urls = {experiment_name: urls[experiment_name]}
        for name, url in urls.items():
            print(f"{name}: {url}", flush=True)
            if name in server.summary_urls:
                print(f"  summary: {server.summary_urls[name]}", flush=True)
        typer.echo("Press Ctrl-C to stop.", err=True)
        server.wait_for_exit()
