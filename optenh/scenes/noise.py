"""Noise sources, and the synthesis of diffuse and of point-source noise from them.

Independent signals are mixed, at each frequency, by a square root of the target coherence matrix
(Habets, Cohen and Gannot, JASA 2008).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, cycle
from pathlib import Path

import numpy as np
from scipy import fft

from optenh.audio import Signal, as_rate, resample
from optenh.audio.bands import convert_db_to_gains, synthesize_with_band_envelopes
from optenh.audio.coherence import compute_diffuse_coherence
from optenh.audio.io import AudioReader, find_audio_files
from optenh.errors import InputError
from optenh.scenes.augmentation import (
    sample_equalizer_gains,
    sample_log_uniform,
    sample_piecewise_linear_curve,
)
from optenh.scenes.base import Split, report_warning
from optenh.scenes.clips import DATA_DIRECTORY, Clip, iterate_clips
from optenh.scenes.config import BUILTIN, BUILTIN_NOISES, DEMAND, SOURCE_KEYWORDS
from optenh.scenes.downloads import fetch_corpus
from optenh.scenes.grouping import GroupKind, group_files, split_groups

# A segment of a recording, or a synthetic noise: "white", "pink" or "speech_shaped".
type NoiseSource = Clip | str

MAX_SEGMENT_S = 15.0  # Of a recording, for one scene.
MIN_RECORDING_S = 2.0
CROSSFADE_S = 0.02
ENERGY_BLOCK_SAMPLES = 128
# Each FFT bin uses the nearest of this many mixing matrices. An eigendecomposition for every bin
# would take longer than the rest of the scene.
MIXING_MATRIX_COUNT = 257

EQUALIZER_STD_DB = 4
TILT_RANGE_DB = (-3, 1)  # Per octave.
MODULATION_BANDS_HZ = (300, 3000)


@dataclass(frozen=True)
class RecordingSegment(Clip):
    """A clip of a noise file. The files of one multichannel recording share `recording`."""

    recording: str


@dataclass(frozen=True)
class NoiseAugmentation:
    """The distribution of a noise's level contours, which apply after a random equaliser.

    Attributes:
        max_level_std_db: Upper bound of a contour's standard deviation, which is uniform from 0.
        rate_range_hz: Bounds of the number of independent levels in a second.
    """

    max_level_std_db: float
    rate_range_hz: tuple[float, float]


# A diffuse field is the sum of many distant sources, so it fluctuates less than a single one.
DIFFUSE_AUGMENTATION = NoiseAugmentation(max_level_std_db=4, rate_range_hz=(0.5, 4))
POINT_SOURCE_AUGMENTATION = NoiseAugmentation(max_level_std_db=8, rate_range_hz=(0.5, 16))


def get_source_name(source: NoiseSource) -> str:
    """Return the name of a clip or of a synthetic noise."""
    return source if isinstance(source, str) else source.name


def split_noise_sources(noise: str, rng: np.random.Generator) -> dict[Split, Iterator[NoiseSource]]:
    """Return an infinite iterator for each split, with one noise source for each scene.

    Args:
        noise: The value of `scenes.noise`: a keyword, or the path of a directory or a file.
        rng: Random number generator.
    """
    if noise in (BUILTIN, *BUILTIN_NOISES):
        names = BUILTIN_NOISES if noise == BUILTIN else [noise]
        return {
            split: _iterate_builtin_sources(names, split, split_rng)
            for split, split_rng in zip(Split, rng.spawn(len(Split)), strict=True)
        }
    path = fetch_corpus(DEMAND) if noise == DEMAND else Path(noise)
    return dict(split_audio_recordings(path, "noise", rng))


def split_audio_recordings(
    path: Path, key: str, rng: np.random.Generator
) -> dict[Split, Iterator[Clip]]:
    """Return an infinite iterator of segments for each split. The splits share no audio.

    Each recording belongs to one split. If only one is usable, the tuning scenes use its first
    half and the test scenes its second.

    Args:
        path: An audio file, or a directory of them.
        key: The configuration key that names `path`, `noise` or `interferer`, for messages.
        rng: Random number generator.

    Raises:
        InputError: `path` does not exist, or has no usable audio.
    """
    description = f"scenes.{key}" if key == "noise" else f"scenes.conditions: {key}"
    if not path.exists():
        raise InputError(
            f"{description}: {path} is not a directory or a file; expected a path, or one of "
            f"{', '.join(SOURCE_KEYWORDS[key])}"
        )
    directory = path if path.is_dir() else path.parent
    paths = find_audio_files(path) if path.is_dir() else [path]
    if not paths:
        raise InputError(f"{description}: {path} has no audio files; add WAV or FLAC files")
    recordings = group_files(directory, paths, GroupKind.NOISE)
    while len(recordings) > 1:
        iterators: dict[Split, Iterator[Clip]] = {}
        for split, names in split_groups(dict.fromkeys(recordings, 1), rng).items():
            subset = {name: recordings[name] for name in names}
            segments = _iterate_segments(directory, f"a part of {path}", subset, None, rng)
            try:
                iterators[split] = chain([next(segments)], segments)
            except InputError as error:
                report_warning(f"Skipped {len(names)} unusable recordings: {error}.")
                recordings = {name: recordings[name] for name in recordings if name not in names}
                break
        else:
            return iterators
    return {
        split: _iterate_segments(directory, f"{description}: {path}", recordings, split, rng)
        for split in Split
    }


def generate_diffuse_noise(
    source: NoiseSource,
    length: int,
    mics: np.ndarray,
    fs: int,
    rng: np.random.Generator,
    head_size: float = 0,
    augmentation: NoiseAugmentation | None = None,
) -> Signal:
    """Return noise with the spatial coherence of a diffuse field.

    Args:
        source: Determines the spectrum and the level. "white" has unit variance.
        length: Number of samples.
        mics: Microphone positions in metres, float64, shape (channels, 3).
        fs: Sample rate in Hz.
        rng: Random number generator.
        head_size: Relative to KEMAR's if the microphones are in ears, or 0 for a free field.
        augmentation: If given, the spectrum is changed at random, and varies over time.

    Returns:
        float32, shape (channels, length).
    """
    fft_size = fft.next_fast_len(length, real=True)
    spectra = _generate_independent_spectra(source, len(mics), fft_size, fs, rng)
    matrices = _compute_mixing_matrices(mics.tobytes(), fs, head_size)
    midpoints = np.arange(MIXING_MATRIX_COUNT + 1) - 0.5
    bin_edges = np.ceil(midpoints * fft_size / 2 / (MIXING_MATRIX_COUNT - 1)).clip(0)
    # The matrices are real, so mix the interleaved real and imaginary parts in place.
    interleaved = spectra.view(np.float32)
    for matrix, start, end in zip(matrices, bin_edges[:-1], bin_edges[1:], strict=True):
        band = interleaved[:, 2 * int(start) : 2 * int(end)]
        band[:] = matrix @ band
    return _synthesize_noise(spectra, length, fs, augmentation, rng)


def generate_point_source_noise(
    source: NoiseSource,
    length: int,
    rirs: Signal,
    fs: int,
    rng: np.random.Generator,
    augmentation: NoiseAugmentation | None = None,
) -> Signal:
    """Return the microphone signals of a point source that plays `source` throughout.

    The convolution is circular, so the reverberation has built up by the first sample.

    Args:
        source: The dry signal.
        length: Number of samples.
        rirs: From the source to the microphones, shape (channels, samples).
        fs: Sample rate in Hz.
        rng: Random number generator.
        augmentation: If given, the spectrum is changed at random, and varies over time.

    Returns:
        float32, shape (channels, length).
    """
    fft_size = fft.next_fast_len(length, real=True)
    spectrum = _generate_independent_spectra(source, 1, fft_size, fs, rng)
    dry = _synthesize_noise(spectrum, fft_size, fs, augmentation, rng)
    spectra = fft.rfft(rirs.astype(np.float32), fft_size) * fft.rfft(dry)
    return fft.irfft(spectra, fft_size)[:, :length]


def _iterate_builtin_sources(
    names: Sequence[str], split: Split, rng: np.random.Generator
) -> Iterator[NoiseSource]:
    # Each half of the babble has the voices of one split.
    path = DATA_DIRECTORY / "babble.flac"
    for name in cycle(names):
        if name == "babble":
            yield RecordingSegment(name, *_read_segment(path, split, rng), recording=name)
        else:
            yield name


def _iterate_segments(
    directory: Path,
    description: str,
    recordings: Mapping[str, list[Path]],
    half: Split | None,
    parent_rng: np.random.Generator,
) -> Iterator[Clip]:
    """Return an infinite iterator of segments of `recordings`, whose files are in `directory`."""
    (rng,) = parent_rng.spawn(1)
    recording_by_path = {path: name for name, paths in recordings.items() for path in paths}

    def read_clip(path: Path) -> Clip:
        name = path.relative_to(directory).with_suffix("").as_posix()
        return RecordingSegment(name, *_read_segment(path, half, rng), recording_by_path[path])

    return iterate_clips(list(recording_by_path), read_clip, description, rng)


def _read_segment(path: Path, half: Split | None, rng: np.random.Generator) -> tuple[Signal, int]:
    """Return a random segment of the first channel, and its sample rate.

    It is from the half of the file that belongs to the split `half`, or from anywhere if None.
    """
    with AudioReader(path) as reader:
        fs = as_rate(reader.fs)
        if reader.length < MIN_RECORDING_S * fs:
            raise InputError(
                f"{path} lasts {reader.length / fs:.2f} s; expected at least {MIN_RECORDING_S:g} s"
            )
        available_length = reader.length // 2 if half else reader.length
        segment_length = min(available_length, round(MAX_SEGMENT_S * fs))
        start = available_length if half is Split.TEST else 0
        start += int(rng.integers(available_length - segment_length + 1))
        try:
            samples = reader.read(start, start + segment_length)[:, 0].copy()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    if not np.ptp(samples):
        raise InputError(f"{path} has a silent segment of {segment_length / fs:.1f} s")
    return samples, fs


def _generate_independent_spectra(
    source: NoiseSource, channel_count: int, fft_size: int, fs: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the real FFTs of independent signals like `source`, complex64, (channels, bins)."""
    if not isinstance(source, str):
        return fft.rfft(_create_shifted_loops(source, channel_count, fft_size, fs, rng))
    frequencies_hz = fft.rfftfreq(fft_size, 1 / fs).astype(np.float32)
    amplitudes = _compute_amplitude_spectrum(source, frequencies_hz) * (fft_size / 2) ** 0.5
    # The FFT of white Gaussian noise is white Gaussian noise, so it is drawn directly.
    interleaved = rng.standard_normal((channel_count, 2 * len(frequencies_hz)), np.float32)
    spectra = interleaved.view(np.complex64)
    spectra *= amplitudes
    return spectra


def _synthesize_noise(
    spectra: np.ndarray,
    length: int,
    fs: int,
    augmentation: NoiseAugmentation | None,
    rng: np.random.Generator,
) -> Signal:
    """Return `length` samples of the inverse FFT. `augmentation` treats all channels alike."""
    fft_size = fft.next_fast_len(length, real=True)
    if augmentation is None:
        return fft.irfft(spectra, fft_size)[:, :length]
    gains = sample_equalizer_gains(
        fft.rfftfreq(fft_size, 1 / fs),
        rng,
        std_db=EQUALIZER_STD_DB,
        tilt_db_per_octave=rng.uniform(*TILT_RANGE_DB),
    )
    level_std_db = rng.uniform(0, augmentation.max_level_std_db)
    point_count = 2 + round(sample_log_uniform(augmentation.rate_range_hz, rng) * length / fs)
    contours = np.array(
        [sample_piecewise_linear_curve(length, point_count, rng) for _ in MODULATION_BANDS_HZ],
        np.float32,
    )
    envelopes = convert_db_to_gains(level_std_db * contours)
    return synthesize_with_band_envelopes(
        spectra * gains, fft_size, fs, MODULATION_BANDS_HZ, envelopes
    )


def _compute_amplitude_spectrum(name: str, frequencies_hz: np.ndarray) -> np.ndarray:
    if name == "white":
        return np.ones_like(frequencies_hz)
    if name == "pink":  # -3 dB per octave above 100 Hz, flat below, and no DC.
        return np.where(frequencies_hz > 0, 1 / np.sqrt(np.maximum(frequencies_hz, 100) / 100), 0)
    # Like the long-term spectrum of speech: flat from 100 to 500 Hz, then -9 dB per octave.
    high_pass = np.minimum(frequencies_hz / 100, 1) ** 2
    low_pass = np.maximum(frequencies_hz / 500, 1) ** -1.5
    return high_pass * low_pass


def _create_shifted_loops(
    clip: Clip, channel_count: int, length: int, fs: int, rng: np.random.Generator
) -> Signal:
    """Return nearly independent signals: the looped clip at evenly spaced circular shifts.

    The first channel is centred on a block that is drawn in proportion to its energy, so it is
    never just a pause of an intermittent source.
    """
    samples = resample(clip.samples - clip.samples.mean(), clip.fs, fs)
    fade_length = round(CROSSFADE_S * fs)
    fade_phase = np.linspace(0, np.pi / 2, fade_length)
    loop = samples[:-fade_length].copy()
    fade_in = loop[:fade_length] * np.sin(fade_phase)
    fade_out = samples[-fade_length:] * np.cos(fade_phase)
    loop[:fade_length] = fade_in + fade_out
    blocks = loop[: len(loop) - len(loop) % ENERGY_BLOCK_SAMPLES].reshape(-1, ENERGY_BLOCK_SAMPLES)
    cumulative_energy = np.cumsum(np.einsum("bs,bs->b", blocks, blocks), dtype=float)
    block_index = np.searchsorted(cumulative_energy, rng.uniform(0, cumulative_energy[-1]))
    first_shift = block_index * ENERGY_BLOCK_SAMPLES - length // 2
    shifts = (first_shift + np.arange(channel_count) * len(loop) // channel_count) % len(loop)
    repeated_loop = np.resize(loop, shifts.max() + length)
    return np.array([repeated_loop[shift : shift + length] for shift in shifts], np.float32)


@lru_cache(maxsize=1)  # A scene's reverberant tail and its noise use the same matrices.
def _compute_mixing_matrices(mic_bytes: bytes, fs: int, head_size: float) -> np.ndarray:
    """Return symmetric square roots of the diffuse coherence, (frequencies, channels, channels)."""
    frequencies_hz = np.linspace(0, fs / 2, MIXING_MATRIX_COUNT)
    mics = np.frombuffer(mic_bytes).reshape(-1, 3)
    coherence = compute_diffuse_coherence(frequencies_hz, mics, head_size).transpose(2, 0, 1)
    # A Cholesky decomposition would fail at low frequencies, where the coherence is singular.
    eigenvalues, eigenvectors = np.linalg.eigh(coherence)
    scaled_eigenvectors = eigenvectors * np.sqrt(eigenvalues.clip(0))[:, None]
    return (scaled_eigenvectors @ eigenvectors.transpose(0, 2, 1)).astype(np.float32)
