"""The outputs of `optenh validate`: the composite, the report's directory and the MLflow run.

This module imports no numerical library, so that an unusable output path is reported at once.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from optenh._internal.filesystem import lock_directory, write_text
from optenh._internal.input_files import iterate_input_files
from optenh._internal.outputs import OutputPlan, Purpose
from optenh.config.yaml_io import YAML_SUFFIXES, dump_yaml
from optenh.errors import InputError
from optenh.tracking.client import Tracker, open_tracker
from optenh.tracking.runs import create_validation_run

if TYPE_CHECKING:
    from optenh.validation.composite import CompositeFit
    from optenh.validation.result import Validation

VALIDATION_PREFIX = "validation-"
VALIDATION_FILES = ("report.html", "table.csv", "scores.csv", "result.json")
MAX_VALIDATION_NAME_LENGTH = 80

logger = logging.getLogger(__name__)


@contextmanager
def open_validation_outputs(
    ratings_paths: Sequence[Path],
    *,
    composite_path: Path | None,
    output_directory: Path | None,
    sources: Sequence[object],
    overwrite: bool,
) -> Iterator[Callable[[Validation], None]]:
    """Check the output paths and start MLflow's client. Yield the function that writes the outputs.

    Args:
        ratings_paths: The ratings files.
        composite_path: The YAML file for the fitted composite, or None.
        output_directory: The parent of the report's directory, or None for no report and no run.
        sources: The arguments that may name input files, which no output may replace.
        overwrite: Whether to replace files that the user wrote or edited.
    """

    def plan_outputs(purpose: Purpose, paths: Iterable[Path]) -> OutputPlan:
        return OutputPlan(purpose, paths, inputs=iterate_input_files(sources), overwrite=overwrite)

    def write_outputs(validation: Validation) -> None:
        if composite_path and validation.fit:
            _write_composite(validation.fit, composite_path, composite_plan)
        if output_directory:
            _write_and_log_report(validation, report_directory, report_plan, tracker)
            _refresh_study_reports(ratings_paths)

    with ExitStack() as stack:
        if composite_path:
            _check_composite_suffix(composite_path)
            composite_plan = plan_outputs(Purpose.COMPOSITE, [composite_path])
        if output_directory:
            report_directory = get_validation_directory(output_directory, ratings_paths)
            report_paths = [report_directory / name for name in VALIDATION_FILES]
            report_plan = plan_outputs(Purpose.VALIDATION, report_paths)
            tracker = stack.enter_context(open_tracker(output_directory))
        yield write_outputs


def get_validation_directory(output_directory: Path, ratings_paths: Sequence[Path]) -> Path:
    """Return the directory of a validation report, named after the ratings files."""
    name = "-".join(_get_ratings_name(path) for path in ratings_paths)
    name = re.sub(r"[^\w-]", "_", name)[:MAX_VALIDATION_NAME_LENGTH]
    return output_directory / f"{VALIDATION_PREFIX}{name}"


def _get_ratings_name(path: Path) -> str:
    """Return the file's stem, or its directory's if the name is generic, as `ratings.csv` is."""
    path = path.resolve()
    if path.stem.casefold() == "ratings":
        path = path.parent
    if path.name == "listening":
        path = path.parent
    return path.stem


def _check_composite_suffix(path: Path) -> None:
    if path.suffix.lower() not in YAML_SUFFIXES:
        raise InputError(f"fit: {path} is not a YAML file; expected a name like {path.stem}.yaml")


def _write_composite(fit: CompositeFit, path: Path, plan: OutputPlan) -> None:
    from optenh.measures.config import make_unreserved_name

    with plan.stage_file(path) as staged_path:
        write_text(staged_path, dump_yaml(fit.to_dict(make_unreserved_name(path.stem))))


def _write_and_log_report(
    validation: Validation, report_directory: Path, plan: OutputPlan, tracker: Tracker
) -> None:
    from optenh.report.validation import write_validation_report

    name = report_directory.name.removeprefix(VALIDATION_PREFIX)
    with plan.stage_directory(report_directory) as staging_directory:
        tracker.select_experiment(
            experiment_name=report_directory.name, owner_id=report_directory.name
        )
        staged_paths = write_validation_report(validation, staging_directory, name)
    artifacts = [report_directory / path.name for path in staged_paths]
    tracker.log_run(create_validation_run(validation.summary), artifacts)


def _refresh_study_reports(ratings_paths: Sequence[Path]) -> None:
    """Rewrite the report of each study whose listening test contains one of `ratings_paths`."""
    from optenh.study.directory import LISTENING_DIRECTORY, RESULT_FILE

    for test_directory in {path.resolve().parent for path in ratings_paths}:
        study_directory = test_directory.parent
        if test_directory.name == LISTENING_DIRECTORY and (study_directory / RESULT_FILE).is_file():
            from optenh.report.study import write_report
            from optenh.results.result import Result

            try:
                with lock_directory(study_directory, "the study is running"):
                    write_report(Result(study_directory))
            except (InputError, OSError) as error:
                logger.warning("the report in %s was not updated: %s", study_directory, error)
