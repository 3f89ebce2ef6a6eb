"""`optenh simulate`"""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from optenh.cli.common import (
    JsonOption,
    OverridesOption,
    OverwriteOption,
    StudyArgument,
    print_json,
)


def simulate_scenes(
    study_path: StudyArgument,
    output_directory: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The output directory.")
    ],
    overrides: OverridesOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a study's scenes and their references as WAV files, and list them in scenes.csv."""
    from optenh._internal.input_files import iterate_input_files
    from optenh.scenes.dataset import sample_scene_splits
    from optenh.study.config import load_study_config

    study = load_study_config(study_path, overrides or ())
    splits = sample_scene_splits(study.scenes, study.seed)

    from optenh.scenes.export import iterate_source_files, write_scenes

    inputs = chain(iterate_input_files(study_path), iterate_source_files(study.scenes))
    table_path = write_scenes(
        splits.tune + splits.test,
        output_directory,
        inputs=inputs,
        overwrite=overwrite,
        channel_map=study.scenes.channel_map,
    )
    if as_json:
        print_json({"table": str(table_path), "tune": len(splits.tune), "test": len(splits.test)})
    else:
        print(f"Wrote {len(splits.tune)} tuning and {len(splits.test)} test scenes: {table_path}")
