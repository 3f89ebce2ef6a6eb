"""`time_limit`, `--time-limit` and `--require`."""

import json
import time

import pytest

import optenh
from optenh.config.yaml_io import dump_yaml
from optenh.study.config import parse_duration
from tests.study.support import TINY_STUDY
from tests.support import assert_input_error, run_cli


def sleep_and_scale(signal, fs, gain):
    time.sleep(0.02)
    return gain * signal


@pytest.fixture
def run_tiny_study(tmp_path):
    (tmp_path / "tiny.yaml").write_text(dump_yaml(TINY_STUDY))
    return lambda *options: run_cli("run", "tiny.yaml", "--debug", *options, cwd=tmp_path)


@pytest.mark.parametrize(
    ("value", "expected_s"),
    [(90, 90), ("0", 0), ("2.5", 2.5), ("10m", 600), ("1H 30min", 5_400), ("0.5 days", 43_200)],
)
def test_duration_is_parsed(value, expected_s):
    assert parse_duration(value) == expected_s


@pytest.mark.parametrize(
    "value", ["", "soon", "-5m", -1, "10ms", "1h30", True, float("nan"), "999d"]
)
def test_invalid_duration_is_rejected(value):
    with pytest.raises(optenh.InputError, match="such as 90s, 10m"):
        parse_duration(value)


@pytest.mark.parametrize(
    ("option", "phrase"),
    [("--time-limit=soon", "--time-limit: "), ("--set=time_limit=x", "limit: ")],
)
def test_invalid_time_limit_is_rejected_before_any_work(run_tiny_study, tmp_path, option, phrase):
    assert_input_error(run_tiny_study(option), phrase, "expected a duration")
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_time_limit_ends_a_long_search_with_a_verdict(tmp_path):
    study = TINY_STUDY | {
        "enhancer": f"{__file__}:sleep_and_scale",
        "search": {"gain": {"low": 1, "high": 2, "default": 1}},
        "trials": 10_000,
        "time_limit": "1s",
    }

    result = optenh.run(study, tmp_path, debug=True)

    # A trial takes at least 0.02 s, and up to 4 are in flight at the limit.
    assert len(result.trials) <= 1 / 0.02 + 4
    assert f"after {len(result.trials)} of 10000 trials" in " ".join(result.warnings)


@pytest.mark.slow
def test_rerun_continues_a_time_limited_study_and_require_follows_the_verdict(run_tiny_study):
    stopped = run_tiny_study("--time-limit", "0", "--require", "tuned", "--json")
    repeated = run_tiny_study("--set", "time_limit=0", "--require", "tuned")
    continued = run_tiny_study("--require", "tuned", "--json")

    assert (stopped.returncode, repeated.returncode, continued.returncode) == (3, 3, 0)
    assert stopped.stderr.startswith("Starting tiny.yaml\n")
    assert "The verdict is defaults, but --require is tuned." in stopped.stderr
    assert json.loads(stopped.stdout)["trials"] == 1
    assert "Verdict: defaults" in repeated.stdout
    summary = json.loads(continued.stdout)
    assert (summary["trials"], summary["extensions"]) == (4, 1)
    assert "time limit" not in " ".join(summary["warnings"])
