"""Finding, reading and writing audio files."""

import atexit
import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import soundfile

from optenh._internal.filesystem import atomic_write
from optenh.audio.codecs import VORBIS_CHANNEL_INDICES
from optenh.audio.containers import DecodingError
from optenh.audio.signals import Signal, as_signal
from optenh.audio.sources import FloatType, Source, open_source
from optenh.audio.transcript_files import LIBRISPEECH_SUFFIX
from optenh.errors import InputError

AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".w64", ".caf"}
    | {".aifc", ".au", ".bwf", ".rf64", ".sph", ".wv", ".ape", ".oga", ".mp2", ".ac3", ".amr"}
    | {".aac", ".m4a", ".m4b", ".mp4", ".3gp", ".webm", ".weba", ".mka", ".wma"}
)
HEADERLESS_SUFFIXES = frozenset({".raw", ".pcm"})
# soundfile's format and subtype for each suffix that can be written.
OUTPUT_FORMATS = {".wav": ("WAV", "FLOAT"), ".flac": ("FLAC", "PCM_24")}
MAX_WAV_SAMPLES = 10**9  # A WAV file holds at most 4 GiB. Larger files are written as RF64.
FLOAT32_BYTES = 4
COPY_BLOCK_BYTES = 2**22

logger = logging.getLogger(__name__)


def find_audio_files(directory: Path, suffixes: frozenset[str] = AUDIO_SUFFIXES) -> list[Path]:
    """Return the sorted files below `directory` that have one of `suffixes` and are not hidden."""
    return [path for path in _iterate_files(directory) if path.suffix.lower() in suffixes]


def _iterate_files(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _iterate_files(path)
        else:
            yield path


def warn_about_skipped_files(directory: Path, suffixes: frozenset[str] = AUDIO_SUFFIXES) -> None:
    """Log the number of files of each suffix that `find_audio_files` skips, if there are any."""
    if description := _describe_skipped_files(directory, list(_iterate_files(directory)), suffixes):
        logger.warning(f"{description}.")


def _describe_skipped_files(directory: Path, paths: list[Path], suffixes: frozenset[str]) -> str:
    audio_stems = {_strip_suffixes(path) for path in paths if path.suffix.lower() in suffixes}

    def is_transcript(path: Path) -> bool:
        is_beside_audio = path.suffix.lower() == ".txt" and _strip_suffixes(path) in audio_stems
        return is_beside_audio or path.name.endswith(LIBRISPEECH_SUFFIX)

    file_suffixes = (path.suffix.lower() for path in paths if not is_transcript(path))
    counts = Counter(suffix for suffix in file_suffixes if suffix not in suffixes)
    if not counts:
        return ""
    details = ", ".join(f"{count} {suffix or 'with no suffix'}" for suffix, count in counts.items())
    noun = "file" if counts.total() == 1 else "files"
    return f"Skipped {counts.total()} {noun} in {directory} without an audio suffix: {details}"


def _strip_suffixes(path: Path) -> Path:
    return path.parent / path.name.partition(".")[0]


def collect_audio_files(
    inputs: Iterable[Path], excluded_directory: Path | None = None
) -> dict[Path, Path]:
    """Expand a list of files and directories to audio files, and log a count of other files.

    Args:
        inputs: Files, and directories to search recursively.
        excluded_directory: A subdirectory of an input to skip, such as the output directory.

    Returns:
        For each file, its path relative to its input directory, or its name if it is an input.

    Raises:
        InputError: If an input directory contains no audio files.
    """
    relative_paths = {}
    for input_path in inputs:
        if not input_path.is_dir():
            relative_paths[input_path] = Path(input_path.name)
            continue
        paths = list(_iterate_files(input_path))
        if excluded_directory and _is_inside(excluded_directory, input_path):
            paths = [path for path in paths if not _is_inside(path, excluded_directory)]
        skipped = _describe_skipped_files(input_path, paths, AUDIO_SUFFIXES)
        paths = [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES]
        if not paths:
            message = f"{input_path} has no audio files; check the path"
            raise InputError(f"{message}. {skipped}" if skipped else message)
        if skipped:
            logger.warning(f"{skipped}.")
        relative_paths |= {path: path.relative_to(input_path) for path in paths}
    return relative_paths


def _is_inside(path: Path, directory: Path) -> bool:
    return directory.resolve() in path.resolve().parents


def copy_if_pipe(path: Path) -> Path:
    """Return `path`, or for a pipe a temporary file with its content, which is deleted at exit.

    Reading audio needs to seek, and a command may open a file several times, in several processes.
    """
    if not path.is_fifo():
        return path
    directory = tempfile.TemporaryDirectory(prefix="optenh-")
    atexit.register(directory.cleanup)
    copy_path = Path(directory.name, path.name)
    with path.open("rb") as pipe, copy_path.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy_path


def read_audio(path: Path) -> tuple[Signal, int]:
    """Return a file's float64 samples, shape (samples, channels), and its sample rate in Hz."""
    with AudioReader(path) as reader:
        return reader.read(dtype=np.float64, name=str(path)), reader.fs


class AudioReader:
    """A context manager that reads an audio file, which may be too long to hold in memory.

    A range of samples has identical values however it is read. In lossy formats, reading forwards
    is fastest.

    Args:
        path: A file in any format that libsndfile or FFmpeg decodes.
        channels: The indices of the channels to read, from 0; by default all, as they are stored.

    Attributes:
        path: The file.
        fs: The sample rate in Hz.
        length: The number of samples in each channel.
        channel_indices: The stored index of each channel that is read.
        channel_count: Their number.
        has_ambiguous_channel_order: Whether the encoder may have reordered the channels, and
            `channels` is None.

    Raises:
        InputError: If the file is missing, damaged or not audio, or lacks one of `channels`.
    """

    def __init__(self, path: Path, channels: Sequence[int] | None = None) -> None:
        self.path = path
        self._channels = None if channels is None else list(channels)
        with self._convert_errors(), ExitStack() as stack:
            self._source = self._open_source(stack)
            audio_format = self._source.format
            if channels is not None:
                _check_channels(self.name, channels, audio_format.channel_count)
            self._stack = stack.pop_all()
        self.fs = audio_format.fs
        self.length = self._source.length
        self.channel_indices = self._channels or list(range(audio_format.channel_count))
        self.channel_count = len(self.channel_indices)
        self.has_ambiguous_channel_order = (
            audio_format.has_ambiguous_channel_order and channels is None
        )

    def __enter__(self) -> Self:
        """Return the reader."""
        return self

    def __exit__(self, *exception_info: object) -> None:
        """Close the file."""
        self._stack.close()

    @property
    def name(self) -> str:
        """How a message refers to the audio."""
        return str(self.path)

    def get_channel_path(self, index: int) -> Path:
        """Return the file that has the channel `index` of the signal that `read` returns."""
        return self.path

    def check_channel_order(self, mic_channels: Sequence[int] | None = None) -> None:
        """Raise InputError if `has_ambiguous_channel_order`. A microphone array needs the order.

        Args:
            mic_channels: The channels that were microphones before encoding; by default all.
        """
        if self.has_ambiguous_channel_order:
            indices = mic_channels or self.channel_indices
            vorbis_indices = VORBIS_CHANNEL_INDICES[self.channel_count]
            ffmpeg_order = ",".join(str(vorbis_indices[index]) for index in indices)
            stored_order = ",".join(map(str, indices))
            raise InputError(
                f"{self.path} has {self.channel_count} channels of Vorbis or Opus, whose order "
                f"depends on the encoder; pass --channels {ffmpeg_order} if ffmpeg, oggenc or "
                f"opusenc wrote it, or --channels {stored_order} if sox or soundfile did"
            )

    def require_defined_channel_order(self) -> None:
        """Like `check_channel_order`, for a file whose channels the user cannot select."""
        if self.has_ambiguous_channel_order:
            raise InputError(f"{self.path} has no defined channel order; convert it to WAV or FLAC")

    def read(
        self,
        start: int = 0,
        end: int | None = None,
        dtype: FloatType = np.float32,
        name: str = "the audio",
    ) -> Signal:
        """Return the samples in the range [start, end), shape (samples, channels).

        Args:
            start: The index of the first sample.
            end: The index after the last sample. It is limited to `length`, which is the default.
            dtype: float32 or float64.
            name: How the error for an empty range or non-finite samples refers to the audio.
        """
        indices = range(self.length)[start:end]
        if self._channels is None or not indices:
            return as_signal(self._read_indices(indices, dtype), name)
        # Select from blocks of 1 s, so that the other channels take no memory.
        samples = np.empty((len(indices), self.channel_count), dtype)
        for offset in range(0, len(indices), self.fs):
            block = self._read_indices(indices[offset : offset + self.fs], dtype)
            samples[offset : offset + self.fs] = block[:, self._channels]
        return as_signal(samples, name)

    def iterate_blocks(self) -> Iterator[Signal]:
        """Yield float32 blocks of 1 s, shape (samples,) for one channel or (samples, channels)."""
        for start in range(0, self.length, self.fs):
            block = self.read(start, start + self.fs)
            yield block[:, 0] if self.channel_count == 1 else block

    def _open_source(self, stack: ExitStack) -> Source:
        _check_input_path(self.path)
        return stack.enter_context(open_source(self.path))

    def _read_indices(self, indices: range, dtype: FloatType) -> Signal:
        with self._convert_errors():
            return self._source.read(indices.start, indices.start + len(indices), dtype)

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except (DecodingError, soundfile.LibsndfileError) as error:
            raise InputError(
                f"{self.path} can't be read as audio ({str(error).rstrip('.')}); "
                "copy it again, or convert it to WAV or FLAC"
            ) from None
        except OSError as error:
            raise InputError(f"can't read {self.path}: {error.strerror or error}") from None


def _check_input_path(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} doesn't exist; check the path")
    if not path.is_file():
        raise InputError(f"{path} is a directory, pipe or device; expected an audio file")
    if path.suffix.lower() in HEADERLESS_SUFFIXES:
        raise InputError(
            f"{path} is headerless PCM, so its sample rate and format are unknown; convert it to "
            f"WAV, for example with: ffmpeg -f s16le -ar 16000 -ac 1 -i {path.name} {path.stem}.wav"
        )


def _check_channels(name: str, channels: Sequence[int], channel_count: int) -> None:
    is_unique = len(set(channels)) == len(channels)
    if not channels or not is_unique or not set(channels) <= set(range(channel_count)):
        raise InputError(
            f"{name} has the channels 0 to {channel_count - 1}; expected distinct indices in that "
            f"range, got {list(channels)}"
        )


def write_audio(path: Path, signal: Signal, fs: int) -> None:
    """Write an audio file atomically.

    Args:
        path: A .wav file (32-bit float, which can't clip) or a .flac file (24-bit).
        signal: Shape (samples,) or (samples, channels). For FLAC, its peak must be at most 1.
        fs: The sample rate in Hz.
    """
    with _create_audio_file(path, fs, _count_channels(signal), len(signal)) as file:
        file.write(signal)


def write_audio_blocks(path: Path, blocks: Iterable[Signal], fs: int) -> float:
    """Write consecutive blocks like `write_audio`, in constant memory.

    The blocks are buffered in a temporary file, so that FLAC output can be scaled down if it would
    clip.

    Returns:
        The peak of the blocks before any scaling.
    """
    peak = 0.0
    channel_count = 1
    with tempfile.TemporaryFile(dir=path.parent) as buffer_file:
        for block in blocks:
            peak = max(peak, np.abs(block).max(initial=0))
            channel_count = _count_channels(block)
            buffer_file.write(block.astype(np.float32).tobytes())
        gain = 1 / peak if peak > 1 and path.suffix.lower() == ".flac" else 1
        length = buffer_file.tell() // (FLOAT32_BYTES * channel_count)
        with _create_audio_file(path, fs, channel_count, length) as file:
            buffer_file.seek(0)
            while content := buffer_file.read(COPY_BLOCK_BYTES):
                file.write(gain * np.frombuffer(content, np.float32).reshape(-1, channel_count))
    return peak


def _count_channels(signal: Signal) -> int:
    return 1 if signal.ndim == 1 else signal.shape[1]


@contextmanager
def _create_audio_file(
    path: Path, fs: int, channel_count: int, length: int
) -> Iterator[soundfile.SoundFile]:
    file_format, subtype = OUTPUT_FORMATS[path.suffix.lower()]
    if file_format == "WAV" and length * channel_count > MAX_WAV_SAMPLES:
        file_format = "RF64"
    try:
        with (
            atomic_write(path) as temporary_path,
            soundfile.SoundFile(
                temporary_path,
                mode="w",
                samplerate=fs,
                channels=channel_count,
                subtype=subtype,
                format=file_format,
            ) as file,
        ):
            yield file
    except soundfile.LibsndfileError, AssertionError:  # soundfile asserts on a partial write.
        raise OSError(f"can't write {path}; check that the disk has free space") from None
