"""`optenh notebook`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import optenh
from optenh.cli.common import OverwriteOption


def write_study_notebook(
    run: Annotated[Path, typer.Argument(help="A study's directory.")],
    output_path: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.ipynb", help="The notebook to write.")
    ],
    overwrite: OverwriteOption = False,
) -> None:
    """Write a Jupyter notebook that analyses a finished study."""
    from optenh.report.notebook import write_notebook

    write_notebook(optenh.load(run), output_path.expanduser(), overwrite=overwrite)
    print(f"Wrote {output_path}")
    print(f"Open it in Jupyter, or run: jupyter execute --inplace {shlex.quote(str(output_path))}")
