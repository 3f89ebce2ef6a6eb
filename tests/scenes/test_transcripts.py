"""A scene has a transcript only if its audio has all of the transcript's words."""

import numpy as np
import pytest
import soundfile

from optenh.errors import InputError
from optenh.scenes.config import SceneConfig
from optenh.scenes.dataset import sample_scene_splits
from tests.support import FS, load_speech


def write_speech(path, duration_s):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.resize(load_speech(), duration_s * FS), FS)


def sample_transcripts(**settings):
    splits = sample_scene_splits(SceneConfig(array={"mics": 1}, **settings), seed=0)
    scenes = [scene.get_metadata() for scene in splits.tune + splits.test]
    return {scene["utterance"]: scene.get("transcript") for scene in scenes}


def test_excerpt_of_an_utterance_has_no_transcript(tmp_path):
    for talker, duration_s in (("ann", 3), ("bob", 12), ("cat", 18)):
        write_speech(tmp_path / talker / "a.wav", duration_s)
        (tmp_path / talker / "a.txt").write_text(f"words of {talker}")

    transcripts = sample_transcripts(speech=str(tmp_path), noise="pink", tune=4, test=4)

    assert transcripts == {"ann/a.wav": "words of ann", "bob/a.wav": None, "cat/a.wav": None}


@pytest.fixture
def table_path(tmp_path):
    for index, duration_s in enumerate([1, 1, 1, 1, 20, 21]):
        write_speech(tmp_path / f"{index}.wav", duration_s)
    (tmp_path / "1.txt").write_text("beside the file")
    (tmp_path / "listed.txt").write_text("in a listed file")
    (tmp_path / "list.csv").write_text(
        'File,Split,Transcript\n0.wav,tune,"In, the cell"\n1.wav,tune,\n2.wav,test,listed.txt\n'
        "3.wav,test,\n4.wav,test,at the limit\n5.wav,test,truncated\n"
    )
    return tmp_path / "list.csv"


def test_recording_has_transcript_of_its_row_or_its_text_file(table_path):
    assert sample_transcripts(recordings=str(table_path)) == {
        "0.wav": "In, the cell",
        "1.wav": "beside the file",
        "2.wav": "in a listed file",
        "3.wav": None,
        "4.wav": "at the limit",
        "5.wav": None,
    }


def test_missing_listed_text_file_is_rejected(table_path):
    table_path.with_name("listed.txt").unlink()

    with pytest.raises(InputError, match=r"listed\.txt doesn't exist"):
        sample_transcripts(recordings=str(table_path))
