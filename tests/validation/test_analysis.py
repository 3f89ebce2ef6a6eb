"""The statistics, on synthetic votes and on the worked example in ratings/STATISTICS.md."""

import re

import numpy as np
import pandas
import pytest
from pytest import approx
from scipy.stats import binomtest

import optenh
from optenh.stats.mapping import fit_linear, fit_logistic
from tests.ratings.synthetic import VOTES, generate_votes, validate_votes


@pytest.fixture(scope="module")
def example(reference_data, tmp_path_factory):
    """The analysis of the worked example, whose answers were computed independently."""
    text = (reference_data / "ratings" / "STATISTICS.md").read_text()
    path = tmp_path_factory.mktemp("example") / "example.csv"
    path.write_text(re.search(r"```csv\n(.*?)```", text, re.DOTALL)[1])
    return optenh.validate(path, ["A", "B"]).analyses[0]


def compute_training_rmse(fit_mapping, scores, ratings):
    return np.sqrt(np.mean((fit_mapping(scores, ratings).apply(scores) - ratings) ** 2))


@pytest.mark.parametrize(
    ("metric", "expected_a", "expected_b"),
    [
        ("hit_rate", "0.750", "0.750"),
        ("regret", "2.750", "6.500"),
        ("pair_agreement", "0.917", "0.500"),
        ("condition_pearson", "0.9197", "0.2595"),
        ("pearson", "0.8998", "0.6472"),
        ("scaled_rmse", "0.1549", "0.2704"),
        ("spearman", "0.8932", "0.7005"),
        ("kendall", "0.7786", "0.5344"),
        ("system_pearson", "0.9797", "0.1289"),
        ("mapped_pearson", "0.9325", "0.6861"),
        ("rmse", "7.235", "14.571"),
        ("rmse_p1401_low", "4.887", "9.842"),
        ("rmse_p1401_high", "13.861", "27.914"),
        ("rmse_star", "0.587", "6.447"),
        ("outlier_ratio", "0.0833", "0.5000"),
        ("new_utterances_rmse", "8.253", "12.713"),
        ("new_utterances_pearson", "0.8707", "0.6297"),
        ("new_systems_rmse", "12.074", "19.699"),
        ("new_systems_pearson", "0.6982", "0.1609"),
    ],
)
def test_metric_matches_worked_example(example, metric, expected_a, expected_b):
    _, decimals = expected_a.split(".")
    tolerance = 10.0 ** -len(decimals)

    expected = [float(expected_a), float(expected_b)]
    assert list(example.table[metric]) == approx(expected, abs=tolerance)


def test_counts_match_worked_example(example):
    assert (example.counts.groups, example.counts.pairs) == (4, 12)
    assert example.table.systems["A"] == 3


def test_random_selection_matches_worked_example(example):
    assert list(example.random_selection) == approx([0.333, 13.833, 0.5], abs=1e-3)


def test_condition_correlations_match_worked_example(example):
    assert list(example.conditions.near) == approx([0.8460, 0.4344], abs=1e-4)
    assert list(example.conditions.far) == approx([0.9934, 0.0846], abs=1e-4)


def test_rating_interval_and_noise_ceiling_match_worked_example(example):
    assert example.ratings.items.ci[0] == approx(11.621, abs=1e-3)
    assert example.noise_ceiling == approx(0.9872, abs=1e-4)


def test_fisher_interval_matches_worked_example(example):
    bounds = example.table.loc["A", ["pearson_fisher_low", "pearson_fisher_high"]]

    assert list(bounds) == approx([0.674, 0.972], abs=1e-3)


def test_significance_tests_match_worked_example(example):
    pair = example.comparisons.iloc[0]

    assert [pair.pearson_z, pair.rmse_f, pair.outlier_z] == approx([1.487, 4.055, 2.245], abs=1e-3)
    assert pair.williams_t == approx(2.895, abs=1e-3)
    assert pair.williams_p == approx(0.0177, abs=1e-4)


def test_notes_name_the_population_of_the_intervals(example):
    assert any("new utterances (4 tested)" in note for note in example.notes)


@pytest.mark.parametrize("metric", ["pearson", "rmse", "pair_agreement"])
def test_repeating_each_utterance_in_more_conditions_does_not_narrow_interval(metric, tmp_path):
    votes = generate_votes(utterance_count=8, listener_count=1)
    repeated = pandas.concat([votes.assign(condition=name) for name in "abcd"])

    def compute_relative_width(votes):
        row = validate_votes(tmp_path, votes, "llr").table.loc["llr"]
        return (row[f"{metric}_high"] - row[f"{metric}_low"]) / row[metric]

    assert compute_relative_width(repeated) == approx(compute_relative_width(votes))


def test_linear_mapping_matches_worked_example(example):
    rmse = [
        compute_training_rmse(fit_linear, scores, example.arrays.ratings)
        for scores in example.arrays.scores.values()
    ]

    assert rmse == approx([7.133, 12.465], abs=1e-3)


def test_logistic_mapping_matches_worked_example(example):
    scores = example.arrays.scores["A"]
    ratings = example.arrays.ratings

    assert fit_logistic(scores, ratings).parameters == approx((2.011, 0.910), abs=2e-3)
    assert compute_training_rmse(fit_logistic, scores, ratings) == approx(6.964, abs=2e-3)


def test_pearson_keeps_its_sign_and_is_negated_if_lower_is_better(tmp_path):
    expected = VOTES.groupby(["utterance", "system"]).mean(numeric_only=True).corr().rating
    votes = VOTES.assign(inverted=-VOTES.pesq)

    table = validate_votes(tmp_path, votes, ["PESQ", "llr", "inverted"]).table

    assert list(table.pearson) == approx([expected.pesq, -expected.llr, -expected.pesq])


def test_negatively_correlated_measure_is_unfit(tmp_path):
    table = validate_votes(tmp_path, VOTES.assign(inverted=-VOTES.pesq), "inverted").table

    assert table.standing["inverted"] == "unfit"
    assert table.new_systems_pearson["inverted"] < 0.1  # No fold may fit a negative slope.


def test_best_of_many_random_measures_is_not_recommended(tmp_path):
    votes = generate_votes(utterance_count=5, listener_count=1).drop(columns=["pesq", "llr"])
    random_scores = np.random.default_rng(1).normal(size=(len(votes), 12))
    votes = votes.join(pandas.DataFrame(random_scores).add_prefix("random"))

    analysis = validate_votes(tmp_path, votes).analyses[0]

    assert analysis.recommended is None
    assert analysis.best_measure_metrics["new_utterances_pearson"] < analysis.table.pearson.max()


def test_hit_rate_of_zero_or_one_has_exact_binomial_interval(tmp_path):
    votes = generate_votes(utterance_count=10, listener_count=1)
    votes = votes.assign(perfect=votes.rating, inverted=-votes.rating)

    table = validate_votes(tmp_path, votes, ["perfect", "inverted"]).table

    expected = np.array([binomtest(hit_count, 10).proportion_ci() for hit_count in (10, 0)])
    assert table[["hit_rate_low", "hit_rate_high"]].to_numpy() == approx(expected)


def test_recommendation_names_only_measures_that_are_not_clearly_worse(tmp_path):
    votes = generate_votes(listener_count=1)
    noise = np.random.default_rng(0).normal(size=(2, len(votes)))
    votes = votes.assign(first=votes.rating + 3 * noise[0], second=votes.rating + 3 * noise[1])

    validation = validate_votes(tmp_path, votes, ["first", "llr", "second"])

    (other_name,) = {"first", "second"} - {validation.analyses[0].recommended}
    assert validation.recommendation.endswith(f"not clearly above that of {other_name}.")


def test_partial_measure_is_preferred_to_unfit_measure_with_higher_pearson(tmp_path):
    votes = generate_votes(listener_count=1)
    offsets = 30 * (votes.utterance.factorize()[0] % 2)
    votes = votes.assign(within=votes.rating, between=offsets, rating=votes.rating + offsets - 10)

    validation = validate_votes(tmp_path, votes, ["between", "within"])

    assert list(validation.table.standing) == ["unfit", "partial"]
    assert validation.table.pearson.idxmax() == "between"
    assert "The best, within," in validation.recommendation
