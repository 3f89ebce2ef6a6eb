import pytest

from optenh.ratings.config import RatingsConfig
from optenh.ratings.formats.detection import read_votes
from optenh.ratings.formats.webmushra import add_stimulus_paths
from optenh.ratings.votes import SCORE_PREFIX
from tests.ratings.synthetic import write_ratings

RESULTS = """\
session_test_id,{field},session_uuid,trial_id,rating_stimulus,rating_score,rating_time
demo,7,uuid1,page1,C1,40,900
demo,7,uuid1,page1,C2,60,900
demo,8,uuid2,page1,C1,45,900
"""
CONFIG = """\
testname: Test: codecs
pages:
  - content: Rate each sound. Reminder: use headphones.
    type: mushra
    id: page1
    name: "Page 1": speech
    reference: audio/clean.wav
    stimuli:
      C1: audio/first.wav
      C2: audio/second.wav
  - type: finish
    content: Thank you.
      Note: this text has

      several lines.
"""


def read_results(directory, content, **options):
    path = write_ratings(directory, content)
    return read_votes(path, RatingsConfig(file=str(path), **options), measure_names=[])


@pytest.mark.parametrize(
    "field",
    ["system", "listener", "rating", "Test", "file", "condition", "quality", "trial_id", "years"],
)
def test_questionnaire_field_has_no_role(tmp_path, field):
    votes = read_results(tmp_path, RESULTS.format(field=field))
    assert votes[["test", "listener", "utterance", "system", "rating"]].to_numpy().tolist() == [
        ["demo", "uuid1", "page1", "C1", 40],
        ["demo", "uuid1", "page1", "C2", 60],
        ["demo", "uuid2", "page1", "C1", 45],
    ]
    assert set(votes.file) == set(votes.condition) == {""}
    assert not votes.columns.str.startswith(SCORE_PREFIX).any()


def test_column_option_selects_questionnaire_field(tmp_path):
    votes = read_results(tmp_path, RESULTS.format(field="seat"), columns={"listener": "seat"})
    assert votes.listener.tolist() == ["7", "7", "8"]


def test_all_answers_identify_listener_without_session_uuid(tmp_path):
    content = RESULTS.format(field="listener").replace("session_uuid", "email")
    assert read_results(tmp_path, content).listener.tolist() == ["7 uuid1", "7 uuid1", "8 uuid2"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_config_with_unquoted_colons_is_read(tmp_path, newline, encoding):
    config_path = tmp_path / "test.yaml"
    config_path.write_text(CONFIG, encoding, newline=newline)
    votes = add_stimulus_paths(read_results(tmp_path, RESULTS.format(field="age")), config_path)
    assert votes.file.tolist() == ["audio/first.wav", "audio/second.wav", "audio/first.wav"]
    assert set(votes.reference) == {"audio/clean.wav"}
