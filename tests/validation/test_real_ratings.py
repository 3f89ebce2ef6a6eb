"""Three real listening tests. The expected values are those in the reference data."""

import numpy as np
import pandas
import pytest
import soundfile
import soxr
from pytest import approx
from scipy import stats
from scipy.signal import correlate

import optenh

pytestmark = pytest.mark.slow

ENHANCEMENT = "enhancement_p835"
NOISE = "reference_p835"
CODECS = "codec_mushra"
FILE_COUNTS = {ENHANCEMENT: 240, NOISE: 72, CODECS: 112}
CORRELATION_METRICS = ["pearson", "spearman", "system_pearson", "condition_pearson"]
SELECTION_METRICS = ["hit_rate", "regret", "pair_agreement"]
# The `CORRELATION_METRICS` of PESQ and of STOI.
EXPECTED_CORRELATIONS = {
    ENHANCEMENT: np.array([[0.759, 0.758, 0.948, 0.823], [0.447, 0.463, 0.899, 0.492]]),
    NOISE: np.array([[0.871, 0.887, 0.936, 0.838], [0.615, 0.626, 0.710, 0.692]]),
    CODECS: np.array([[-0.140, -0.152, -0.392, -0.113], [-0.036, -0.093, -0.511, -0.017]]),
}


@pytest.fixture(scope="module")
def ratings_directory(reference_data):
    return reference_data / "ratings"


def analyze_published_scores(dataset_directory, *, screen=False, **options):
    validation = optenh.validate(
        dataset_directory / "ratings.csv",
        scores=dataset_directory / "scores.csv",
        screen=screen,
        **options,
    )
    return validation.analyses[0]


@pytest.fixture(scope="module")
def analyses(ratings_directory):
    """The analysis of each data set's published scores, without post-screening."""
    return {name: analyze_published_scores(ratings_directory / name) for name in FILE_COUNTS}


@pytest.mark.parametrize("dataset", FILE_COUNTS)
def test_correlations_from_published_scores(dataset, analyses):
    table = analyses[dataset].table

    assert dict(table.n) == dict.fromkeys(["pesq", "stoi"], FILE_COUNTS[dataset])
    assert table[CORRELATION_METRICS].to_numpy() == approx(EXPECTED_CORRELATIONS[dataset], abs=1e-3)


@pytest.mark.parametrize(
    ("dataset", "options", "file_count", "expected_pearson"),
    [
        (ENHANCEMENT, {"keep_references": True}, 280, [0.760, 0.535]),
        (NOISE, {"keep_references": True}, 78, [0.909, 0.693]),
        (CODECS, {"keep_references": True}, 128, [0.605, 0.275]),
        (CODECS, {"screen": True}, 112, [-0.117, -0.031]),
        (ENHANCEMENT, {"scale": "sig"}, 240, [0.575, 0.306]),
        (ENHANCEMENT, {"scale": "BAK"}, 240, [0.778, 0.487]),
    ],
)
def test_option_changes_file_count_and_pearson(
    dataset, options, file_count, expected_pearson, ratings_directory
):
    table = analyze_published_scores(ratings_directory / dataset, **options).table

    assert table.n["pesq"] == file_count
    assert list(table.pearson) == approx(expected_pearson, abs=1e-3)


def test_selection_metrics_for_enhancers(analyses):
    analysis = analyses[ENHANCEMENT]

    assert (analysis.counts.groups, analysis.counts.pairs) == (40, 557)
    expected = np.array([[0.450, 0.450, 0.856], [0.375, 0.555, 0.813]])
    assert analysis.table[SELECTION_METRICS].to_numpy() == approx(expected, abs=1e-3)
    assert list(analysis.random_selection) == approx([0.213, 1.222, 0.5], abs=1e-3)


def test_pearson_intervals_and_williams_test_for_enhancers(analyses):
    analysis = analyses[ENHANCEMENT]

    arrays = analysis.arrays
    count = analysis.counts.utterances
    for name, scores in arrays.scores.items():
        masks = [arrays.utterances != index for index in range(count)]
        replicates = np.arctanh([np.corrcoef(scores[m], arrays.ratings[m])[0, 1] for m in masks])
        standard_error = np.sqrt((count - 1) * replicates.var())
        bounds = analysis.table.loc[name, ["pearson_low", "pearson_high"]].to_numpy(float)
        half_widths = np.abs(np.arctanh(bounds) - np.arctanh(analysis.table.pearson[name]))
        # The narrower side is Student's interval with the allowance for a skewness of 1.
        expected = stats.t.ppf(0.975, count - 1) * standard_error * (1 + 0.738 / np.sqrt(count))
        assert half_widths.min() == approx(expected, rel=0.01)
    assert analysis.comparisons.williams_t[0] == approx(8.88, abs=0.01)


def test_cross_validated_metrics_for_enhancers(analyses):
    metrics = analyses[ENHANCEMENT].table.filter(like="new_").loc["pesq"]

    assert list(metrics) == approx([0.751, 0.752, 0.725, 0.784], abs=1e-3)


def test_pesq_is_recommended_for_enhancers(analyses):
    assert analyses[ENHANCEMENT].recommended == "pesq"


def test_selection_metrics_for_codecs(analyses):
    analysis = analyses[CODECS]

    assert (analysis.counts.groups, analysis.counts.pairs) == (16, 335)
    pesq_metrics = analysis.table.loc["pesq", SELECTION_METRICS]
    assert list(pesq_metrics) == approx([0, 27.593, 0.418], abs=1e-3)
    assert list(analysis.random_selection) == approx([0.152, 23.621, 0.5], abs=1e-3)


@pytest.mark.parametrize(("dataset", "expected"), [(CODECS, 0.901), (NOISE, 0.887)])
def test_noise_ceiling_matches_reference(dataset, expected, analyses):
    assert analyses[dataset].noise_ceiling == approx(expected, abs=1e-3)


def test_no_measure_is_recommended_for_codecs_after_screening(ratings_directory):
    analysis = analyze_published_scores(ratings_directory / CODECS, screen=True)

    assert list(analysis.ratings.screened_out) == ["L06", "L17"]
    assert analysis.recommendation.startswith("No measure tried is fit to tune with")


@pytest.mark.parametrize("dataset", [ENHANCEMENT, NOISE])
def test_correlations_from_audio(dataset, ratings_directory):
    path = ratings_directory / dataset / "ratings.csv"

    table = optenh.validate(path, ["pesq", "stoi"], "quality").table

    assert table[CORRELATION_METRICS].to_numpy() == approx(EXPECTED_CORRELATIONS[dataset], abs=0.01)


@pytest.mark.parametrize(
    ("dataset", "expected"), [(NOISE, [0.875, 0.434]), (CODECS, [-0.123, -0.124])]
)
def test_pearson_from_audio_without_alignment(dataset, expected, ratings_directory):
    path = ratings_directory / dataset / "ratings.csv"

    table = optenh.validate(path, ["pesq", "stoi"], align=False, screen=False).table

    assert list(table.pearson) == approx(expected, abs=0.01)


@pytest.mark.parametrize(("rectify", "expected"), [(np.positive, -0.036), (np.abs, -0.042)])
def test_stoi_pearson_for_codecs_aligned_by_waveform(rectify, expected, ratings_directory):
    # These codecs do not preserve the waveform, so optenh aligns their envelopes. The reference
    # values use the waveform's cross-correlation, which this test reproduces.
    def load_audio(name):
        samples, _ = soundfile.read(ratings_directory / CODECS / name)
        return soxr.resample(samples.mean(axis=1), 24_000, 16_000)

    def compute_aligned_stoi(signal, reference):
        lag = rectify(correlate(signal, reference)).argmax() - len(reference) + 1
        signal = signal[max(lag, 0) :]
        reference = reference[max(-lag, 0) :]
        length = min(len(signal), len(reference))
        scores = optenh.score(signal[:length], 16_000, reference[:length], "stoi", align=False)
        return scores["stoi"]

    votes = pandas.read_csv(ratings_directory / CODECS / "ratings.csv").query("file != reference")
    mean_ratings = votes.groupby(["file", "reference"]).rating.mean()

    scores = [
        compute_aligned_stoi(load_audio(file), load_audio(reference))
        for file, reference in mean_ratings.index
    ]

    assert np.corrcoef(scores, mean_ratings)[0, 1] == approx(expected, abs=0.01)
