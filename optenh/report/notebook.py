"""The Jupyter notebook that `optenh notebook` writes."""

import json
from collections.abc import Iterator
from inspect import cleandoc
from pathlib import Path
from typing import Any

from optenh._internal.filesystem import write_text
from optenh._internal.outputs import OutputPlan, Purpose
from optenh.errors import InputError
from optenh.results.result import Result

NOTEBOOK_SUFFIX = ".ipynb"
NOTEBOOK_HEADER = {
    "nbformat": 4,
    "nbformat_minor": 5,
    "metadata": {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
    },
}

type Cell = dict[str, Any]


def write_notebook(result: Result, path: Path, *, overwrite: bool) -> None:
    """Write a notebook, without outputs, that analyses the study of `result`.

    Raises:
        InputError: `path` is not a notebook's name, or must not be replaced.
    """
    if path.suffix.lower() != NOTEBOOK_SUFFIX:
        raise InputError(f"--output is {path}; expected a name that ends with {NOTEBOOK_SUFFIX}")
    # No file of a study has this suffix, so `path` can't be an input.
    plan = OutputPlan(Purpose.NOTEBOOK, [path], inputs=(), overwrite=overwrite)
    cells = [cell | {"id": f"cell-{index}"} for index, cell in enumerate(_generate_cells(result))]
    with plan.stage_file(path) as staged_path:
        write_text(staged_path, json.dumps(NOTEBOOK_HEADER | {"cells": cells}, indent=1) + "\n")


def _generate_cells(result: Result) -> Iterator[Cell]:
    """Yield the cells. The study's path, as a Python literal, is their only text from the user."""
    yield _create_markdown_cell("""
        # Analysis of a study

        Set `STUDY_DIRECTORY` to analyse another study. Each function of `optenh.plots` returns a
        plot, whose `to_figure()` is a matplotlib figure to edit or to save.
    """)
    yield _create_code_cell(f"""
        import pandas
        from IPython.display import Audio, display

        import optenh
        from optenh import analysis, plots

        STUDY_DIRECTORY = {str(result.folder)!r}

        result = optenh.load(STUDY_DIRECTORY)
        print(f"{{result.name}}: {{result.verdict}} ({{result.enhancer}})")
        print(result.reason, *result.warnings, sep="\\n")
    """)
    if result.study.listeners.audiograms:
        yield _create_markdown_cell("## Listeners")
        yield _create_code_cell("plots.plot_audiograms(result)")
    yield from _generate_held_out_cells()
    yield from _generate_parameter_cells(result)
    yield from _generate_search_cells(result)


def _generate_held_out_cells() -> Iterator[Cell]:
    yield _create_markdown_cell("""
        ## Held-out scores

        These scores come from test scenes that the search did not use. The column `tuned` is the
        trial that was best on the tuning scenes, whether or not it was exported. `gain` is its
        improvement over the defaults, so a positive gain is better in every measure.
    """)
    yield _create_code_cell("result.held_out")
    yield _create_code_cell("plots.plot_gains(result)")
    yield _create_code_cell("plots.plot_condition_scores(result)")
    yield _create_markdown_cell("""
        ## Worst scenes

        Each dot is the gain of the exported parameters on one test scene.
    """)
    yield _create_code_cell("plots.plot_scene_gains(result)")
    yield _create_code_cell("""
        worst_scenes = analysis.load_worst_scenes(result)
        for scene in worst_scenes:
            print(f"Scene {scene.index}, {scene.metadata['condition']}: {scene.description}")
            display(pandas.DataFrame(scene.scores))
    """)
    yield _create_markdown_cell("""
        This is the audio of the worst scene. If the study has an audiogram, the audio includes a
        simulation of the first listener's hearing loss.
    """)
    yield _create_code_cell("""
        scene = worst_scenes[0]
        signals = scene.hearing_loss_signals or scene.signals
        display(plots.plot_spectrograms(signals, scene.fs))
        for label, signal in signals.items():
            print(label)
            display(Audio(signal.T, rate=scene.fs, normalize=False))
    """)


def _generate_parameter_cells(result: Result) -> Iterator[Cell]:
    yield _create_markdown_cell("## Parameters")
    yield _create_code_cell(
        'pandas.Series(result.params, name="exported", dtype=object).to_frame()'
    )
    if result.study.get_search_space(result.enhancer).vectors:
        yield _create_code_cell("plots.plot_vector_parameters(result)")
    yield _create_markdown_cell("""
        The next two plots need a sensitivity analysis, which can take longer than the study did.
        Call `optenh.analyze(STUDY_DIRECTORY)` once; it stores its result in the study's directory.
    """)
    yield _create_code_cell("plots.plot_parameter_effects(result)")
    yield _create_code_cell("plots.plot_sensitivity(result)")


def _generate_search_cells(result: Result) -> Iterator[Cell]:
    yield _create_markdown_cell("""
        ## Search

        `result.optuna_study()` returns the search for the functions of `optuna.visualization`.
    """)
    yield _create_code_cell("plots.plot_search_history(result)")
    if result.study.problem.is_pareto:
        yield _create_code_cell("plots.plot_pareto_front(result)")
    yield _create_code_cell('result.trials.query("eligible")')


def _create_markdown_cell(text: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": cleandoc(text).strip()}


def _create_code_cell(code: str) -> Cell:
    cell = _create_markdown_cell(code)
    return cell | {"cell_type": "code", "execution_count": None, "outputs": []}
