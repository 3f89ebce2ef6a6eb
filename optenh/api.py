"""The public functions that combine several packages.

Each function imports its dependencies when it is called, so that it doesn't slow down the others,
and so that a configuration error is reported before the numerical libraries are loaded.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optenh._internal.input_files import iterate_input_files
from optenh._internal.outputs import OutputPlan, Purpose
from optenh.config.yaml_io import validate_config
from optenh.errors import InputError

if TYPE_CHECKING:
    from optenh.analysis.sensitivity import Sensitivity
    from optenh.comparison.arguments import PathArgument, SystemArguments
    from optenh.comparison.result import Comparison
    from optenh.config.loader import ConfigSource
    from optenh.results.result import Result
    from optenh.validation.result import Validation

RATINGS_FILE_OPTIONS = ("scores", "config", "audiogram")  # The keys that may name an input file.


def run(
    study: ConfigSource,
    out: str | PathLike[str] = "runs",
    workers: int | None = None,
    *,
    overrides: Iterable[str] = (),
    time_limit: float | str | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
    debug: bool = False,
) -> Result:
    """Run, resume or extend a study in `out/<name>/`.

    Args:
        study: The path of a study file, or its content as a dict. The path of a study directory
            resumes that study in place.
        out: The directory that contains the study directories and the MLflow database.
        workers: The number of worker processes; by default one for each core. It doesn't affect
            the result.
        overrides: Changes to the study, each `KEY=VALUE` as for `--set`.
        time_limit: Seconds, or text such as `10m`, after which no trial is started. It replaces the
            study's `time_limit` for this call; 0 gives a verdict from the recorded trials.
        scheduler: The address of a Dask scheduler, whose workers then score the trials.
        quiet: Show no progress bars.
        debug: Score the trials in this process and on the calling thread, so that breakpoints
            work. `workers` and the study's `timeout` then don't apply to the trials.

    Raises:
        InputError: The study, its audio or its directory can't be used.
        StudyError: The default parameters fail, or too many consecutive trials do.
    """
    from optenh.study.config import load_study_config
    from optenh.study.directory import JOURNAL_FILE, STUDY_FILE

    if debug and scheduler:
        raise InputError(
            f"debug scores the trials in this process, but scheduler is {scheduler}; omit one"
        )
    if isinstance(study, str | PathLike) and Path(study, JOURNAL_FILE).is_file():
        study_directory = Path(study).resolve()
        study = study_directory / STUDY_FILE
        out = study_directory.parent
        overrides = [*overrides, f"name={json.dumps(study_directory.name)}"]
    config = load_study_config(study, overrides)

    from optenh.study.runner import RunOptions, run_study

    options = RunOptions(
        workers=workers, scheduler=scheduler, quiet=quiet, debug=debug, time_limit=time_limit
    )
    return load(run_study(config, Path(out).expanduser(), options, _write_study_report))


def _write_study_report(study_directory: Path) -> None:
    from optenh.report.study import write_report

    write_report(load(study_directory))


def load(folder: str | PathLike[str]) -> Result:
    """Return the result of a finished study.

    Args:
        folder: The study directory, such as `runs/quickstart`.
    """
    from optenh.results.result import Result

    return Result(Path(folder).expanduser())


def analyze(
    study: str | PathLike[str] | Result,
    workers: int | None = None,
    *,
    points: int = 7,
    scheduler: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    debug: bool = False,
) -> Sensitivity:
    """Measure how each searched parameter affects the scores, and add that to the study's report.

    Args:
        study: A finished study's directory or result. The directory gets `sensitivity.csv`.
        workers: The number of worker processes; by default one for each core.
        points: The number of evenly spaced values in each parameter's range.
        scheduler: The address of a Dask scheduler, whose workers then score the values.
        overwrite: Replace a `sensitivity.csv` that you wrote or edited.
        quiet: Show no progress bars.
        debug: Score the values in this process, so that breakpoints work.

    Raises:
        InputError: The study searches no parameter or is running, or its audio or code has changed.
        StudyError: The exported parameters cannot be scored.
    """
    from optenh.analysis.runner import run_analysis
    from optenh.results.result import Result
    from optenh.study.runner import RunOptions

    options = RunOptions(workers=workers, scheduler=scheduler, quiet=quiet, debug=debug)
    result = study if isinstance(study, Result) else load(study)
    return run_analysis(
        result, options, _write_study_report, point_count=points, overwrite=overwrite
    )


def compare(
    systems: SystemArguments,
    on: PathArgument | None = None,
    reference: str | PathLike[str] | None = None,
    measures: Any = None,
    *,
    audiogram: Any = None,
    level: float | None = None,
    full_scale: float | None = None,
    align: bool = True,
    timeout: float = 300,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    quiet: bool = False,
) -> Comparison:
    """Score several systems on the same audio, and compare each with the first.

    Args:
        systems: Two or more of: a study's directory or result, a `best.yaml`, a directory of
            processed audio, `unprocessed`, `defaults` and `former-defaults`. A dict gives them
            other names.
        on: A study, whose test scenes are used; a table of recordings; or a directory of
            unprocessed recordings. It is needed unless all systems are directories of audio.
        reference: The directory of clean speech, unless `on` is a study or a table.
        measures: As for `score`. On a study's scenes, the default is the study's measures.
        audiogram: The listener, as for `score`. If `on` is a study, its listeners are used.
        level: The level of the reference in dB SPL, as for `score`.
        full_scale: The level in dB SPL of an RMS of 1, as for `score`.
        align: Estimate and remove each file's delay and clock drift.
        timeout: The time limit in seconds for one output of your own enhancer, with its scoring.
        out: The directory for the report and the MLflow database. By default neither is written.
        overwrite: Replace files that you wrote or edited. An input is never replaced.
        workers: The maximum number of worker processes; by default one for each core.
        quiet: Show no progress bars.

    Raises:
        InputError: An argument is invalid, or no file can be scored.
        StudyError: Several outputs exceeded `timeout`.
    """
    from optenh.comparison.arguments import name_systems, to_optional_path
    from optenh.comparison.plan import plan_comparison
    from optenh.comparison.runner import run_and_record_comparison, run_comparison
    from optenh.hearing import Listener

    source = to_optional_path(on)
    plan = plan_comparison(
        name_systems(systems),
        source=source,
        reference=to_optional_path(reference),
        measures=measures,
        listener=Listener.from_options(audiogram=audiogram, level=level, full_scale=full_scale),
        align=align,
        timeout_s=timeout,
    )
    if out is None:
        return run_comparison(plan, workers, quiet)

    from optenh.report.comparison import write_comparison_report

    return run_and_record_comparison(
        plan,
        Path(out).expanduser(),
        write_comparison_report,
        inputs=iterate_input_files(source if source and source.is_file() else None, audiogram),
        overwrite=overwrite,
        workers=workers,
        quiet=quiet,
    )


def validate(
    ratings: str | PathLike[str] | Sequence[str | PathLike[str]],
    measures: Any = None,
    scale: str | None = None,
    *,
    fit: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    quiet: bool = False,
    **options: Any,
) -> Validation:
    """Evaluate how well measures predict listeners' ratings.

    Args:
        ratings: A CSV file or workbook, or a list of them.
        measures: Measures, or names of columns that contain scores.
        scale: The only rating scale to use. By default each scale gets a table, and `.table` is
            that of the quality scale.
        fit: A YAML file to write a fitted composite of the measures to.
        out: The directory for the report and the MLflow database. By default neither is written.
            With it, the ratings of a study's listening test also update that study's report.
        overwrite: Replace files that you wrote or edited. An input is never replaced.
        workers: The number of worker processes; by default one for each core.
        quiet: Show no progress bars.
        **options: The other options of `optenh validate`, such as `scores=` or `screen=False`.
    """
    from optenh.ratings.config import RatingsConfig
    from optenh.report.validation_files import open_validation_outputs

    config = validate_config(RatingsConfig, options | {"file": ratings, "scale": scale})
    sources = [config.file, measures, *map(options.get, RATINGS_FILE_OPTIONS)]
    with open_validation_outputs(
        config.paths,
        composite_path=_expand_optional_path(fit),
        output_directory=_expand_optional_path(out),
        sources=sources,
        overwrite=overwrite,
    ) as write_outputs:
        from optenh.validation.result import run_validation

        validation = run_validation(
            config, measures, fit=fit is not None, workers=workers, quiet=quiet
        )
        write_outputs(validation)
    return validation


def _expand_optional_path(path: str | PathLike[str] | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def train_predictor(
    config: ConfigSource,
    out: str | PathLike[str] = "runs",
    workers: int | None = None,
    *,
    overrides: Iterable[str] = (),
    quiet: bool = False,
) -> Path:
    """Train a predictor, or resume its training.

    Args:
        config: The path of a training configuration, its content as a dict, or the name of a
            shipped one such as `pesq_small`.
        out: The directory that contains the model directories and the MLflow database.
        workers: The number of worker processes; by default one for each core.
        overrides: Changes to the configuration, each `KEY=VALUE` as for `--set`.
        quiet: Show no progress bars.

    Returns:
        The model directory, whose path can be used as a measure.
    """
    from optenh.neural.config import require_neural_extra
    from optenh.predictors.config import load_training_config

    training_config = load_training_config(config, overrides)
    require_neural_extra()

    from optenh.predictors import training

    return training.train_predictor(
        training_config, Path(out).expanduser(), workers=workers, quiet=quiet
    )


def evaluate_predictor(
    model: str | PathLike[str],
    data: str | PathLike[str],
    *,
    scenes: int = 100,
    submission: str | PathLike[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Return a predictor's errors and correlations on data that it was not trained on.

    Args:
        model: The model directory.
        data: A ratings file; or a speech directory or a study file to simulate scenes from.
        scenes: The number of scenes to simulate.
        submission: A CSV file to write the predictions to, in the Clarity challenges' format.
        overwrite: Replace a file that you wrote or edited. An input is never replaced.
        workers: The number of worker processes; by default one for each core.
        quiet: Show no progress bars.
        **options: Options for reading a ratings file, as for `validate`.
    """
    from optenh.neural.config import require_neural_extra

    if submission is not None:
        from optenh.audio.io import AUDIO_SUFFIXES

        submission = Path(submission).expanduser()
        if submission.suffix.lower() in AUDIO_SUFFIXES:  # It may be one of the rated files.
            raise InputError(f"submission: {submission} is an audio file; expected a CSV file")
        inputs = iterate_input_files(model, data, *map(options.get, RATINGS_FILE_OPTIONS))
        plan = OutputPlan(Purpose.SUBMISSION, [submission], inputs=inputs, overwrite=overwrite)
    require_neural_extra()

    from optenh.predictors import evaluation

    with nullcontext() if submission is None else plan.stage_file(submission) as staged_path:
        return evaluation.evaluate_predictor(
            Path(model),
            Path(data),
            scene_count=scenes,
            submission_path=staged_path,
            workers=workers,
            quiet=quiet,
            ratings_options={key: value for key, value in options.items() if value is not None},
        )
