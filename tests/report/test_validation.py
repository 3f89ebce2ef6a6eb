"""The page of a validation."""

import numpy as np
import pandas
import pytest

import optenh
from optenh.report.validation import write_validation_report
from optenh.validation.recommendation import Suitability
from tests.report.support import assert_layout_is_legible

CONDITION_COUNT = 14


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    """The page for two score columns, many conditions and a hidden reference."""
    directory = tmp_path_factory.mktemp("validation")
    rng = np.random.default_rng(0)
    rows = [
        {
            "file": f"{utterance}-{condition}-{system}.wav",
            "utterance": f"u{utterance}",
            "condition": f"a long condition name {condition}",
            "system": system,
            "listener": f"listener {listener}",
            "rating": quality + rng.uniform(-5, 0),
            "good": quality + utterance,
            "poor": utterance * condition % 5,
        }
        for utterance in range(4)
        for condition in range(CONDITION_COUNT)
        for system, quality in {"a": 30, "b": 60, "reference": 100}.items()
        for listener in range(3)
    ]
    pandas.DataFrame(rows).to_csv(directory / "ratings.csv", index=False)
    validation = optenh.validate(directory / "ratings.csv", ["good", "poor"], quiet=True)
    report_path, *_ = write_validation_report(validation, directory / "output", "test")
    page = browser.new_page()
    page.goto(report_path.as_uri())
    return page


def test_notes_are_separate_from_the_noise_ceiling(page):
    paragraph = page.locator("p", has_text="perfect measure").inner_text()

    assert paragraph.endswith("is about 1.00.")
    assert page.locator("li", has_text="hidden references").inner_text().startswith("56 hidden")


def test_page_defines_every_standing(page):
    assert set(page.locator(".standings strong").all_inner_texts()) == set(Suitability)


def test_page_is_legible_with_all_conditions(page):
    assert page.locator(".conditions tbody tr").count() == CONDITION_COUNT
    assert_layout_is_legible(page)
