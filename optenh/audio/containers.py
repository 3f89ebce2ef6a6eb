"""Locating the audio in files for which the decoders would report a wrong length.

The functions return byte ranges, which `open_byte_range` presents to a decoder as separate files.
"""

import io
import logging
import re
import struct
import zlib
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO, override

from optenh.audio.truncation import read_at

CHUNK_HEADER = struct.Struct("<4sI")
RIFF_HEADER_BYTES = 12
RIFF_SIZE_MODULUS = 2**32
# Programs that write to a pipe declare a size near 2 GiB or 4 GiB.
MIN_PLACEHOLDER_BYTES = 0x7F00_0000
MAX_PADDING_BYTES = 512
TAG_PREFIXES = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")

SIGNATURE_BYTES = 8
SIGNATURE_SEARCH_BYTES = 2**20

ID3_HEADER_BYTES = 10
MP3_PEEK_BYTES = 50  # Includes a Xing frame's count, which follows the side information.
XING_PATTERN = re.compile(rb"\0(?:Xing|Info)\0\0\0(?P<flags>.)(?P<frame_count>....)", re.DOTALL)
MP3_SEARCH_BYTES = 2**12
MP3_SYNC_PATTERN = re.compile(rb"\xff|ID3[\x02-\x04]\x00")
MP3_SYNC_FRAME_COUNT = 3
MPEG1_KBPS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
MPEG2_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
MPEG1_RATES_HZ = (44_100, 48_000, 32_000, 0)
# By version bits: samples per frame, bit rates, and the divisor of MPEG1_RATES_HZ.
MPEG_VERSIONS = {3: (1152, MPEG1_KBPS, 1), 2: (576, MPEG2_KBPS, 2), 0: (576, MPEG2_KBPS, 4)}

OGG_PAGE_HEADER = struct.Struct("<4sxB8xIIIB")
MAX_OGG_TRAILER_BYTES = 2**22
OGG_CHECKSUM_OFFSET = 22
OGG_FIRST_PAGE_FLAG = 2
OGG_LAST_PAGE_FLAG = 4
REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))

logger = logging.getLogger(__name__)


class DecodingError(Exception):
    """A file is not valid audio. The message states the cause, without the path."""


class _ByteRangeFile(io.RawIOBase):
    def __init__(self, file: io.FileIO, byte_range: range) -> None:
        self._file = file
        self._byte_range = byte_range
        self._position = 0

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = (0, self._position, len(self._byte_range))[whence]
        self._position = max(origin + offset, 0)
        return self._position

    @override
    def readinto(self, buffer: Buffer) -> int:
        remaining_range = self._byte_range[self._position :]
        self._file.seek(remaining_range.start)
        byte_count = self._file.readinto(memoryview(buffer)[: len(remaining_range)])
        self._position += byte_count
        return byte_count


@contextmanager
def open_byte_range(path: Path, byte_range: range) -> Iterator[BinaryIO]:
    """Open a part of a file as a seekable file that has no name."""
    with io.FileIO(path) as file:
        yield io.BufferedReader(_ByteRangeFile(file, byte_range))


def is_truncated_size(declared_size: int, actual_size: int) -> bool:
    """Return whether a declared size in bytes is neither reached nor a placeholder."""
    return actual_size < declared_size < MIN_PLACEHOLDER_BYTES


@cache  # A command may open a file several times.
def warn_about_truncation(file_name: str) -> None:
    """Log, once for each file, that it ends before its declared end."""
    logger.warning(f"{file_name} is truncated; all of the samples that remain are used.")


@dataclass(frozen=True, kw_only=True)
class WavData:
    """The data chunk of a WAV file.

    Attributes:
        byte_range: The bytes that hold samples.
        declared_size: The size in bytes according to the header.
    """

    byte_range: range
    declared_size: int


def find_wav_data(file: BinaryIO) -> WavData | None:
    """Return the data chunk of a RIFF or RF64 file, or None if there is none.

    The declared size may be a placeholder, may be out of date, or may have wrapped around at
    4 GiB. It is accepted only if metadata or the end of the file follows the data.
    """
    file_size = file.seek(0, io.SEEK_END)
    start = RIFF_HEADER_BYTES
    rf64_size = None
    while start + CHUNK_HEADER.size <= file_size:
        chunk_id, size = CHUNK_HEADER.unpack(read_at(file, start, CHUNK_HEADER.size))
        start += CHUNK_HEADER.size
        if chunk_id == b"ds64":
            rf64_size = int.from_bytes(file.read(16)[8:], "little")
        elif chunk_id == b"data":
            declared_size = size if rf64_size is None else rf64_size
            ends = range(start + declared_size, file_size + 1, RIFF_SIZE_MODULUS)
            is_valid = ends and _is_end_of_data(file, ends[-1], file_size)
            byte_range = range(start, ends[-1] if is_valid else file_size)
            # Some programs declare the size of the entire file.
            if is_truncated_size(declared_size, file_size):
                warn_about_truncation(file.name)
            return WavData(byte_range=byte_range, declared_size=declared_size)
        start += size + size % 2
    return None


def _is_end_of_data(file: BinaryIO, offset: int, file_size: int) -> bool:
    if file_size - offset <= MAX_PADDING_BYTES:
        return True
    content = read_at(file, offset, 2 * CHUNK_HEADER.size)
    # A chunk of odd size is followed by a zero byte, which some programs omit.
    content = content.removeprefix(b"\0")
    chunk_id, size = CHUNK_HEADER.unpack_from(content)
    if chunk_id == b"RIFF":
        raise DecodingError(f"a second WAV file starts at byte {offset}")
    is_chunk = re.fullmatch(rb"[\w ]{4}", chunk_id) is not None and size <= file_size - offset
    return is_chunk or content.startswith((*TAG_PREFIXES, b"LIST"))


def split_at_headers(file: BinaryIO) -> list[range]:
    """Return each FLAC or MP4 file that was concatenated into `file`, by its first bytes."""
    signature = read_at(file, 0, SIGNATURE_BYTES)
    file_size = file.seek(0, io.SEEK_END)
    starts = []
    for offset in range(0, file_size, SIGNATURE_SEARCH_BYTES):
        content = read_at(file, offset, SIGNATURE_SEARCH_BYTES + SIGNATURE_BYTES - 1)
        starts += [offset + match.start() for match in re.finditer(re.escape(signature), content)]
    return list(map(range, starts, [*starts[1:], file_size], strict=True))


def split_mp3(file: BinaryIO) -> list[range]:
    """Return the frames of each MP3 file that was concatenated into `file`, without the tags.

    The list is empty if the file does not start with frames of MPEG layer III.

    Raises:
        DecodingError: If there is anything but tags between two frames.
    """
    file_size = file.seek(0, io.SEEK_END)
    byte_ranges: list[range] = []
    is_truncated = False
    end = 0
    # A recording of a stream may start within a frame.
    start = _find_mp3_frame(file, 0, file_size, max_skipped_bytes=MP3_SEARCH_BYTES)
    while start is not None:
        if byte_ranges and start > end:
            has_tag = read_at(file, end, MP3_PEEK_BYTES).startswith(TAG_PREFIXES)
            if not has_tag and not _is_xing_frame(read_at(file, start, MP3_PEEK_BYTES)):
                raise DecodingError(f"it is damaged at byte {end}")
        end = start
        frame_count = 0
        while True:
            content = read_at(file, end, MP3_PEEK_BYTES)
            frame_size = _compute_mp3_frame_size(content)
            if not 0 < frame_size <= file_size - end or (end > start and _is_xing_frame(content)):
                break
            end += frame_size
            frame_count += 1
        xing = XING_PATTERN.search(read_at(file, start, MP3_PEEK_BYTES))
        if xing and xing["flags"][0] & 1 and frame_count < int.from_bytes(xing["frame_count"]):
            is_truncated = True
        if frame_size > file_size - end:  # The file ends within a frame.
            is_truncated = True
        byte_ranges.append(range(start, end))
        start = _find_mp3_frame(file, end, file_size, max_skipped_bytes=file_size)
    if is_truncated:
        warn_about_truncation(file.name)
    return byte_ranges


def _compute_mp3_frame_size(header: bytes) -> int:
    """Return the size in bytes of the layer III frame that starts with `header`, or else 0."""
    if len(header) < 4 or header[0] != 0xFF or header[1] & 0xE6 != 0xE2:
        return 0
    version = MPEG_VERSIONS.get(header[1] >> 3 & 3)
    if version is None:
        return 0
    sample_count, bit_rates_kbps, rate_divisor = version
    bytes_per_second = 125 * bit_rates_kbps[header[2] >> 4]
    fs = MPEG1_RATES_HZ[header[2] >> 2 & 3] // rate_divisor
    padding_size = header[2] >> 1 & 1
    return sample_count * bytes_per_second // fs + padding_size if bytes_per_second and fs else 0


def _is_xing_frame(content: bytes) -> bool:
    return XING_PATTERN.search(content) is not None


def _find_mp3_frame(
    file: BinaryIO, offset: int, file_size: int, max_skipped_bytes: int
) -> int | None:
    """Return the next offset of consecutive frames. ID3 tags don't count as skipped bytes."""
    search_end = offset + max_skipped_bytes
    while offset < min(search_end, file_size):
        match = MP3_SYNC_PATTERN.search(read_at(file, offset, MP3_SEARCH_BYTES))
        if match is None:
            offset += MP3_SEARCH_BYTES - ID3_HEADER_BYTES
            continue
        offset += match.start()
        if match[0].startswith(b"ID3"):
            size_bytes = read_at(file, offset, ID3_HEADER_BYTES)[6:]  # 7 bits in each byte.
            tag_size = sum(byte << 7 * index for index, byte in enumerate(reversed(size_bytes)))
            offset += ID3_HEADER_BYTES + tag_size
            search_end += ID3_HEADER_BYTES + tag_size
        elif _has_consecutive_mp3_frames(file, offset, file_size):
            return offset
        else:
            offset += 1
    return None


def _has_consecutive_mp3_frames(file: BinaryIO, offset: int, file_size: int) -> bool:
    for _ in range(MP3_SYNC_FRAME_COUNT):
        frame_size = _compute_mp3_frame_size(read_at(file, offset, 4))
        if not 0 < frame_size <= file_size - offset:
            return False
        offset += frame_size
    return True


def split_ogg(file: BinaryIO) -> list[range]:
    """Return the complete pages of each Ogg file that was concatenated into `file`.

    Raises:
        DecodingError: If a page is damaged or missing. The decoders would skip it silently.
    """
    starts = [0]
    end = file.seek(0)
    next_page_numbers: dict[int, int] = {}
    previous_flags = OGG_FIRST_PAGE_FLAG
    while len(header := file.read(OGG_PAGE_HEADER.size)) == OGG_PAGE_HEADER.size:
        magic, flags, stream_id, page_number, checksum, size_count = OGG_PAGE_HEADER.unpack(header)
        if previous_flags & OGG_LAST_PAGE_FLAG and header.startswith((*TAG_PREFIXES, bytes(4))):
            if b"OggS" not in file.read(MAX_OGG_TRAILER_BYTES):
                break
            raise DecodingError(f"it is damaged at byte {end}")
        segment_sizes = file.read(size_count)
        page = header + segment_sizes + file.read(sum(segment_sizes))
        if magic == b"OggS" and len(page) < len(header) + size_count + sum(segment_sizes):
            break
        if flags & OGG_FIRST_PAGE_FLAG:
            next_page_numbers[stream_id] = page_number
            if not previous_flags & OGG_FIRST_PAGE_FLAG:
                starts.append(end)
        if checksum != _compute_ogg_checksum(page) or (
            page_number != next_page_numbers.get(stream_id)
        ):
            raise DecodingError(f"it is damaged at byte {end}")
        next_page_numbers[stream_id] += 1
        previous_flags = flags
        end += len(page)
    if not previous_flags & OGG_LAST_PAGE_FLAG:
        warn_about_truncation(file.name)
    return list(map(range, starts, [*starts[1:], end], strict=True))


def _compute_ogg_checksum(page: bytes) -> int:
    """Return Ogg's CRC-32, which is zlib's with reversed bits and without the inversions."""
    content = page[:OGG_CHECKSUM_OFFSET] + bytes(4) + page[OGG_CHECKSUM_OFFSET + 4 :]
    checksum = zlib.crc32(content.translate(REVERSED_BITS), 0xFFFF_FFFF) ^ 0xFFFF_FFFF
    return int.from_bytes(checksum.to_bytes(4, "little").translate(REVERSED_BITS))
