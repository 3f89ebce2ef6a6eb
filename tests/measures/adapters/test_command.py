"""External programs as measures. Stub scripts replace the licensed programs."""

import os
import sys
from textwrap import dedent

import pytest

import optenh
from tests.support import FS, add_white_noise, load_speech

REFERENCE = load_speech()
SIGNAL = add_white_noise(REFERENCE, 10) / 2


@pytest.fixture
def install_program(tmp_path, monkeypatch):
    """Return a function that puts a Python script on the PATH and returns its path."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install_script(name, code):
        path = tmp_path / name
        path.write_text(f"#!{sys.executable}\nimport os, sys, time, wave\n{dedent(code)}")
        path.chmod(0o755)
        return str(path)

    return install_script


def test_p563_receives_short_path_of_raw_8_khz_file(install_program):
    install_program(
        "p563",
        """
        (name,) = sys.argv[1:]
        data = open(name, "rb").read()
        assert len(name) < 100 and not data.startswith(b"RIFF")
        print(f"Filename\\tMOS\\n{name}\\t{len(data) / 2 / 8000}\\t")
        """,
    )

    assert optenh.score(SIGNAL[: 2 * FS], FS, measures="P.563") == {"p563": 2.0}


@pytest.mark.parametrize(
    ("name", "fs", "mode"), [("polqa", FS, "SWB"), ("polqa", 8_000, "NB"), ("polqa_nb", FS, "NB")]
)
def test_polqa_receives_mode_and_48_khz_files_in_program_directory(name, fs, mode, install_program):
    install_program(
        "PolqaOem64",
        f"""
        assert sys.argv[1:5] + sys.argv[6:7] == ["-q", "-LC", "{mode}", "-Ref", "-Test"]
        assert os.path.exists("PolqaOem64")
        reference, signal = wave.open(sys.argv[5]), wave.open(sys.argv[7])
        assert reference.getframerate() == signal.getframerate() == 48000
        assert reference.readframes(9999) != signal.readframes(9999)
        print("Version 2.4\\nMOS-LQO:   3.25\\nDelay 7")
        """,
    )

    assert optenh.score(SIGNAL, fs, REFERENCE, name) == {name: 3.25}


def test_anique_runs_configured_command_without_shell(install_program, tmp_path):
    program = install_program("tool", "print('rate:', wave.open(sys.argv[2]).getframerate())")
    config = {"name": "anique", "command": [program, f"; touch {tmp_path}/created", "{signal}"]}

    assert optenh.score(SIGNAL, FS, measures=[config]) == {"anique": 8000}
    assert not (tmp_path / "created").exists()


def test_anique_without_command_is_rejected():
    with pytest.raises(optenh.InputError, match="needs your program's command line"):
        optenh.score(SIGNAL, FS, measures="anique")


@pytest.mark.parametrize(
    ("code", "timeout_s", "message"),
    [
        ("sys.exit(2)", 30, "licence error"),
        ("sys.exit('no memory')", 30, r"status 1.*no memory"),
        ("print('done')", 30, "printed no score"),
        ("time.sleep(30)", 1, r"polqa .* 1 s"),
    ],
)
def test_failing_program_raises_input_error(install_program, code, timeout_s, message):
    config = {"name": "polqa", "program": install_program("tool", code), "timeout": timeout_s}

    with pytest.raises(optenh.InputError, match=message):
        optenh.score(SIGNAL, FS, REFERENCE, config)


def test_missing_program_error_names_program():
    with pytest.raises(optenh.InputError, match=r"p563.* missing"):
        optenh.score(SIGNAL, FS, measures="p563")
