"""Reading several files as the channels of one recording."""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np

from optenh.audio.codecs import AudioFormat
from optenh.audio.io import AudioReader
from optenh.audio.signals import MAX_CHANNELS, Signal
from optenh.audio.sources import FloatType, Source
from optenh.errors import InputError

# A recorder may end its files a buffer apart. A larger difference suggests separate recordings.
MAX_LENGTH_DIFFERENCE_S = 0.25

logger = logging.getLogger(__name__)


class MergedAudioReader(AudioReader):
    """An `AudioReader` of the channels of several files, which start at the same time.

    A file that is slightly shorter than the longest is padded with zeros.

    Args:
        paths: The files, in channel order. Each may have several channels.
        channels: The indices of the channels to read, counted across the files; by default all.

    Raises:
        InputError: Also if the files differ in sample rate, or by more than
            `MAX_LENGTH_DIFFERENCE_S` in length.
    """

    def __init__(self, paths: Sequence[Path], channels: Sequence[int] | None = None) -> None:
        self._paths = paths
        self._channel_paths: list[Path] = []
        super().__init__(paths[0], channels)

    @property
    def name(self) -> str:
        """The first and the last file."""
        return f"the merge of {self._paths[0]} to {self._paths[-1]}"

    def get_channel_path(self, index: int) -> Path:
        """Return the file that has the channel `index` of the signal that `read` returns."""
        return self._channel_paths[self.channel_indices[index]]

    def _open_source(self, stack: ExitStack) -> Source:
        if len(self._paths) > MAX_CHANNELS:
            raise InputError(
                f"cannot merge {len(self._paths)} files; a recording has at most {MAX_CHANNELS} "
                "channels. Pass the files of one recording"
            )
        readers = [stack.enter_context(AudioReader(path)) for path in self._paths]
        _check_files(readers)
        self._channel_paths = [
            reader.path for reader in readers for _ in range(reader.channel_count)
        ]
        return _MergedSource(readers)


class _MergedSource:
    def __init__(self, readers: Sequence[AudioReader]) -> None:
        self._readers = readers
        channel_count = sum(reader.channel_count for reader in readers)
        self.format = AudioFormat(fs=readers[0].fs, channel_count=channel_count)
        self.length = max(reader.length for reader in readers)

    def read(self, start: int, end: int, dtype: FloatType) -> Signal:
        samples = np.zeros((end - start, self.format.channel_count), dtype)
        first_channel = 0
        for reader in self._readers:
            end_channel = first_channel + reader.channel_count
            if start < min(end, reader.length):
                block = reader.read(start, end, dtype, name=str(reader.path))
                samples[: len(block), first_channel:end_channel] = block
            first_channel = end_channel
        return samples


def order_channel_files(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` in channel order: as given, unless a wildcard has put `ch10` before `ch2`.

    That is assumed if the paths differ only in their numbers, and are in alphabetical order.
    """
    if len({re.sub(r"\d+", "0", str(path)) for path in paths}) > 1:
        return list(paths)
    # Shells compare by code point, or in most locales by letters and digits alone.
    alphabetical_orders = (
        sorted(paths, key=str),
        sorted(paths, key=lambda path: re.sub(r"[\W_]", "", str(path))),
    )
    return sort_by_numbers(paths) if list(paths) in alphabetical_orders else list(paths)


def sort_by_numbers(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` in alphabetical order, but with the numbers in them compared by value."""

    def get_sort_key(path: Path) -> list[str | int]:
        parts = re.split(r"(\d+)", str(path).casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(paths, key=get_sort_key)


def _check_files(readers: Sequence[AudioReader]) -> None:
    longest = max(readers, key=lambda reader: reader.length)
    for index, reader in enumerate(readers):
        if any(reader.path.samefile(other.path) for other in readers[:index]):
            raise InputError(f"cannot merge {reader.path} twice; pass each channel's file once")
        reader.require_defined_channel_order()
        if reader.fs != longest.fs:
            raise InputError(
                f"cannot merge {reader.path} at {reader.fs} Hz with {longest.path} at "
                f"{longest.fs} Hz; the channels of one recording have one sample rate"
            )
        if longest.length - reader.length > MAX_LENGTH_DIFFERENCE_S * reader.fs:
            raise InputError(
                f"cannot merge {reader.path} of {reader.length / reader.fs:.2f} s with "
                f"{longest.path} of {longest.length / reader.fs:.2f} s; the lengths may differ by "
                f"at most {MAX_LENGTH_DIFFERENCE_S} s. Cut the files to the same start and length"
            )
    for reader in readers:
        if reader.length < longest.length:
            _warn_about_padding(reader.path, longest.path, longest.length - reader.length)


@cache  # A command opens the files several times.
def _warn_about_padding(path: Path, longest_path: Path, sample_count: int) -> None:
    logger.warning(
        f"{path} is {sample_count} samples shorter than {longest_path}; its end is padded with "
        "zeros."
    )
