"""The listeners' verdict. All ratings are synthetic."""

import json
import shutil

import numpy as np
import pandas
import pytest
from scipy.stats import t as student_t

import optenh
from optenh._internal.filesystem import lock_directory
from optenh.report.study import write_report
from optenh.validation.listener_verdict import load_listener_verdicts
from tests.listening.support import SNR_DB_BY_SYSTEM, write_small_test
from tests.support import ROOT, run_cli


def create_ratings(differences, scale="quality"):
    """Return ratings in which tuned minus defaults is `differences`, shape (listeners, scenes)."""
    rows = []
    for (listener_index, scene_index), difference in np.ndenumerate(differences):
        ratings = dict.fromkeys(SNR_DB_BY_SYSTEM, 30) | {"reference": 100, "anchor35": 10}
        ratings |= {"defaults": 50, "tuned": 50 + difference}
        rows += [
            {
                "file": f"audio/test{scene_index:03d}/{system}.wav",
                "reference": f"audio/test{scene_index:03d}/reference.wav",
                "system": system,
                "condition": "near",
                "utterance": f"test{scene_index:03d}",
                "listener": f"listener{listener_index}",
                "scale": scale,
                "rating": rating,
            }
            for system, rating in ratings.items()
        ]
    return pandas.DataFrame(rows)


@pytest.fixture
def compute_verdict(tmp_path):
    def load_single_verdict(ratings):
        ratings.to_csv(tmp_path / "ratings.csv", index=False)
        (verdict,) = load_listener_verdicts(tmp_path / "ratings.csv")
        return verdict

    return load_single_verdict


@pytest.fixture
def study_directory(tmp_path):
    """A study with a rated listening test: +10 on quality, and -10 on reverberation."""
    directory = shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "study")
    write_small_test(directory / "listening", scene_count=4)
    differences = np.add.outer([9, 11, 9, 11], [-1, 0, 0, 1])
    tables = [create_ratings(differences), create_ratings(-differences, "reverberation")]
    pandas.concat(tables).to_csv(directory / "listening/ratings.csv", index=False)
    return directory


@pytest.mark.parametrize("factor", ["listeners", "scenes"])
def test_interval_is_at_least_the_t_interval_of_each_factor(compute_verdict, factor):
    # As 100 independent observations, these would be significant: 5 ± 1.4.
    cluster_means = np.array([-5, 0, 5, 10, 15])
    differences = np.tile(cluster_means, (20, 1))

    verdict = compute_verdict(create_ratings(differences if factor == "scenes" else differences.T))

    half_width = student_t.ppf(0.975, 4) * cluster_means.std(ddof=1) / np.sqrt(5)
    difference = verdict.tuned_minus_defaults
    assert difference.mean == pytest.approx(5)
    assert 5 - 1.5 * half_width < difference.low <= 5 - half_width
    assert 5 + half_width <= difference.high < 5 + 1.5 * half_width
    assert verdict.preference == "undecided"


def test_few_listeners_limit_the_population(compute_verdict):
    verdict = compute_verdict(create_ratings([[9, 10, 11, 10], [11, 10, 12, 9]]))

    assert verdict.tuned_minus_defaults.population == (
        "new test scenes (4 tested), with the same 2 listeners"
    )
    assert verdict.conclusion.startswith("The 2 listeners preferred the tuned parameters.")
    assert "does not extend to other people" in verdict.conclusion


def test_one_scene_and_few_listeners_yield_no_interval(compute_verdict):
    verdict = compute_verdict(create_ratings([[20], [22]]))

    assert verdict.tuned_minus_defaults.mean == 21
    assert verdict.tuned_minus_defaults.low is None
    assert verdict.preference == "undecided"


def test_screened_out_listener_and_unrated_scene_do_not_count(compute_verdict):
    ratings = create_ratings([[10, 20], [30, 0], [-40, -40]])
    ratings.loc[(ratings.listener == "listener2") & (ratings.system == "reference"), "rating"] = 50
    ratings = ratings[(ratings.listener != "listener1") | (ratings.utterance != "test001")]

    verdict = compute_verdict(ratings)

    assert list(verdict.screened_out) == ["listener2"]
    assert verdict.tuned_minus_defaults.mean == 20
    assert list(verdict.mean_ratings.items())[:3] == [
        ("reference", 100),
        ("tuned", 70),
        ("defaults", 50),
    ]


def test_missing_tuned_system_yields_means_only(compute_verdict):
    verdict = compute_verdict(create_ratings([[0, 0]]).query("system != 'tuned'"))

    assert verdict.mean_ratings["defaults"] == 50
    assert verdict.tuned_minus_defaults is None
    assert "no tuned system" in verdict.conclusion


def test_screening_out_all_listeners_yields_no_comparison(compute_verdict):
    verdict = compute_verdict(create_ratings([[5, 5]]).replace({"rating": {100: 40}}))

    assert verdict.mean_ratings == {}
    assert "Post-screening removed 1 listener." in verdict.conclusion


@pytest.mark.slow
def test_validate_reports_verdict_in_terminal_json_and_both_pages(study_directory, tmp_path):
    study_result = (study_directory / "result.json").read_bytes()
    ratings_path = study_directory / "listening/ratings.csv"

    process = run_cli("validate", ratings_path, "-m", "si_sdr", "--workers", 1, "--out", tmp_path)

    assert process.returncode == 0, process.stderr
    summary = json.loads((tmp_path / "validation-study/result.json").read_text())
    quality, reverberation = summary["listener_verdicts"]
    assert (quality["preference"], reverberation["preference"]) == ("tuned", "defaults")
    assert quality["tuned_minus_defaults"]["mean"] == 10
    assert reverberation["mean_ratings"]["tuned"] == 40
    assert "new listeners (4 tested) and new test scenes (4 tested)" in quality["conclusion"]
    pages = [tmp_path / "validation-study/report.html", study_directory / "report.html"]
    for text in [process.stdout, *(page.read_text() for page in pages)]:
        for phrase in (quality["conclusion"], reverberation["conclusion"], "anchor35", "60.0"):
            assert phrase in text
    assert (study_directory / "result.json").read_bytes() == study_result


@pytest.mark.slow
def test_validate_does_not_write_report_of_running_study(study_directory, tmp_path):
    ratings_path = study_directory / "listening/ratings.csv"

    with lock_directory(study_directory, "locked"):
        optenh.validate(ratings_path, "si_sdr", out=tmp_path, workers=1)

    assert not (study_directory / "report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_phrase"),
    [
        ('"best_trial": null', '"best_trial": "se trial 99"', "do not apply"),
        ("{", "", "has no result"),
    ],
)
def test_study_report_notes_outdated_or_corrupt_listening_test(
    study_directory, old_text, new_text, expected_phrase
):
    path = study_directory / "listening/test.json"
    path.write_text(path.read_text().replace(old_text, new_text))

    write_report(optenh.load(study_directory))

    assert expected_phrase in (study_directory / "report.html").read_text()
