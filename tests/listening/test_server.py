"""`optenh listen` in a real browser. The ratings are synthetic: a linear function of SI-SDR."""

import re
import shutil
import socket

import numpy as np
import pandas
import pyloudnorm
import pytest

import optenh
from optenh._internal.network import ANY_FREE_PORT, LOOPBACK
from tests.listening.support import (
    download_signal,
    run_listen_command,
    submit_name,
    wait_for_page,
    wait_for_text,
)
from tests.support import FS

pytestmark = [pytest.mark.browser, pytest.mark.slow]

SCENE_COUNT = 3
SYSTEM_COUNT = 8
PAGES_PER_SCALE = 1 + SCENE_COUNT  # The first page is for practice.
SYSTEM_NAME_PARTS = ("anchor", "unprocessed", "defaults", "tuned", "trial", "reference")
NAME_WITH_FORMULA_AND_MARKUP = "=1+1 <b>Zoë</b>"


class SimulatedListener:
    """A browser tab in which a listener has started the test.

    Attributes:
        exposed_text: All requested URLs, and the HTML of each rated page.
    """

    def __init__(self, browser, url, name):
        self.url = url
        self.name = name
        self.exposed_text = []
        self.page = browser.new_page()
        self.page.on("request", lambda request: self.exposed_text.append(request.url))
        self.page.goto(url)
        submit_name(self.page, name)

    def submit_page(self):
        self.page.keyboard.press("Enter")

    def wait_for_text(self, selector, text):
        wait_for_text(self.page, selector, text)

    def wait_for_page(self, page_index):
        wait_for_page(self.page, page_index)

    def download_signals(self, page_index):
        """Return the open reference, followed by the signal of each slider."""
        self.wait_for_page(page_index)
        query = {"listener": self.name, "page_index": page_index}
        slots = range(self.page.locator(".column").count())
        return [download_signal(self.page, self.url, slot=slot, **query) for slot in slots]

    def rate_page(self, page_index):
        reference, *signals = self.download_signals(page_index)
        for slot, signal in enumerate(signals, 1):
            si_sdr_db = optenh.score(signal, FS, reference, "si_sdr")["si_sdr"]
            rating = min(45 + 2 * si_sdr_db, 100)
            self.page.keyboard.press(str(slot))
            self.page.get_by_label(f"Rating of version {slot}").fill(f"{rating:.0f}")
        self.exposed_text.append(self.page.content())


@pytest.fixture(autouse=True)
def close_browser_tabs(browser):
    """Close the tabs after each test, since the browser is shared by the whole session."""
    yield
    for context in browser.contexts:
        context.close()


@pytest.fixture(scope="module")
def server_url(completed_study, tmp_path_factory):
    """A shared server. Each test must use different listener names."""
    study_directory = tmp_path_factory.mktemp("listening") / "small"
    shutil.copytree(completed_study.folder, study_directory)
    with run_listen_command(study_directory, SCENE_COUNT) as url:
        yield url


@pytest.fixture
def reserved_port():
    """A port that no other test is assigned, even while the server on it is being restarted."""
    with socket.socket() as reservation:
        # With SO_REUSEADDR, a server can bind the port too, since this socket does not listen.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((LOOPBACK, ANY_FREE_PORT))
        yield str(reservation.getsockname()[1])


def test_page_has_all_systems_at_equal_loudness(browser, server_url):
    signals = SimulatedListener(browser, server_url, "loudness").download_signals(0)

    loudness_lufs = [pyloudnorm.Meter(FS).integrated_loudness(signal) for signal in signals]
    assert len(signals) == 1 + SYSTEM_COUNT
    assert np.ptp(loudness_lufs) < 0.1


def test_system_order_differs_between_listeners(browser, server_url):
    first = SimulatedListener(browser, server_url, "first")
    second = SimulatedListener(browser, server_url, "second")

    assert not np.array_equal(first.download_signals(0), second.download_signals(0))


def test_incomplete_page_cannot_be_submitted(browser, server_url):
    listener = SimulatedListener(browser, server_url, "incomplete")
    listener.wait_for_page(0)

    listener.submit_page()

    listener.wait_for_text("#error-message", "Still to do")


def test_keyboard_rating_persists_after_reload(browser, server_url):
    listener = SimulatedListener(browser, server_url, "reload")
    listener.wait_for_page(0)
    for key in ("2", "ArrowUp", "Shift+ArrowUp"):
        listener.page.keyboard.press(key)

    listener.page.reload()

    # The initial rating of 50, a coarse step of 5, and a fine step of 1.
    listener.wait_for_text(".column:nth-child(3) output", re.compile("^56$"))


def test_server_rejects_foreign_host_header(browser, server_url):
    response = browser.new_page().request.get(server_url, headers={"Host": "example.org"})

    assert response.status == 400


def test_complete_session_survives_server_restart_and_yields_valid_ratings(
    browser, output_directory_copy, reserved_port
):
    study_directory = output_directory_copy / "small"
    ratings_path = study_directory / "listening" / "ratings.csv"

    # Two listeners finish the first scale. The server is killed with one answer unsubmitted.
    with run_listen_command(study_directory, SCENE_COUNT, "--port", reserved_port) as url:
        first = SimulatedListener(browser, url, NAME_WITH_FORMULA_AND_MARKUP)
        second = SimulatedListener(browser, url, "second")
        for page_index in range(PAGES_PER_SCALE):
            for listener in (first, second):
                listener.rate_page(page_index)
                listener.submit_page()
        first.rate_page(PAGES_PER_SCALE)
        second.wait_for_page(PAGES_PER_SCALE)
    first.submit_page()
    first.wait_for_text("#error-message", "doesn't answer")
    assert len(pandas.read_csv(ratings_path)) == 2 * SCENE_COUNT * SYSTEM_COUNT

    # After a restart, the first listener resubmits that answer and finishes the second scale.
    with run_listen_command(study_directory, SCENE_COUNT, "--port", reserved_port):
        first.submit_page()
        for page_index in range(PAGES_PER_SCALE + 1, 2 * PAGES_PER_SCALE):
            first.rate_page(page_index)
            first.page.fill("#comment", "@SUM(A1)")
            first.submit_page()
        first.wait_for_text("#completion-page", "Thank you")

    assert_session_is_blind(first)
    assert_user_text_is_escaped(first, ratings_path)
    assert_ratings_match_presented_audio(ratings_path)


def assert_session_is_blind(listener):
    exposed_text = " ".join(listener.exposed_text).lower()
    assert [name for name in SYSTEM_NAME_PARTS if name in exposed_text] == []


def assert_user_text_is_escaped(listener, ratings_path):
    assert listener.page.locator("b").count() == 0
    ratings = pandas.read_csv(ratings_path)
    assert set(ratings.listener) == {f"'{NAME_WITH_FORMULA_AND_MARKUP}", "second"}
    assert set(ratings.comment.dropna()) == {"'@SUM(A1)"}


def assert_ratings_match_presented_audio(ratings_path):
    validation = optenh.validate(ratings_path, ["si_sdr"])
    assert [analysis.ratings.listener_count for analysis in validation.analyses] == [2, 1]
    differences = [verdict.tuned_minus_defaults for verdict in validation.listener_verdicts]
    assert [difference.listeners for difference in differences] == [2, 1]
    assert all(difference.mean > 0 for difference in differences)  # The study tuned for SI-SDR.
    for table in validation.tables.values():
        # The hidden reference and the anchor are excluded.
        assert table.n["si_sdr"] == SCENE_COUNT * (SYSTEM_COUNT - 2)
        assert table.pearson["si_sdr"] == pytest.approx(1, abs=0.005)
