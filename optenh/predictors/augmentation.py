"""Data augmentation: synthetic talkers, microphones and noises, derived from a small corpus.

Without it, a network memorises the training utterances. All signals have the shape (samples,).
"""

from dataclasses import replace

import numpy as np
from scipy import fft

from optenh.audio import Signal
from optenh.audio.stft import get_hop_length, istft, stft
from optenh.neural.config import SAMPLE_RATE_HZ
from optenh.scenes.augmentation import (
    apply_random_equalizer,
    sample_log_uniform,
    sample_piecewise_linear_curve,
    sample_playback_rate,
)
from optenh.scenes.clips import Clip
from optenh.scenes.mixing import MixedSceneSpec

SPEED_FACTOR_RANGE = (0.75, 1.33)
FORMANT_FACTOR_RANGE = (0.85, 1.18)
ENVELOPE_CEPSTRUM_ORDER = 28
MAX_FORMANT_GAIN_NEPERS = 2.5

SEGMENT_RANGE_S = (0.3, 1.2)
SEGMENT_GAIN_STD_DB = 3
PAUSE_RANGE_S = (0.05, 0.5)
MAX_PAUSE_PROBABILITY = 0.5
CROSSFADE_S = 0.015

SPEECH_EQUALIZER_STD_DB = 4
NOISE_EQUALIZER_STD_DB = 6

NOISE_FLOOR_SNR_RANGE_DB = (25, 80)
RANDOM_NOISE_PROBABILITY = 0.5
SYNTHETIC_NOISE_DURATION_S = 8


def augment_scene(
    scene_spec: MixedSceneSpec, duration_s: float, rng: np.random.Generator
) -> MixedSceneSpec:
    """Return a copy of `scene_spec` with a synthetic utterance, and possibly a random noise.

    Args:
        scene_spec: Supplies the source speech and noise. Its room is unchanged.
        duration_s: The duration of the new utterance in seconds.
        rng: The source of all random choices.
    """
    scene_spec = replace(scene_spec, speech=_augment_speech(scene_spec.speech, duration_s, rng))
    if rng.random() < RANDOM_NOISE_PROBABILITY:
        noise = _augment_noise(scene_spec.noise, rng)
        return replace(scene_spec, noise=noise, is_noise_augmented=False)
    return scene_spec


def _augment_speech(clip: Clip, duration_s: float, rng: np.random.Generator) -> Clip:
    declared_fs = sample_playback_rate(clip.fs, SPEED_FACTOR_RANGE, rng)
    length = round(duration_s * declared_fs)
    samples = _splice_random_segments(clip.samples / clip.samples.std(), length, clip.fs, rng)
    samples = _shift_formants(samples, clip.fs, rng)
    samples = apply_random_equalizer(samples, clip.fs, rng, std_db=SPEECH_EQUALIZER_STD_DB)
    samples += _generate_noise_floor(samples, clip.fs, rng)
    return Clip(clip.name, samples.astype(np.float32), declared_fs)


def _splice_random_segments(
    samples: Signal, length: int, fs: int, rng: np.random.Generator
) -> Signal:
    """Return `length` samples of crossfaded random segments, with random gains and pauses."""
    output = np.zeros(length)
    crossfade_length = round(CROSSFADE_S * fs)
    pause_probability = rng.uniform(0, MAX_PAUSE_PROBABILITY)
    position = 0
    while position < length - crossfade_length:
        sampled_length = round(rng.uniform(*SEGMENT_RANGE_S) * fs)
        segment_length = min(sampled_length, len(samples), length - position)
        start = rng.integers(len(samples) - segment_length + 1)
        segment = samples[start : start + segment_length]
        fade_in = np.minimum(np.arange(segment_length) / crossfade_length, 1)
        gain = 10 ** (rng.normal(0, SEGMENT_GAIN_STD_DB) / 20)
        output[position : position + segment_length] += gain * segment * fade_in * fade_in[::-1]
        position += segment_length - crossfade_length
        pause_length = round(rng.uniform(*PAUSE_RANGE_S) * fs)
        if rng.random() < pause_probability:
            position += pause_length
    return output


def _shift_formants(samples: Signal, fs: int, rng: np.random.Generator) -> Signal:
    """Warp the cepstral envelope in frequency, keeping the pitch, and scale its modulation."""
    hop_length = get_hop_length(fs)
    spectrum = stft(samples[:, None], hop_length)
    cepstra = fft.dct(np.log(np.abs(spectrum[:, 0]) + 1e-3), norm="ortho")
    bin_count = cepstra.shape[1]
    log_envelope = fft.idct(cepstra[:, :ENVELOPE_CEPSTRUM_ORDER], n=bin_count, norm="ortho")
    warp_factor = sample_log_uniform(FORMANT_FACTOR_RANGE, rng)
    source_bins = np.rint(np.arange(bin_count) * warp_factor).astype(int).clip(max=bin_count - 1)
    warped_envelope = log_envelope[:, source_bins]
    modulation_change = (warped_envelope - warped_envelope.mean(axis=0)) * rng.uniform(-0.2, 0.15)
    log_gains = warped_envelope - log_envelope + modulation_change
    log_gains = log_gains.clip(-MAX_FORMANT_GAIN_NEPERS, MAX_FORMANT_GAIN_NEPERS)
    gains = np.exp(log_gains).astype(np.float32)
    return istft(spectrum * gains[:, None], hop_length)[: len(samples), 0]


def _generate_noise_floor(speech: Signal, fs: int, rng: np.random.Generator) -> Signal:
    """Return roughly pink noise at a random SNR below `speech`, like a microphone's self-noise."""
    white_noise = rng.standard_normal(len(speech))
    noise = apply_random_equalizer(
        white_noise, fs, rng, std_db=NOISE_EQUALIZER_STD_DB, tilt_db_per_octave=-3
    )
    snr_db = rng.uniform(*NOISE_FLOOR_SNR_RANGE_DB)
    return noise * speech.std() / noise.std() * 10 ** (-snr_db / 20)


def _augment_noise(noise: Clip | str, rng: np.random.Generator) -> Clip:
    """Give a noise a random spectrum and level contour. A `str` names a synthetic noise type."""
    clip = _generate_tilted_noise(rng) if isinstance(noise, str) else noise
    point_count = int(rng.integers(4, 80))
    contour = sample_piecewise_linear_curve(len(clip.samples), point_count, rng)
    modulation_db = contour * rng.choice([0, 3, 8])
    equalized = apply_random_equalizer(clip.samples, clip.fs, rng, std_db=NOISE_EQUALIZER_STD_DB)
    samples = equalized * 10 ** (modulation_db / 20)
    return Clip("random", samples.astype(np.float32), clip.fs)


def _generate_tilted_noise(rng: np.random.Generator) -> Clip:
    white_noise = rng.standard_normal(SYNTHETIC_NOISE_DURATION_S * SAMPLE_RATE_HZ)
    samples = apply_random_equalizer(
        white_noise, SAMPLE_RATE_HZ, rng, std_db=0, tilt_db_per_octave=rng.uniform(-8, 1)
    )
    return Clip("", samples, SAMPLE_RATE_HZ)
