"""The rating page in a real browser: input devices, window sizes, names and network failures."""

import shutil
from contextlib import contextmanager

import pandas
import pytest

import optenh
from optenh.results.listening_export import count_available_scenes
from tests.listening.support import (
    SLIDER_COUNT,
    run_listen_command,
    run_server_thread,
    submit_name,
    wait_for_page,
    wait_for_text,
    write_small_test,
)
from tests.report.support import assert_layout_is_legible
from tests.support import ROOT, assert_input_error, run_cli

pytestmark = [pytest.mark.browser, pytest.mark.slow]

PHONE = {"viewport": {"width": 390, "height": 664}, "has_touch": True, "is_mobile": True}
LAPTOP = {"viewport": {"width": 1366, "height": 657}}
UNRATED = "–"
# Failures are injected in `fetch`. `page.route` returns before Chromium's interception is active,
# so a request that follows it immediately can reach the server and succeed.
INSTALL_FETCH_WRAPPER = """(endpoint) => {
  const nativeFetch = window.fetch;
  window.restoreFetch = () => { window.fetch = nativeFetch; };
  window.fetch = async (url, options) => {
    const response = await nativeFetch(url, options);
    if (url.startsWith(`api/${endpoint}?`)) throw new TypeError("Failed to fetch");
    return response;
  };
}"""
WAIT_FOR_RENDERED_FRAME = """async () => {
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
}"""


@pytest.fixture
def server_url(tmp_path):
    write_small_test(tmp_path)
    with run_server_thread(tmp_path) as url:
        yield url


@pytest.fixture
def start_test(open_tab, server_url):
    """A function that returns a new browser's tab on the first page of the test."""

    def start_listener(name="Ann", **context_options):
        page = open_tab(server_url, **context_options)
        submit_name(page, name)
        wait_for_page(page, 0)
        return page

    return start_listener


def get_slider(page, slot):
    return page.get_by_label(f"Rating of version {slot}")


def get_ratings(page):
    return page.locator(".column output").all_text_contents()[1:]


def rate_all_versions(page):
    """Give every version the rating 55."""
    for slot in range(1, SLIDER_COUNT + 1):
        page.keyboard.press(str(slot))
        page.keyboard.press("ArrowUp")


def complete_page(page, page_index):
    rate_all_versions(page)
    page.keyboard.press("Enter")
    wait_for_page(page, page_index + 1)


@contextmanager
def drop_responses(page, endpoint):
    """Let the server handle each request to `api/<endpoint>`, then fail it as a network error."""
    page.evaluate(INSTALL_FETCH_WRAPPER, endpoint)
    yield
    page.evaluate("restoreFetch()")


def send_touch_gesture(page, slot, offset_x, offset_y):
    """Touch a slider at 20 % of its height, move by the offsets in pixels, and release."""
    page.evaluate(WAIT_FOR_RENDERED_FRAME)  # Touches are hit-tested on the last rendered frame.
    box = get_slider(page, slot).bounding_box()
    x = box["x"] + box["width"] / 2
    y = box["y"] + 0.8 * box["height"]
    points = [{"x": x + offset_x * step / 8, "y": y + offset_y * step / 8} for step in range(9)]
    events = [("touchStart", points[:1]), *(("touchMove", [point]) for point in points[1:])]
    session = page.context.new_cdp_session(page)
    for event_type, touch_points in [*events, ("touchEnd", [])]:
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
    page.evaluate(WAIT_FOR_RENDERED_FRAME)


def assert_inside_viewport(page, selector):
    for element in page.locator(selector).all():
        box = element.bounding_box()
        assert 0 <= box["x"] <= page.viewport_size["width"] - box["width"]
        assert 0 <= box["y"] <= page.viewport_size["height"] - box["height"] + 1


def test_horizontal_swipe_on_slider_changes_no_rating(start_test):
    page = start_test(**PHONE)
    get_slider(page, 4).fill("91")

    send_touch_gesture(page, 4, offset_x=-120, offset_y=15)
    send_touch_gesture(page, 2, offset_x=120, offset_y=-40)

    assert get_ratings(page) == [UNRATED] * 3 + ["91"] + [UNRATED] * 4
    assert get_slider(page, 4).input_value() == "91"


def test_tap_and_vertical_drag_set_ratings(start_test):
    page = start_test(**PHONE)
    height = get_slider(page, 1).bounding_box()["height"]

    send_touch_gesture(page, 1, offset_x=0, offset_y=0)
    send_touch_gesture(page, 2, offset_x=30, offset_y=-0.3 * height)

    tapped, dragged, *others = get_ratings(page)
    assert int(tapped) == pytest.approx(20, abs=4)  # The thumb's size shortens the track.
    assert int(dragged) == pytest.approx(50, abs=1)
    assert set(others) == {UNRATED}


@pytest.mark.parametrize("device", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_sliders_labels_and_error_are_inside_viewport(start_test, device):
    page = start_test(**device)

    page.click("#submit-button")

    wait_for_text(page, "#error-message", "Still to do")
    assert_inside_viewport(page, "#error-message, #submit-button, #scale-labels, .column input")
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]


def test_arrow_keys_change_rating_of_focused_slider(start_test):
    page = start_test()

    # Each column has a slider and then a button.
    for key in ("1", "Tab", "Tab", "ArrowUp", "ArrowUp", "Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)

    assert get_ratings(page) == [UNRATED, "60", "45"] + [UNRATED] * 5


def test_mouse_click_on_slider_rates_and_plays_version(start_test):
    page = start_test()

    get_slider(page, 3).click()
    page.keyboard.press("ArrowUp")

    assert int(get_ratings(page)[2]) == pytest.approx(55, abs=1)
    assert page.get_by_role("button", pressed=True).text_content() == "3"


def test_enter_on_button_presses_it_and_does_not_submit(start_test):
    page = start_test()
    rate_all_versions(page)

    for name in ("2", "Original"):
        page.get_by_role("button", name=name).press("Enter")
        assert page.get_by_role("button", pressed=True).text_content() == name
    page.press("#play-button", "Enter")

    assert page.text_content("#play-button") == "Play"
    assert get_slider(page, 1).is_enabled()  # A submitted answer is locked.
    assert "page 1 of" in page.text_content("#page-counter")


@pytest.mark.parametrize("fragment", ["", "#ann"], ids=["typed", "shared-url"])
def test_second_person_cannot_start_under_name_in_use(start_test, open_tab, server_url, fragment):
    first = start_test("Ann")

    second = open_tab(server_url + fragment)  # Playwright dismisses the confirmation dialog.
    if not fragment:
        submit_name(second, "ann")

    wait_for_text(second, "#error-message", "Choose another name")
    complete_page(first, 0)
    submit_name(second, "Ann B")
    wait_for_page(second, 0)


def test_resuming_in_new_browser_ends_previous_session(start_test, open_tab, server_url, tmp_path):
    first = start_test("Ann")
    complete_page(first, 0)
    complete_page(first, 1)
    second = open_tab(server_url)
    second.on("dialog", lambda dialog: dialog.accept())

    submit_name(second, "ANN")
    wait_for_page(second, 2)
    rate_all_versions(first)
    first.keyboard.press("Enter")

    wait_for_text(first, "#error-message", "another browser")
    complete_page(second, 2)
    rate_all_versions(second)
    second.keyboard.press("Enter")
    wait_for_text(second, "#completion-page", "Thank you")
    assert list(pandas.read_csv(tmp_path / "ratings.csv").listener) == ["Ann"] * 2 * SLIDER_COUNT


def test_reload_resumes_without_confirmation(start_test):
    page = start_test()
    complete_page(page, 0)
    page.keyboard.press("2")
    page.keyboard.press("ArrowUp")

    page.reload()

    wait_for_page(page, 1)
    assert get_ratings(page)[1] == "55"


def test_format_1_listener_resumes_in_browser(open_tab, tmp_path):
    write_small_test(tmp_path)  # The stored test has no audio.
    shutil.copytree(ROOT / "tests/data/listening-format-1", tmp_path, dirs_exist_ok=True)
    with run_server_thread(tmp_path) as url:
        page = open_tab(url)
        page.on("dialog", lambda dialog: dialog.accept())

        submit_name(page, "Ann")

        wait_for_page(page, 2)


def test_saved_page_is_closed_if_next_page_fails_to_load(start_test):
    page = start_test()
    rate_all_versions(page)

    with drop_responses(page, "audio"):
        page.keyboard.press("Enter")
        wait_for_text(page, "#resume-status", "Page 1 is saved")

    assert page.is_hidden("#rating-page")
    page.click("#resume-button")
    wait_for_page(page, 1)
    assert page.text_content("#error-message") == ""


def test_answer_is_locked_if_response_is_lost(start_test, tmp_path):
    page = start_test()
    complete_page(page, 0)
    rate_all_versions(page)

    with drop_responses(page, "answer"):
        page.keyboard.press("Enter")
        wait_for_text(page, "#error-message", "doesn't answer")

    assert len(pandas.read_csv(tmp_path / "ratings.csv")) == SLIDER_COUNT  # The server saved it.
    page.keyboard.press("ArrowUp")
    assert get_ratings(page) == ["55"] * SLIDER_COUNT
    assert get_slider(page, 1).is_disabled()
    page.keyboard.press("Enter")
    wait_for_page(page, 2)
    assert list(pandas.read_csv(tmp_path / "ratings.csv").rating) == [55] * SLIDER_COUNT


def test_name_with_zero_width_joiners_is_stored(start_test, tmp_path):
    name = "\U0001f469\u200d\U0001f52c علی\u200cرضا അവന്\u200d"
    page = start_test(name)

    complete_page(page, 0)
    complete_page(page, 1)

    assert set(pandas.read_csv(tmp_path / "ratings.csv").listener) == {name}


@pytest.mark.parametrize("fragment", ["#100%", "#%00", "#%E2%80%8D"])
def test_invalid_fragment_shows_welcome_form(open_tab, server_url, fragment):
    page = open_tab(server_url + fragment)

    submit_name(page, "100%")

    wait_for_page(page, 0)
    page.reload()
    wait_for_text(page, "#listener-label", "100%")


def test_scene_count_above_available_scenes_serves_existing_test(open_tab, tmp_path):
    study_directory = shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "study")
    scene_count = count_available_scenes(optenh.load(study_directory))
    write_small_test(study_directory / "listening", scene_count)

    with run_listen_command(study_directory, scene_count + 16) as url:
        page = open_tab(f"{url}#Ann")

        wait_for_text(page, "#page-counter", f"page 1 of {2 * (scene_count + 1)}")


def test_scene_count_is_refused_if_study_has_more_scenes_than_test(tmp_path):
    study_directory = shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "study")
    write_small_test(study_directory / "listening", scene_count=1)

    assert_input_error(run_cli("listen", study_directory, "--scenes", 20), "--scenes is 20")


def test_page_is_legible_in_both_themes(start_test):
    assert_layout_is_legible(start_test())
