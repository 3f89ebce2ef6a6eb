import importlib.util
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import optenh
from tests.support import SMALL_STUDY

settings.register_profile("fast", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("fast")
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# The test processes already occupy all cores, and spinning threads make PyTorch many times slower.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["NUMBA_NUM_THREADS"] = "1"
os.environ["OPTENH_INDEPENDENT_CHECK"] = "0"  # Distill-MOS would add seconds to every study.
os.environ.pop("MLFLOW_TRACKING_URI", None)

MARKERS_BY_FIXTURE = {"completed_study": "slow", "browser": "browser"}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail the tests that would skip.")


@pytest.hookimpl(tryfirst=True)  # Before -m selects by marker.
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture_name, marker in MARKERS_BY_FIXTURE.items():
            if fixture_name in item.fixturenames:
                item.add_marker(marker)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        _, _, skip_reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = skip_reason
    return report


@pytest.fixture(scope="session")
def session_directory(tmp_path_factory):
    """A temporary directory that all xdist workers of this test run share."""
    base_directory = tmp_path_factory.getbasetemp()
    return base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory


@pytest.fixture(scope="session", autouse=True)
def isolated_cache_directory(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def reference_data():
    if "OPTENH_REFERENCE_DATA" not in os.environ:
        pytest.skip("OPTENH_REFERENCE_DATA is not set")
    return Path(os.environ["OPTENH_REFERENCE_DATA"])


@pytest.fixture(scope="session")
def load_reference_implementation(reference_data):
    """A function that imports a plain numpy implementation from the reference data."""

    def import_implementation(name):
        path = reference_data / "baseline" / f"{name}_plain.py"
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return import_implementation


@pytest.fixture(scope="session")
def completed_study(session_directory):
    """The result of SMALL_STUDY, which runs once for all xdist workers. No test may modify it."""
    output_directory = session_directory / "completed-study"
    study_directory = output_directory / SMALL_STUDY["name"]
    with FileLock(session_directory / "completed-study.lock"):
        if not (study_directory / "report.html").exists():
            optenh.run(SMALL_STUDY, output_directory, workers=2)
    return optenh.load(study_directory)


@pytest.fixture
def output_directory_copy(completed_study, tmp_path):
    """A copy of the directory that holds the completed study and its MLflow database."""
    return Path(shutil.copytree(completed_study.folder.parent, tmp_path / "runs"))


@pytest.fixture(scope="session")
def chromium():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("Chromium is not on the PATH")
    flags = ["--disable-background-networking", "--autoplay-policy=no-user-gesture-required"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=flags)


@pytest.fixture(scope="module")
def browser(chromium):
    """Chromium, whose pages are closed after each module. One that plays audio occupies a core."""
    yield chromium
    for context in chromium.contexts:
        context.close()
