"""Random changes of voice, spectrum and level, which derive many signals from a few."""

import math
from dataclasses import replace

import numpy as np
from scipy import fft

from optenh.audio import Signal
from optenh.audio.bands import convert_db_to_gains
from optenh.scenes.clips import Clip

EQUALIZER_POINT_COUNT = 7
EQUALIZER_MIN_FREQUENCY_HZ = 80

TALKER_SPEED_FACTOR_RANGE = (0.88, 1.14)
TALKER_TILT_RANGE_DB = (-1.5, 1.5)  # Per octave.
TALKER_EQUALIZER_STD_DB = 2


def augment_talker(clip: Clip, rng: np.random.Generator) -> Clip:
    """Return the utterance with a random speed, pitch, vocal tract length and spectrum."""
    declared_fs = sample_playback_rate(clip.fs, TALKER_SPEED_FACTOR_RANGE, rng)
    samples = apply_random_equalizer(
        clip.samples,
        clip.fs,
        rng,
        std_db=TALKER_EQUALIZER_STD_DB,
        tilt_db_per_octave=rng.uniform(*TALKER_TILT_RANGE_DB),
    )
    return replace(clip, samples=samples, fs=declared_fs)


def sample_playback_rate(
    fs: int, speed_factor_range: tuple[float, float], rng: np.random.Generator
) -> int:
    """Return a sample rate to declare instead of `fs`, so that resampling changes the speed."""
    return int(round(fs * sample_log_uniform(speed_factor_range, rng), -2))


def apply_random_equalizer(
    samples: Signal,
    fs: int,
    rng: np.random.Generator,
    *,
    std_db: float,
    tilt_db_per_octave: float = 0,
) -> Signal:
    """Filter `samples`, shape (samples,), with the gains of `sample_equalizer_gains`."""
    fft_size = fft.next_fast_len(len(samples), real=True)
    gains = sample_equalizer_gains(
        fft.rfftfreq(fft_size, 1 / fs), rng, std_db=std_db, tilt_db_per_octave=tilt_db_per_octave
    )
    return fft.irfft(fft.rfft(samples, fft_size) * gains, fft_size)[: len(samples)]


def sample_equalizer_gains(
    frequencies_hz: np.ndarray,
    rng: np.random.Generator,
    *,
    std_db: float,
    tilt_db_per_octave: float = 0,
) -> np.ndarray:
    """Return float32 gains: a tilt plus normal random levels, interpolated over log frequency."""
    relative_frequencies = frequencies_hz.astype(np.float32) / EQUALIZER_MIN_FREQUENCY_HZ
    octaves = np.log2(np.maximum(relative_frequencies, 1))
    point_octaves = np.linspace(0, octaves[-1], EQUALIZER_POINT_COUNT)
    levels_db = rng.normal(tilt_db_per_octave * point_octaves, std_db)
    return convert_db_to_gains(np.interp(octaves, point_octaves, levels_db))


def sample_log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    """Return a value within `bounds` whose logarithm is uniformly distributed."""
    return np.exp(rng.uniform(*np.log(bounds)))


def sample_piecewise_linear_curve(
    length: int, point_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `length` values, interpolated between equidistant standard normal points."""
    points = rng.standard_normal(point_count).astype(np.float32)
    ramp_length = math.ceil(length / (point_count - 1))
    ramp = np.linspace(0, 1, ramp_length, endpoint=False, dtype=np.float32)
    return (points[:-1, None] + np.diff(points)[:, None] * ramp).ravel()[:length]
