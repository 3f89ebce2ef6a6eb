"""Headerless, interleaved, little-endian PCM on pipes."""

import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from optenh.audio.signals import Signal
from optenh.errors import InputError

PCM_FORMATS: dict[str, np.dtype] = {
    "s16": np.dtype("<i2"),
    "s32": np.dtype("<i4"),
    "f32": np.dtype("<f4"),
}
MAX_READ_BYTES = 2**16


def read_pcm(pipe: io.BufferedIOBase, channel_count: int, dtype: np.dtype) -> Iterator[Signal]:
    """Yield blocks of shape (samples, channels) and full scale 1, as soon as data is available.

    Raises:
        InputError: If the input ends with an incomplete sample frame.
    """
    frame_bytes = channel_count * dtype.itemsize
    buffer = b""
    while content := pipe.read1(MAX_READ_BYTES):
        buffer += content
        complete_bytes = len(buffer) // frame_bytes * frame_bytes
        block = np.frombuffer(buffer[:complete_bytes], dtype).reshape(-1, channel_count)
        yield block / _get_full_scale(dtype) if dtype.kind == "i" else block
        buffer = buffer[complete_bytes:]
    if buffer:
        raise InputError(
            f"the input ends within a sample of {channel_count} channels, after {len(buffer)} of "
            f"{frame_bytes} bytes; check its format and channel count"
        )


def write_pcm(pipe: BinaryIO, blocks: Iterable[Signal], dtype: np.dtype) -> int:
    """Write and flush each block as `dtype`, and return the number of samples that were clipped."""
    clipped_count = 0
    for block in blocks:
        if dtype.kind == "i":
            full_scale = _get_full_scale(dtype)
            block = np.rint(block.astype(np.float64) * full_scale)  # float32 lacks 2**31 - 1.
            clipped_count += int(np.count_nonzero(np.abs(block) > full_scale))
            block = block.clip(-full_scale, full_scale - 1)
        pipe.write(block.astype(dtype).tobytes())
        pipe.flush()
    return clipped_count


def _get_full_scale(dtype: np.dtype) -> int:
    return -int(np.iinfo(dtype).min)
