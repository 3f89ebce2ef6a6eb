"""Detecting a missing end in the formats whose decoders stop early without an error."""

import io
import re
from typing import BinaryIO

SPHERE_HEADER_BYTES = 1024
SPHERE_LENGTH_PATTERN = re.compile(rb"\nsample_count -i (\d+)")
CAF_FILE_HEADER_BYTES = 8
CAF_CHUNK_HEADER_BYTES = 12
ASF_OBJECT_HEADER_BYTES = 24
MAX_EBML_HEADER_BYTES = 12  # An ID of 4 bytes, and a size of 8.


def is_truncated_container(file: BinaryIO, length: int) -> bool:
    """Return whether a SPHERE, CAF, ASF or Matroska file ends early. False for other formats.

    Args:
        file: The open file.
        length: The number of samples in each channel that were decoded from it.
    """
    file_size = file.seek(0, io.SEEK_END)
    match read_at(file, 0, 4):
        case b"NIST":
            match = SPHERE_LENGTH_PATTERN.search(read_at(file, 0, SPHERE_HEADER_BYTES))
            return match is not None and length < int(match[1])
        case b"caff":
            return _find_caf_data_end(file, file_size) > file_size
        case b"\x30\x26\xb2\x75":
            return _find_asf_data_end(file) > file_size
        case b"\x1a\x45\xdf\xa3":
            return _find_matroska_end(file, file_size) > file_size
        case _:
            return False


def read_at(file: BinaryIO, offset: int, byte_count: int) -> bytes:
    """Return up to `byte_count` bytes, starting at `offset`."""
    file.seek(offset)
    return file.read(byte_count)


def _find_caf_data_end(file: BinaryIO, file_size: int) -> int:
    """Return the declared end of the data chunk, or its start if it has the unknown size, -1."""
    offset = CAF_FILE_HEADER_BYTES
    while offset < file_size:
        header = read_at(file, offset, CAF_CHUNK_HEADER_BYTES)
        offset += CAF_CHUNK_HEADER_BYTES + max(int.from_bytes(header[4:], signed=True), 0)
        if header.startswith(b"data"):
            break
    return offset


def _find_asf_data_end(file: BinaryIO) -> int:
    """Return the declared end of the data object, which follows the header object."""
    header_size = int.from_bytes(read_at(file, 0, ASF_OBJECT_HEADER_BYTES)[16:], "little")
    data_header = read_at(file, header_size, ASF_OBJECT_HEADER_BYTES)
    return header_size + int.from_bytes(data_header[16:], "little")


def _find_matroska_end(file: BinaryIO, file_size: int) -> int:
    """Return the declared end of the last element.

    A live recording has elements of unknown size, so their children are examined instead.
    """
    offset = 0
    while offset < file_size:
        header = read_at(file, offset, MAX_EBML_HEADER_BYTES).ljust(MAX_EBML_HEADER_BYTES, b"\x80")
        # The leading zeros of an ID or of a size give the number of further bytes that it has.
        id_length = 9 - header[0].bit_length()
        if id_length > 4 or header[id_length] == 0:  # Padding, not an element.
            break
        size_length = 9 - header[id_length].bit_length()
        unknown_size = 2 ** (7 * size_length) - 1
        size = int.from_bytes(header[id_length : id_length + size_length]) & unknown_size
        offset += id_length + size_length + (0 if size == unknown_size else size)
    return offset
