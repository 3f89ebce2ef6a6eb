import json
import re
import shutil

import pytest

from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.extras]

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def execute_notebook(path, directory, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.setenv("OPTENH_QUICK", "1")
    for name in ("studies", "configs"):
        shutil.copytree(ROOT / name, directory / name)
    (directory / "notebooks").mkdir()
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, resources={"metadata": {"path": directory / "notebooks"}}).execute()
    return [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_with_public_api_only(path, tmp_path, monkeypatch):
    outputs = execute_notebook(path, tmp_path, monkeypatch)

    assert any("image/png" in output for output in outputs)
    assert not re.search(r"\bnan\b", outputs[-1]["text/markdown"])
    cells = json.loads(path.read_bytes())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert not re.search(r"from optenh\.|import optenh\.|matplotlib|\.plot\b", code)


def test_first_notebook_runs_on_another_study(tmp_path, monkeypatch):
    monkeypatch.setenv("OPTENH_STUDY", str(ROOT / "tests/data/format-1"))

    assert "**se**" in execute_notebook(NOTEBOOKS[0], tmp_path, monkeypatch)[-1]["text/markdown"]


def test_listener_notebook_labels_fallback_ratings_as_synthetic(tmp_path, monkeypatch):
    monkeypatch.delenv("OPTENH_REFERENCE_DATA", raising=False)

    assert (
        "**synthetic**"
        in execute_notebook(NOTEBOOKS[2], tmp_path, monkeypatch)[-1]["text/markdown"]
    )
