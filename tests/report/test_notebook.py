"""`optenh notebook`"""

import shutil

import pytest

import optenh
from tests.analysis.known_problem import STUDY
from tests.support import ROOT, assert_input_error, run_cli

STORED_STUDY = ROOT / "tests/data/format-1"
SMALL_SCENES = ["scenes.tune=4", "scenes.test=4", "tracking=none", "report=none"]


def execute_cells(path):
    """Run a notebook's code in this process, and return the plots that are a cell's value."""
    import nbformat

    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    namespace = {}
    plots = {}
    for source in (cell.source for cell in notebook.cells if cell.cell_type == "code"):
        if source.startswith("plots."):
            plot = eval(source, namespace)
            plots[plot.description] = plot
        else:
            exec(source, namespace)
    return plots


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize(
    ("study", "overrides", "expected_plot"),
    [
        (STUDY, [], "Vector parameters"),
        (
            {"enhancer": ["se", "mvdr"], "objective": ["si_sdr", "llr"]},
            ["trials=3"],
            "Pareto front",
        ),
        (ROOT / "studies/hearing_aid.yaml", ["trials=1", "guards=none"], "Audiograms"),
    ],
    ids=["external", "pareto", "hearing_aid"],
)
def test_notebook_runs_on_study(study, overrides, expected_plot, tmp_path):
    output_directory = tmp_path / 'it\'s """ {a} \\n'
    result = optenh.run(study, output_directory, overrides=SMALL_SCENES + overrides, debug=True)

    assert run_cli("notebook", result.folder, "-o", tmp_path / "a.ipynb").returncode == 0

    plots = execute_cells(tmp_path / "a.ipynb")
    assert plots[expected_plot]._repr_png_().startswith(b"\x89PNG")
    assert len(plots["Search history"].charts) >= len(result.study.enhancers)


def test_notebook_replaces_only_an_unedited_notebook(tmp_path):
    study_directory = shutil.copytree(STORED_STUDY, tmp_path / "study")
    path = tmp_path / "a.ipynb"
    for _ in range(2):
        assert run_cli("notebook", study_directory, "-o", path).returncode == 0
    path.write_text("edited")

    assert_input_error(run_cli("notebook", study_directory, "-o", path), "--overwrite")
    arguments = ["notebook", study_directory, "--overwrite", "-o"]
    assert_input_error(run_cli(*arguments, study_directory / "result.json"), ".ipynb")
    assert run_cli(*arguments, path).returncode == 0
