import pytest

from optenh.audio.file_index import FileIndex


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("B.flac", "one/b.wav"),
        ("https://example.org/two/a.wav", "two/a.wav"),
        ("a.wav", None),  # Ambiguous.
        ("two/b.wav", None),  # The directories contradict.
        ("c.wav", None),
    ],
)
def test_index_matches_unique_trailing_components(path, expected):
    assert FileIndex(["one/a.wav", "two/a.wav", "one/b.wav"]).find_match(path) == expected


def test_extension_selects_only_within_one_directory():
    assert FileIndex(["a.flac", "a.wav"]).find_match("system/A.WAV") == "a.wav"
    assert FileIndex(["one/a.flac", "two/a.wav"]).find_match("a.wav") is None


def test_decomposed_accents_match_composed_accents():
    assert FileIndex(["zo\u00eb.wav"]).find_match("zoe\u0308.wav") == "zo\u00eb.wav"


def test_file_ids_are_not_matched_by_default():
    assert FileIndex(["one_fileid_1.wav"]).find_match("two_fileid_1.wav") is None
