"""Random access to the samples of a file, and the choice of a decoder for it."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import soundfile

from optenh.audio.codecs import (
    UNKNOWN_LENGTH,
    AudioFormat,
    Blocks,
    Decoder,
    decode_with_ffmpeg,
    decode_with_libsndfile,
)
from optenh.audio.containers import (
    DecodingError,
    find_wav_data,
    is_truncated_size,
    open_byte_range,
    split_at_headers,
    split_mp3,
    split_ogg,
    warn_about_truncation,
)
from optenh.audio.signals import Signal
from optenh.audio.truncation import is_truncated_container

type FloatType = type[np.float32] | type[np.float64]

# The subtypes in which libsndfile seeks exactly. FLAC files have these subtypes too.
PCM_SUBTYPES = frozenset(
    {"PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"}
)
MAX_CACHED_BYTES = 2**25  # A shorter compressed file is decoded only once.
MAX_RETAINED_SAMPLE_COUNT = 2**24  # Summed over all channels.
# The entry in libsndfile's log for an AIFF, W64 or AU file that is shorter than it declares.
TRUNCATION_PATTERN = re.compile(r"(?:SSND|riff|Data Size) *: (\d+) \(should be (\d+)")


class Source(Protocol):
    """The samples of a file.

    Attributes:
        format: The sample rate and the channels.
        length: The exact number of samples in each channel.
    """

    format: AudioFormat
    length: int

    def read(self, start: int, end: int, dtype: FloatType) -> Signal:
        """Return shape (end - start, channels), where 0 <= start <= end <= length."""
        ...


class _SeekableSource:
    def __init__(self, file: soundfile.SoundFile) -> None:
        self._file = file
        self.format = AudioFormat(fs=file.samplerate, channel_count=file.channels)
        self.length = file.frames

    def read(self, start: int, end: int, dtype: FloatType) -> Signal:
        self._file.seek(start)
        samples: Signal = self._file.read(end - start, dtype.__name__, always_2d=True)
        if len(samples) < end - start:
            raise DecodingError(f"it ends after {start + len(samples)} of {self.length} samples")
        return samples


@dataclass(frozen=True, kw_only=True)
class _Scan:
    """The result of decoding an entire file once, to check it and to count its samples."""

    byte_ranges: Sequence[range]
    decode: Decoder
    format: AudioFormat
    length: int


# The scans of files whose samples exceed `MAX_CACHED_BYTES`, by `_get_version_key`. A command opens
# a file several times, and a study opens a noise file for each scene.
_long_file_scans: dict[tuple[int, ...], _Scan] = {}


def _get_version_key(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _iterate_blocks(path: Path, byte_ranges: Sequence[range], decode: Decoder) -> Blocks:
    for byte_range in byte_ranges:
        with open_byte_range(path, byte_range) as file:
            yield from decode(file)


class _SequentialSource:
    """A file that is always decoded from its start, so that every read gives identical samples.

    Args:
        path: The file.
        scan: Its format and length, and how to decode it.
        cached_blocks: All of its samples if it is short, or else no blocks.
    """

    def __init__(self, path: Path, scan: _Scan, cached_blocks: Sequence[Signal] = ()) -> None:
        self.format = scan.format
        self.length = scan.length
        self._iterate_blocks = partial(_iterate_blocks, path, scan.byte_ranges, scan.decode)
        self._blocks = self._iterate_blocks()
        self._buffer = deque(cached_blocks)
        self._buffer_start = 0
        self._is_cached = bool(cached_blocks)

    @classmethod
    def scan_file(cls, path: Path, byte_ranges: Sequence[range], decode: Decoder) -> Self:
        """Decode the entire file, and return its source. Raises DecodingError if it is damaged."""
        version_key = _get_version_key(path)
        first_format = None
        length = 0
        cached_blocks: list[Signal] = []
        with closing(_iterate_blocks(path, byte_ranges, decode)) as blocks:
            for audio_format, block in blocks:
                first_format = first_format or audio_format
                if audio_format != first_format:
                    raise DecodingError(
                        "its sample rate or channel count changes after "
                        f"{length / first_format.fs:.2f} s"
                    )
                length += len(block)
                cached_blocks.append(block)
                if length * block.shape[1] * block.itemsize > MAX_CACHED_BYTES:
                    cached_blocks.clear()
        if first_format is None or length == 0:
            raise DecodingError("it is empty")
        scan = _Scan(byte_ranges=byte_ranges, decode=decode, format=first_format, length=length)
        if not cached_blocks:
            _long_file_scans[version_key] = scan
        return cls(path, scan, cached_blocks)

    def read(self, start: int, end: int, dtype: FloatType) -> Signal:
        if start < self._buffer_start:
            self.close()
            self._blocks = self._iterate_blocks()
        samples = np.empty((end - start, self.format.channel_count), dtype)
        # Keep the end of this range, because the next range may overlap it.
        max_retained_length = MAX_RETAINED_SAMPLE_COUNT // self.format.channel_count
        retained_start = 0 if self._is_cached else max(start, end - max_retained_length)
        buffered_blocks = iter(list(self._buffer))
        block_start = self._buffer_start
        while block_start < end:
            block = next(buffered_blocks, None)
            if block is None:
                block = self._buffer_next_block()
            overlap = block[max(start - block_start, 0) : end - block_start]
            samples[max(block_start - start, 0) :][: len(overlap)] = overlap
            block_start += len(block)
            if block_start <= retained_start:
                self._buffer_start += len(self._buffer.popleft())
        return samples

    def _buffer_next_block(self) -> Signal:
        item = next(self._blocks, None)
        if item is None:
            raise DecodingError("it changed while it was read")
        self._buffer.append(item[1])
        return item[1]

    def close(self) -> None:
        self._blocks.close()
        self._buffer.clear()
        self._buffer_start = 0


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """Open a file with the decoder that suits its content.

    Raises:
        DecodingError: If the file is damaged or is not audio.
    """
    with ExitStack() as stack:
        if scan := _long_file_scans.get(_get_version_key(path)):
            yield stack.enter_context(closing(_SequentialSource(path, scan)))
            return
        source = _create_source(path, stack)
        with path.open("rb") as file:
            if is_truncated_container(file, source.length):
                warn_about_truncation(str(path))
        yield source


def _create_source(path: Path, stack: ExitStack) -> Source:
    def open_sequential(byte_ranges: Sequence[range], decode: Decoder) -> Source:
        return stack.enter_context(closing(_SequentialSource.scan_file(path, byte_ranges, decode)))

    entire_file = [range(path.stat().st_size)]
    with path.open("rb") as file:
        magic = file.read(4)
        if not magic:
            raise DecodingError("it is empty")
        if magic == b"OggS":
            byte_ranges = split_ogg(file)
            # Unlike FFmpeg, libsndfile decodes Opus at its original sample rate. But it rejects
            # FLAC, Speex, and Opus with inexact timestamps.
            with suppress(DecodingError):
                return open_sequential(byte_ranges, decode_with_libsndfile)
            return open_sequential(byte_ranges, decode_with_ffmpeg)
        if magic == b"fLaC" or file.read(4) == b"ftyp":
            byte_ranges = split_at_headers(file)
            if len(byte_ranges) > 1:
                return open_sequential(byte_ranges, decode_with_ffmpeg)
        wav_data = find_wav_data(file) if magic in {b"RIFF", b"RF64", b"BW64"} else None
        # libsndfile only estimates the length of an MP3 file, and prints warnings as it does so.
        is_mpeg = magic.startswith((b"ID3", b"\xff"))
        sound_file = None if is_mpeg else _open_sound_file(path, stack)
        if wav_data is None and (sound_file is None or sound_file.format == "MP3"):
            # A stream may start within a frame. Containers such as MP4 may hold MP3 frames too.
            byte_ranges = split_mp3(file) if is_mpeg or path.suffix.lower() == ".mp3" else []
            return open_sequential(byte_ranges or entire_file, decode_with_ffmpeg)

    is_pcm = sound_file is not None and sound_file.subtype in PCM_SUBTYPES
    if wav_data is not None and len(wav_data.byte_range) != wav_data.declared_size:
        if sound_file is None or not is_pcm:
            return open_sequential(entire_file, partial(decode_with_ffmpeg, ignore_wav_length=True))
        return _SeekableSource(_open_headerless(path, wav_data.byte_range, sound_file, stack))
    if sound_file is None or sound_file.subtype.startswith("MPEG"):
        return open_sequential(entire_file, decode_with_ffmpeg)
    if sound_file.frames >= UNKNOWN_LENGTH or (sound_file.frames == 0 and wav_data is None):
        return open_sequential(entire_file, decode_with_ffmpeg)
    sizes = TRUNCATION_PATTERN.search(sound_file.extra_info)
    if sizes and is_truncated_size(int(sizes[1]), int(sizes[2])):
        warn_about_truncation(str(path))
    if is_pcm:
        return _SeekableSource(sound_file)
    return open_sequential(entire_file, decode_with_libsndfile)


def _open_sound_file(path: Path, stack: ExitStack) -> soundfile.SoundFile | None:
    """Return the open file, or None if libsndfile does not support it."""
    try:
        return stack.enter_context(soundfile.SoundFile(path))
    except soundfile.LibsndfileError:
        return None


def _open_headerless(
    path: Path, byte_range: range, header: soundfile.SoundFile, stack: ExitStack
) -> soundfile.SoundFile:
    """Open `byte_range` as little-endian PCM in the format of `header`."""
    file = soundfile.SoundFile(
        stack.enter_context(open_byte_range(path, byte_range)),
        samplerate=header.samplerate,
        channels=header.channels,
        subtype=header.subtype,
        endian="LITTLE",
        format="RAW",
    )
    return stack.enter_context(file)
