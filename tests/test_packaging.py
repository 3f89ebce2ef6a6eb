import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from optenh.cli.schema import SCHEMA_PATH
from tests.support import COMMAND, ROOT, install_package, run_cli, run_cli_process

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    builder = WheelBuilder(str(ROOT))
    return next(
        builder.build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    )


def test_wheel_is_under_10_mb_and_contains_all_data(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())

    data = [p for p in ROOT.glob("optenh/**/*.*") if "__pycache__" not in p.parts]
    assert names >= {path.relative_to(ROOT).as_posix() for path in data}
    assert names >= {f"optenh/{p.relative_to(ROOT).as_posix()}" for p in ROOT.glob("configs/*/*")}
    assert sum("licenses/" in name and name.endswith("NOTICE.txt") for name in names) == 2
    assert Path(wheel).stat().st_size < 10e6


@pytest.mark.slow
def test_study_runs_from_wheel_outside_checkout(wheel, tmp_path, monkeypatch):
    install_package(wheel, tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    print_location = [sys.executable, "-c", "import optenh; print(optenh.__file__)"]
    assert str(tmp_path) in subprocess.check_output(print_location, cwd=tmp_path, text=True)
    overrides = [
        "enhancer=se",
        "objective=si_sdr",
        "guards=none",
        "report=none",
        "trials=2",
        "tracking=none",
    ]
    overrides += ["scenes=configs/scenes/one-microphone.yaml", "scenes.tune=2", "scenes.test=2"]

    subprocess.run([tmp_path / "site/bin/optenh", "init"], cwd=tmp_path, check=True)
    options = [f"--set={override}" for override in overrides]
    process = run_cli_process("run", "study.yaml", "--workers=1", *options, cwd=tmp_path)

    assert process.returncode == 0, process.stderr
    assert "1 microphone" in (tmp_path / "runs/study/report.html").read_text()
    schema_uri = (tmp_path / "study.yaml").read_text().splitlines()[0].partition("$schema=")[2]
    assert Path.from_uri(schema_uri).is_relative_to(tmp_path)
    assert Path.from_uri(schema_uri).read_text() == SCHEMA_PATH.read_text()


@pytest.mark.slow
def test_install_from_git_url_has_the_files_of_the_wheel(wheel, tmp_path):
    # A new repository has the working tree's changes, and lacks the files that git ignores.
    repository = tmp_path / "repository.git"
    git = ["git", f"--git-dir={repository}", "-c", "user.name=test", "-c", "user.email=test@test"]
    subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
    for arguments in (["add", "."], ["commit", "--quiet", "--message=test"]):
        subprocess.run([*git, "--work-tree=.", *arguments], cwd=ROOT, check=True)

    install_package(f"optenh @ git+{repository.as_uri()}", tmp_path / "site")

    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if not name.endswith("/RECORD"):
                assert (tmp_path / "site" / name).read_bytes() == archive.read(name), name
    assert (tmp_path / "site/bin/optenh").is_file()


@pytest.mark.extras
def test_declared_dependencies_match_imports():
    def get_package_names(requirements):
        return {re.split(r"[>=\[]", line)[0].lower().replace("_", "-") for line in requirements}

    source = "\n".join(path.read_text() for path in ROOT.glob("optenh/**/*.py"))
    modules = set(
        re.findall(
            r"^\s*(?:import (\w+)[\w., ]*(?:#.*)?$|from (\w+)[\w.]* import)", source, re.MULTILINE
        )
    )
    modules = {"".join(groups) for groups in modules} - sys.stdlib_module_names - {"optenh"}
    distributions = packages_distributions()
    providers = {module: get_package_names(distributions[module]) for module in modules}
    required = get_package_names(PROJECT["dependencies"])
    declared = set(required)
    for extra, requirements in PROJECT["optional-dependencies"].items():
        if extra not in ("dev", "docs", "lint", "test"):
            declared |= get_package_names(requirements)

    assert [module for module in modules if not providers[module] & declared] == []
    # Optuna imports cmaes and plotly, and pooch imports tqdm for its progress bar.
    assert required - set().union(*providers.values()) == {"cmaes", "plotly", "tqdm"}


def test_version_option_prints_project_version():
    assert run_cli("--version").stdout == f"optenh {PROJECT['version']}\n"


def test_shell_completion_completes_subcommand():
    completion_env = {
        "_OPTENH_COMPLETE": "complete_bash",
        "COMP_WORDS": "optenh predictor tr",
        "COMP_CWORD": "2",
    }

    assert subprocess.check_output(COMMAND, env=os.environ | completion_env, text=True).split() == [
        "train"
    ]
