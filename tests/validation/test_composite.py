import numpy as np
import pandas
import pytest
from pytest import approx
from scipy import stats

import optenh
from tests.ratings.synthetic import VOTES, generate_votes, validate_votes
from tests.support import FS, add_white_noise, load_speech


@pytest.fixture(scope="module")
def composite_path(tmp_path_factory):
    return tmp_path_factory.mktemp("composite") / "fitted.yaml"


@pytest.fixture(scope="module")
def composite(composite_path):
    """A composite fitted to two tests. The ratings of the second are scaled by 1/20."""
    second_votes = generate_votes(seed=1).assign(rating=lambda votes: votes.rating / 20)
    votes = pandas.concat([VOTES.assign(test="first"), second_votes.assign(test="second")])
    return validate_votes(composite_path.parent, votes, fit=composite_path).fit


def test_composite_recovers_generating_weights(composite):
    assert composite.is_recommended
    assert composite.weights == approx({"pesq": 8, "llr": -6}, abs=0.3)


def test_composite_fits_separate_line_for_each_test(composite):
    assert composite.evaluations["second"].slope == approx(1 / 20, rel=0.05)


@pytest.mark.slow
def test_saved_composite_scores_the_weighted_sum(composite, composite_path):
    speech = load_speech()

    scores = optenh.score(add_white_noise(speech, 20), FS, speech, [composite_path, "pesq", "llr"])

    weighted_sum = sum(weight * scores[name] for name, weight in composite.weights.items())
    assert scores["fitted"] == approx(composite.offset + weighted_sum, rel=1e-3)


def test_composite_is_not_recommended_if_one_measure_is_perfect(tmp_path):
    votes = VOTES.assign(pesq=VOTES.groupby(["utterance", "system"]).rating.transform("mean"))

    assert not validate_votes(tmp_path, votes, fit=tmp_path / "fitted.yaml").fit.is_recommended


def test_gain_interval_matches_leave_one_utterance_out_jackknife(tmp_path):
    # For uncorrelated terms, the ridge weights are proportional to those of least squares.
    validation = validate_votes(tmp_path, VOTES, fit=tmp_path / "fitted.yaml")
    (evaluation,) = validation.fit.evaluations.values()

    items = VOTES.groupby(["utterance", "system"], as_index=False).mean(numeric_only=True)

    def predict_held_out_systems(names):
        design = np.column_stack([np.ones(len(items)), items[names]])
        predictions = np.zeros(len(items))
        for system in items.system.unique():
            is_test = items.system == system
            weights, *_ = np.linalg.lstsq(design[~is_test], items.rating[~is_test])
            predictions[is_test] = design[is_test] @ weights
        return predictions

    predictions = [predict_held_out_systems(names) for names in (["pesq", "llr"], ["pesq"])]

    def compute_gain(mask):
        first, second = (np.corrcoef(row[mask], items.rating[mask])[0, 1] for row in predictions)
        return first - second

    gain = compute_gain(items.utterance != "")
    replicates = [compute_gain(items.utterance != name) for name in items.utterance.unique()]
    count = len(replicates)
    standard_error = np.sqrt((count - 1) * np.var(replicates))
    # The narrower side is Student's interval with the allowance for a skewness of 1.
    expected = stats.t.ppf(0.975, count - 1) * standard_error * (1 + 0.738 / np.sqrt(count))
    low, high = evaluation.gain_interval
    assert min(gain - low, high - gain) == approx(expected, rel=0.02)


def test_fit_does_not_overwrite_other_yaml_file(tmp_path):
    study_path = tmp_path / "study.yaml"
    study_path.write_text("enhancer: se")

    with pytest.raises(optenh.InputError, match=r"study\.yaml .*composite"):
        validate_votes(tmp_path, VOTES, fit=study_path)
    assert study_path.read_text() == "enhancer: se"
