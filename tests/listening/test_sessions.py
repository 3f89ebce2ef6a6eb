"""Compatibility with format 1. The released code wrote the fixture; its ratings are synthetic."""

import shutil

import numpy as np
import pandas
import pytest
import soundfile

from optenh.listening.sessions import ListenerSessionStore
from optenh.listening.stimuli import MushraItem, write_mushra_test
from tests.support import FS, ROOT, assert_input_error, load_speech, run_cli

LISTENER = "Ann"  # She has answered the practice page and the rated page of the first scale.


@pytest.fixture
def format_1_directory(tmp_path):
    return shutil.copytree(ROOT / "tests/data/listening-format-1", tmp_path / "listening")


def test_format_1_session_resumes_with_same_page_order_and_token(format_1_directory):
    session_store = ListenerSessionStore(format_1_directory)

    pages = session_store.list_pages(LISTENER)

    assert session_store.get_next_page_index(LISTENER.upper()) == 2
    assert session_store.get_token(LISTENER) == "77be80cd889c49ab0e9e"
    assert [(page.scale, page.item.name, page.systems) for page in pages] == [
        ("quality", "tune000", ["tuned", "anchor35", "reference"]),
        ("quality", "test000", ["reference", "tuned", "anchor35"]),
        ("reverberation", "tune000", ["reference", "anchor35", "tuned"]),
        ("reverberation", "test000", ["reference", "tuned", "anchor35"]),
    ]


def test_format_1_answers_rebuild_ratings_file(format_1_directory):
    ListenerSessionStore(format_1_directory)

    ratings = pandas.read_csv(format_1_directory / "ratings.csv")

    assert ",".join(ratings.columns) == (
        "file,reference,system,condition,utterance,listener,scale,rating,comment"
    )
    assert list(ratings.system) == ["reference", "tuned", "anchor35"]
    assert list(ratings.rating) == [100, 70, 20]


def test_format_1_audio_is_read_by_slot(format_1_directory):
    path = format_1_directory / "audio/test000/tuned.wav"
    path.parent.mkdir(parents=True)
    soundfile.write(path, np.linspace(-0.5, 0.5, 100), FS)

    audio = ListenerSessionStore(format_1_directory).read_audio(LISTENER, page_index=3, slot=2)

    assert audio == path.read_bytes()


def test_save_answer_accepts_repeated_answer_and_rejects_different_answer(format_1_directory):
    session_store = ListenerSessionStore(format_1_directory)

    assert session_store.save_answer(LISTENER, 1, [100, 70, 20], "ok")
    assert not session_store.save_answer(LISTENER, 1, [100, 71, 20], "ok")


def test_name_stays_in_use_after_server_restart(format_1_directory):
    session_id = ListenerSessionStore(format_1_directory).start_session(
        "Bob", replace_existing=False
    )

    session_store = ListenerSessionStore(format_1_directory)

    assert session_store.start_session("BOB", replace_existing=False) is None
    assert session_store.start_session(LISTENER, replace_existing=False) is None
    assert session_store.get_session_id("Bob") == session_id
    assert session_store.start_session("Bob", replace_existing=True) not in (None, session_id)


def test_pages_cover_only_the_scales_of_the_test(tmp_path):
    signals = {"reference": load_speech()[:FS]}
    stimuli = [(MushraItem(name=name, condition=""), signals) for name in ("tune000", "test000")]
    write_mushra_test(tmp_path, stimuli, FS, scales=("quality",))

    pages = ListenerSessionStore(tmp_path).list_pages(LISTENER)

    assert [page.scale for page in pages] == ["quality", "quality"]


@pytest.mark.slow
def test_scale_is_refused_if_existing_test_has_other_scales(format_1_directory):
    process = run_cli("listen", format_1_directory.parent, "--scale", "quality")

    assert_input_error(process, "--scale is quality", "quality and reverberation")
