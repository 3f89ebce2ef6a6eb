"""Runs the manual's shell commands. Those that would install or build this checkout are checked."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement

from tests.support import ROOT, install_package, run_cli

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
WHEEL_NAME = f"optenh-{PROJECT['version']}-py3-none-any.whl"
EXIT_STATUS_PATTERN = re.compile(r"# .*exit status (\d+)", re.IGNORECASE)
GATE_OPTIONS = {"--require", "--fail-if-worse"}
GATE_EXIT_STATUS = 3
SCRIPT_TIMEOUT_S = 300
# The tests already run in a virtual environment.
ACTIVATION_COMMANDS = {"source .venv/bin/activate", ". .venv/bin/activate"}


def run_shell_block(text, monkeypatch):
    """Run the commands of a block. A comment such as `# exit status 2` sets the expected status."""
    text = text.replace("\\\n", "")
    if re.search(r" &$", text, re.MULTILINE):  # It starts servers, so it runs as one script.
        shutil.rmtree("runs", ignore_errors=True)
        assert run_script(text) == 0
        return
    for line in text.splitlines():
        if (words := shlex.split(line, comments=True)) and " ".join(
            words
        ) not in ACTIVATION_COMMANDS:
            run_line(line, words, monkeypatch)


def run_line(line, words, monkeypatch):
    program, *arguments = words
    status_match = EXIT_STATUS_PATTERN.search(line)
    expected_statuses = {int(status_match[1]) if status_match else 0}
    if GATE_OPTIONS.intersection(arguments):  # A shrunken study may fail the gate.
        expected_statuses |= {0, GATE_EXIT_STATUS}

    if program == "export":
        monkeypatch.setenv(*arguments[0].split("=", 1))
    elif program == "make":
        check_make_command(arguments)
    elif words[:2] == ["pip", "install"] and Path(words[-1], "pyproject.toml").is_file():
        install_plugin(Path(words[-1]), monkeypatch)
    elif words[:2] == ["pip", "install"]:
        check_pip_requirements(words[2:])
    elif program != "optenh" or {"|", "&&", "||", ">", "<"} & set(words) or has_patched_package():
        assert run_script(line) in expected_statuses, line
    else:
        process = run_cli(*arguments)
        print(process.stdout)  # With `pytest -s`, this is the output to paste into the page.
        assert process.returncode in expected_statuses, f"{line}\n{process.stderr}"
        for option in {"-o", "--fit"}.intersection(arguments) if process.returncode == 0 else ():
            assert Path(arguments[arguments.index(option) + 1]).stat().st_size > 0


def run_script(script):
    """Run `script` with bash, stop the processes that it leaves, and return its exit status."""
    directories = [Path("bin").resolve(), Path(sys.executable).parent, os.environ["PATH"]]
    env = os.environ | {"PATH": os.pathsep.join(map(str, directories)), "SLURM_CPUS_PER_TASK": "1"}
    command = ["bash", "-eo", "pipefail", "-c", script]
    with subprocess.Popen(command, env=env, start_new_session=True) as process:
        try:
            return process.wait(SCRIPT_TIMEOUT_S)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def check_make_command(arguments):
    """Check that the targets exist. They cannot run, since make itself runs these tests."""
    targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
    assert {word for word in arguments if "=" not in word} <= set(targets.split())


def check_pip_requirements(arguments):
    """Check the arguments of `pip install`. tests/test_packaging.py installs a wheel and a URL."""
    for argument in arguments:
        if argument.startswith("-"):
            assert argument in ("-e", "--editable", "--upgrade"), argument
            continue
        text = re.sub(rf"^(\.|(\w+/)?{re.escape(WHEEL_NAME)})(?=\[|$)", "optenh", argument)
        requirement = Requirement(text)
        if requirement.name == "optenh":
            assert text != argument or requirement.url, "optenh is on no registry"
            assert requirement.extras <= EXTRAS.keys(), argument
        else:  # The slow tests use this package.
            assert requirement.name in [Requirement(line).name for line in EXTRAS["dev"]], argument


def install_plugin(project_directory, monkeypatch):
    site_directory = Path("site-packages").resolve()
    install_package(project_directory.resolve(), site_directory)
    monkeypatch.syspath_prepend(site_directory)
    monkeypatch.setenv("PYTHONPATH", str(site_directory), prepend=os.pathsep)


def apply_diff(text, monkeypatch):
    """Patch a copy of the package. Later commands run in subprocesses, which import that copy."""
    shutil.copytree(ROOT / "optenh", "optenh", dirs_exist_ok=True)
    subprocess.run(["git", "apply", "--recount"], input=text, text=True, check=True)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)


def has_patched_package():
    return Path("optenh/__init__.py").exists()
