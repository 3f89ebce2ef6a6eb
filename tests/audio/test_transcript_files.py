import pytest

from optenh.audio.transcript_files import find_transcript


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["a.txt", "a.wav.txt", "a.normalized.txt"])
def test_text_file_is_read_in_any_common_encoding(tmp_path, name, encoding):
    (tmp_path / name).write_bytes("Un café,\r\n  merci.\r\n".encode(encoding))

    assert find_transcript(tmp_path / "a.wav") == "Un café, merci."


def test_librispeech_line_is_selected_by_whole_id(tmp_path):
    (tmp_path / "19-198.trans.txt").write_text("19-198-00011 OTHER\n\n19-198-0001 THE WORDS\n")

    assert find_transcript(tmp_path / "19-198-0001.flac") == "THE WORDS"
    assert find_transcript(tmp_path / "19-198-0002.flac") == ""


def test_timit_sample_range_is_removed(tmp_path):
    (tmp_path / "SA1.TXT").write_text("0 46797 She had 2 suits.\n")

    assert find_transcript(tmp_path / "SA1.WAV") == "She had 2 suits."


@pytest.mark.parametrize("text", ["", " \n", "...", "[noise]"])
def test_file_without_words_is_skipped(tmp_path, text):
    (tmp_path / "noisy.txt").write_text(text)
    (tmp_path / "clean.txt").write_text("words")

    assert find_transcript(tmp_path / "noisy.wav", None, tmp_path / "clean.wav") == "words"
