import pandas
import pytest
from pytest import approx

from optenh.ratings.aggregation import aggregate_ratings
from optenh.ratings.config import RatingsConfig
from optenh.ratings.formats.detection import read_votes
from tests.ratings.synthetic import validate_votes


@pytest.fixture
def webmushra_path(reference_data):
    return reference_data / "ratings" / "formats" / "webmushra_mushra.csv"


def test_post_screening_applies_mushra_thresholds(tmp_path):
    rows = []

    def add_page(listener, item, reference_rating=100, anchor_rating=20):
        ratings = {
            "reference": reference_rating,
            "anchor70": anchor_rating,
            "a": 40 + item,
            "b": 60,
        }
        rows.extend([item, system, listener, rating, rating] for system, rating in ratings.items())

    # Of 20 items, three violations are exactly the permitted 15 %.
    for item in range(20):
        # Half of the listeners rate the first five anchors high, which exempts those items.
        exempt_rating = 95 if item < 5 else 20
        add_page("three low references", item, 89 if item < 3 else 90, exempt_rating)
        add_page("four low references", item, 89 if item < 4 else 100, exempt_rating)
        add_page("four high anchors", item, anchor_rating=91 if item > 15 else 20)
        add_page("anchors at threshold", item, anchor_rating=90)
    votes = pandas.DataFrame(rows, columns=["utterance", "system", "listener", "rating", "stoi"])

    ratings = validate_votes(tmp_path, votes).analyses[0].ratings

    assert list(ratings.screened_out) == ["four high anchors", "four low references"]
    assert set(ratings.items.system) == {"a", "b"}


def test_aggregation_removes_webmushra_references_and_anchors(webmushra_path):
    config = RatingsConfig(file=webmushra_path, screen=False)
    votes = read_votes(webmushra_path, config, [])

    items = aggregate_ratings(votes, config, test="", scale="quality").items

    assert items.votes.sum() == 42
    assert items.rating.mean() == approx(58.1667, abs=1e-4)


def test_post_screening_rejects_first_webmushra_listener(webmushra_path):
    config = RatingsConfig(file=webmushra_path)
    votes = read_votes(webmushra_path, config, [])

    ratings = aggregate_ratings(votes, config, test="", scale="quality")

    assert list(ratings.screened_out) == [votes.listener.iloc[0]]
