"""Jackknife intervals, against Student's t, direct recomputation and simulated coverage."""

import subprocess
import sys

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from optenh.stats.clusters import Clusters
from optenh.stats.intervals import Jackknife, compute_mean_interval, find_limiting_factor


def create_clusters(**labels):
    """Return the clusters for a sequence of labels for each metadata key."""
    rows = zip(*labels.values(), strict=True)
    return Clusters.from_metadata([dict(zip(labels, map(str, row), strict=True)) for row in rows])


def test_interval_is_student_interval_of_cluster_means_with_skewness_allowance():
    talkers = np.arange(48) % 4
    talker_means = np.array([-3.0, -1, 1, 3])
    _, student_bound = stats.ttest_1samp(talker_means, 0).confidence_interval()
    allowance = 1 + (2 * 1.96**2 + 1) / (6 * 1.96 * np.sqrt(4))

    interval = compute_mean_interval(talker_means[talkers], create_clusters(talker=talkers))

    assert interval == approx((-allowance * student_bound, allowance * student_bound), rel=1e-4)


def test_interval_extends_further_toward_long_tail():
    values = stats.lognorm.ppf((np.arange(20) + 0.5) / 20, s=1)

    low, high = compute_mean_interval(values)

    assert high - values.mean() > 1.05 * (values.mean() - low)


def test_jackknife_replicates_equal_direct_recomputation():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 30))
    clusters = rng.integers(5, size=30)
    expected = [stats.pearsonr(x[clusters != i], y[clusters != i]).statistic for i in range(5)]

    jackknife = Jackknife.from_pearson(x, y, clusters)

    assert jackknife.estimate == approx(stats.pearsonr(x, y).statistic)
    assert jackknife.replicates == approx(expected)


def test_p_value_of_a_mean_matches_t_test():
    values = np.random.default_rng(0).normal(0.5, 1, 12)

    p_value = Jackknife.from_mean(values, np.arange(12)).compute_p_value()

    assert p_value == approx(stats.ttest_1samp(values, 0).pvalue)


@pytest.mark.parametrize("row_count", [0, 1, 5])
def test_interval_is_nan_without_two_clusters(row_count):
    jackknife = Jackknife.from_mean(np.arange(row_count), np.zeros(row_count))

    assert np.isnan(jackknife.compute_interval()).all()


@pytest.mark.parametrize(
    "talkers",
    [np.arange(48) % 4, np.repeat(np.arange(5), [32, 8, 4, 2, 2])],
    ids=["equal", "unequal"],
)
def test_coverage_with_crossed_talkers_and_rooms(talkers):
    rng = np.random.default_rng(0)
    rooms = rng.permutation(48) % 4
    clusters = create_clusters(talker=talkers, room=rooms)

    def draw_gains():
        talker_effects, room_effects, residuals = rng.gamma(4, size=(3, 48)) - 4  # Skewness 1.
        return talker_effects[talkers] + room_effects[rooms] + residuals

    low, high = np.transpose([compute_mean_interval(draw_gains(), clusters) for _ in range(400)])

    assert np.mean((low < 0) & (high > 0)) >= 0.93


def test_nested_factor_is_counted_once():
    talkers = np.arange(32) % 8
    values = np.random.default_rng(0).normal(size=8)[talkers]

    interval = compute_mean_interval(values, create_clusters(talker=talkers, room=talkers))

    assert interval == approx(compute_mean_interval(values, create_clusters(talker=talkers)))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (
            {"talker": "abcdabcd", "room": "xxxxyyyy"},
            "new talkers (4 tested), with the same 2 rooms",
        ),
        ({"talker": "aaaaaa"}, "new scenes (6 tested), with the same talker"),
        ({"talker": ["", "", ""]}, "new scenes (3 tested)"),
        (
            {"talker": "abcde", "noise_recording": ["w", "x", "y", "z", ""]},
            "new talkers (5 tested) and new noise recordings (4 tested)",
        ),
    ],
)
def test_population_names_random_and_fixed_factors(labels, expected):
    assert create_clusters(**labels).describe_population() == expected


def test_limiting_factor_is_the_one_with_an_effect():
    talkers, rooms = np.divmod(np.arange(36), 6)
    clusters = create_clusters(talker=talkers, room=rooms)

    assert find_limiting_factor(talkers, clusters) == "talkers"
    assert find_limiting_factor(rooms, clusters) == "rooms"
    assert find_limiting_factor((talkers + rooms) % 2, clusters) == "scenes"


@pytest.mark.slow
def test_intervals_module_imports_neither_pandas_nor_scipy_stats():
    code = "import sys, optenh.stats.intervals; print(*sys.modules)"

    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"pandas", "scipy.stats"} & set(modules)
