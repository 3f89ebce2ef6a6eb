import shutil

import pandas
import pytest

import optenh
from optenh.report.study import write_report
from optenh.study.summary import IndependentCheck
from tests.report.support import assert_page_is_legible
from tests.support import ROOT, SPECIAL_CHARACTER_NAME


@pytest.fixture(scope="module")
def page(browser, completed_study):
    page = browser.new_page()
    page.script_errors = []
    page.requested_urls = []
    page.on("pageerror", page.script_errors.append)
    page.on("request", lambda request: page.requested_urls.append(request.url))
    page.goto((completed_study.folder / "report.html").as_uri())
    return page


def test_page_is_self_contained(page, completed_study):
    urls = [url for url in page.requested_urls if not url.startswith("data:")]

    assert page.script_errors == []
    assert urls == [(completed_study.folder / "report.html").as_uri()]


def test_verdict_and_scores_match_result(page, completed_study):
    assert completed_study.reason in page.inner_text("#verdict")
    cells = page.locator("#held-out tbody tr", has_text="PESQ").locator("td").all_inner_texts()
    displayed_values = [float(number) for cell in cells[:-1] for number in cell.split(" to ")]
    assert displayed_values == pytest.approx(
        completed_study.held_out.loc["pesq"].tolist(), abs=5e-4
    )
    assert "new talkers (4 tested)" in cells[-1]
    assert "carlo" in page.inner_text("#split")
    assert page.locator("#enhancers tbody tr:not(.group)").count() == 3 * 2


def test_condition_name_is_escaped(page):
    assert page.locator("#conditions th", has_text=SPECIAL_CHARACTER_NAME).count() == 3
    assert page.locator("b").count() == 0


def test_all_spectrograms_load(page):
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")

    assert len(widths) == 4 * (2 + 3) and min(widths) > 100  # Two conditions, three worst scenes.


def test_worst_scenes_have_the_smallest_gains_and_their_audio(page, completed_study):
    table = pandas.read_csv(completed_study.folder / "held_out.csv")
    table = table[table.enhancer == completed_study.enhancer]
    scores = table.pivot(index="scene", columns="system", values="si_sdr")
    gains = scores.tuned - scores[["unprocessed", "defaults"]].max(axis=1)

    titles = page.locator("#worst-scenes h3").all_inner_texts()

    assert [title.split(":")[0] for title in titles] == [
        f"Scene {index}" for index in gains.nsmallest(3).index
    ]
    assert page.locator("#worst-scenes audio").count() == 3 * 4
    axis_labels = page.locator("#worst-scenes .plot .x-label").all_inner_texts()
    assert axis_labels[:3] == ["SNR (dB)", "T60 (s)", "Distance (m)"]


def test_playing_clip_pauses_other_clips(page):
    clips = page.locator("#examples audio").all()

    assert len(clips) == 8
    clips[-1].evaluate("audio => audio.loop = true")
    for clip in clips:
        assert clip.evaluate("async audio => { await audio.play(); return audio.duration; }") > 3
    assert [clip.evaluate("audio => audio.paused") for clip in clips] == [True] * 7 + [False]


@pytest.mark.parametrize("control", ["button", "audio"])
def test_switching_versions_keeps_the_playing_position(page, control):
    player = page.locator("#worst-scenes .player").first
    first_audio, _, tuned_audio, _ = player.locator("audio").all()
    # Playback is so slow that a clip reaches 2 s only by taking over the position.
    player.locator("audio").evaluate_all("all => all.forEach(audio => audio.playbackRate = 0.07)")
    first_audio.evaluate("async audio => { await audio.play(); audio.currentTime = 2; }")
    tuned_audio.evaluate("audio => audio.currentTime = 0")

    if control == "button":
        player.get_by_role("button", name="Tuned").click()
    else:
        tuned_audio.evaluate("audio => audio.play()")

    assert 2 <= tuned_audio.evaluate("audio => audio.currentTime") < 3
    assert first_audio.evaluate("audio => audio.paused")
    assert not tuned_audio.evaluate("audio => audio.paused")
    assert player.get_by_role("button", pressed=True).inner_text() == "Tuned"


def test_page_is_legible(page, browser):
    assert_page_is_legible(browser, page.url)


def test_report_shows_the_independent_check(tmp_path):
    result = optenh.load(shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "study"))
    comparison = next(iter(result.study_summary.held_out.values()))
    check = IndependentCheck(
        measure="distill_mos",
        status="contradicted",
        reason="It is lower.",
        held_out=comparison.model_copy(update={"unprocessed": None, "gain": -0.125}),
    )
    result.study_summary = result.study_summary.model_copy(update={"independent_check": check})

    write_report(result)

    text = (result.folder / "report.html").read_text()
    for phrase in ("Independent check: contradicted", "It is lower.", "Distill-MOS", "-0.125"):
        assert phrase in text


@pytest.mark.parametrize(("condition_count", "expected"), [(1, False), (2, True)])
def test_condition_table_needs_several_conditions(tmp_path, condition_count, expected):
    result = optenh.load(shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "study"))
    summary = result.study_summary
    names = [*summary.conditions, "far"][:condition_count]
    conditions = dict.fromkeys(names, summary.held_out)
    result.study_summary = summary.model_copy(update={"conditions": conditions})

    write_report(result)

    assert ('id="conditions"' in (result.folder / "report.html").read_text()) == expected
