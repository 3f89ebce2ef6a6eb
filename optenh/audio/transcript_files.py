"""Finding the transcript of an audio file in the text files beside it."""

import codecs
import re
from pathlib import Path

# They follow the audio file's stem. The second is LibriTTS's.
TEXT_SUFFIXES = (".txt", ".normalized.txt", ".TXT")
LIBRISPEECH_SUFFIX = ".trans.txt"
MAX_FILE_BYTES = 2**20  # An hour of speech takes under a tenth of this.
ANNOTATION_PATTERN = re.compile(r"[<\[(][^>\])]{0,100}[>\])]")  # Such as [noise].
TIMIT_SAMPLE_RANGE_PATTERN = re.compile(r"^0 \d{4,} ")


def find_transcript(*audio_paths: Path | None) -> str:
    """Return the transcript of the first of `audio_paths` that has one, or an empty string.

    For `a-1.flac`, that is the text of `a-1.txt` or `a-1.flac.txt`, or the line for `a-1` in
    LibriSpeech's `a.trans.txt`.
    """
    for path in filter(None, audio_paths):
        if transcript := _read_sibling_transcript(path) or _read_librispeech_transcript(path):
            return transcript
    return ""


def read_transcript(text_path: Path) -> str:
    """Return the cleaned content of a text file, or an empty string if it is unreadable."""
    return TIMIT_SAMPLE_RANGE_PATTERN.sub("", clean_transcript(_read_text(text_path)))


def clean_transcript(text: str) -> str:
    """Return `text` on one line, or an empty string if it has only punctuation and annotations."""
    has_words = any(map(str.isalnum, ANNOTATION_PATTERN.sub("", text)))
    return " ".join(text.split()) if has_words else ""


def _read_sibling_transcript(audio_path: Path) -> str:
    names = [*(audio_path.stem + suffix for suffix in TEXT_SUFFIXES), f"{audio_path.name}.txt"]
    return next(filter(None, (read_transcript(audio_path.parent / name) for name in names)), "")


def _read_librispeech_transcript(audio_path: Path) -> str:
    chapter_id, _, _ = audio_path.stem.rpartition("-")
    for line in _read_text(audio_path.parent / (chapter_id + LIBRISPEECH_SUFFIX)).splitlines():
        if line.split(maxsplit=1)[:1] == [audio_path.stem]:
            return clean_transcript(line.strip().removeprefix(audio_path.stem))
    return ""


def _read_text(path: Path) -> str:
    """Decode a file as a text editor would. No error is raised, since most studies need no text."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            return ""
        content = path.read_bytes()
    except OSError:
        return ""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
