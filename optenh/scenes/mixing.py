"""Scenes that are mixed from dry speech, a room impulse response (RIR) and noise."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy import fft

from optenh.audio import Signal, resample
from optenh.audio.signals import compute_peak, pad_or_truncate
from optenh.scenes.augmentation import augment_talker
from optenh.scenes.base import Scene, SceneSpec, Split
from optenh.scenes.clips import Clip
from optenh.scenes.noise import (
    DIFFUSE_AUGMENTATION,
    POINT_SOURCE_AUGMENTATION,
    NoiseSource,
    RecordingSegment,
    generate_diffuse_noise,
    generate_point_source_noise,
    get_source_name,
)

LEAD_IN_S = 0.5  # Noise only, before the utterance.
DECAY_S = 0.2  # Reverberation and noise, after the utterance.
SENSOR_NOISE_DB = -20  # Relative to the acoustic noise.
MIXTURE_PEAK = 0.5


@dataclass(frozen=True, kw_only=True)
class Interferer:
    """A point source that is active throughout the scene.

    Attributes:
        source: Another talker's utterance, the scene's noise source, or the user's audio.
        sir_db: Ratio of reverberant speech to this source during the utterance.
        is_user_audio: Whether `source` is from the path that the condition names.
    """

    source: NoiseSource
    sir_db: float
    is_user_audio: bool = False


class CommonSceneFields(TypedDict):
    """The fields of `MixedSceneSpec` that are sampled independently of the kind of room."""

    split: Split
    scene_index: int
    condition: str
    talker: str
    speech: Clip
    noise: NoiseSource
    fs: int
    nominal_mics: np.ndarray | None
    is_binaural: bool
    snr_db: float
    seed: int
    point_noise_fraction: float
    interferer: Interferer | None
    is_speech_augmented: bool
    is_noise_augmented: bool


@dataclass(frozen=True, kw_only=True)
class MixedSceneSpec(SceneSpec):
    """Base class of the scenes in simulated and in measured rooms.

    Attributes:
        speech: The dry utterance.
        noise: Source of the diffuse and of the point-source noise.
        snr_db: Ratio of reverberant speech to noise during the utterance.
        seed: Seeds all random draws of `render_audio`.
        point_noise_fraction: Of the noise power during the utterance, from a point source.
        interferer: An additional point source, or None.
        is_speech_augmented: Whether `render_audio` changes the voice at random.
        is_noise_augmented: Whether `render_audio` gives the noise a random, time-varying spectrum.
    """

    speech: Clip
    noise: NoiseSource
    snr_db: float
    seed: int
    point_noise_fraction: float = 0
    interferer: Interferer | None = None
    is_speech_augmented: bool = False
    is_noise_augmented: bool = False

    def get_metadata(self) -> dict[str, object]:
        """Add the names and the levels of the sources."""
        metadata = super().get_metadata() | {
            "utterance": self.speech.name,
            "noise": get_source_name(self.noise),
            "snr": round(self.snr_db, 3),
            "point_noise": round(self.point_noise_fraction, 3),
        }
        if self.speech.transcript:
            metadata["transcript"] = self.speech.transcript
        # An augmented noise is new in every scene, like a synthetic one.
        if isinstance(self.noise, RecordingSegment) and not self.is_noise_augmented:
            metadata["noise_recording"] = self.noise.recording
        if self.interferer:
            source = self.interferer.source
            metadata["interferer"] = get_source_name(source)
            metadata["sir"] = round(self.interferer.sir_db, 3)
            if self.interferer.is_user_audio and isinstance(source, RecordingSegment):
                metadata["interferer_recording"] = source.recording
        return metadata

    def get_sources(self) -> dict[str, list[Signal | str]]:
        """Return the utterance, the noise, and an interferer from the user's audio."""
        sources = {"speech": self.speech, "noise": self.noise}
        if self.interferer and self.interferer.is_user_audio:
            sources["interferer"] = self.interferer.source
        return {
            key: [source if isinstance(source, str) else source.samples]
            for key, source in sources.items()
        }

    def mix_sources(
        self,
        *,
        rirs: Signal,
        reference_rirs: Signal,
        mics: np.ndarray,
        mic_gains: np.ndarray,
        head_size: float,
        rng: np.random.Generator,
        interferer_rirs: Signal | None = None,
        point_noise_rirs: Signal | None = None,
    ) -> Scene:
        """Return the mixture of reverberant speech, noise and interferers, and its reference.

        Args:
            rirs: From the talker to the microphones, shape (channels, samples).
            reference_rirs: Direct paths, shape (`reference_channel_count`, samples).
            mics: Positions in metres, shape (channels, 3), which determine the noise coherence.
            mic_gains: Linear gain of each microphone, float32, shape (channels,).
            head_size: Relative to KEMAR's, or 0 for a free-field array.
            rng: Random number generator for the voice, the noise and the interferer.
            interferer_rirs: Like `rirs`, at any scale. Required if there is an `interferer`.
            point_noise_rirs: The same, required if `point_noise_fraction` is above 0.
        """
        speech_rng, noise_rng, interferer_rng = rng.spawn(3)
        all_rirs = np.vstack([rirs, reference_rirs], dtype=np.float32)
        convolved, utterance = self._convolve_speech(all_rirs, speech_rng)
        speech, reference = convolved[: len(mics)], convolved[len(mics) :]
        length = speech.shape[1]
        speech_rms = _compute_rms(speech[:, utterance])

        noise = self._generate_noise(
            length, utterance, mics, head_size, point_noise_rirs, noise_rng
        )
        mixture = speech + _scale_to_rms(noise, utterance, speech_rms * 10 ** (-self.snr_db / 20))
        if self.interferer:
            assert interferer_rirs is not None
            interference = generate_point_source_noise(
                self.interferer.source, length, interferer_rirs, self.fs, interferer_rng
            )
            interference_rms = speech_rms * 10 ** (-self.interferer.sir_db / 20)
            mixture += _scale_to_rms(interference, utterance, interference_rms)
        mixture *= mic_gains[:, None]

        scale = MIXTURE_PEAK / compute_peak(mixture)
        reference = scale * mic_gains[: len(reference)] * reference.T
        return Scene(
            mixture=(scale * mixture).T,
            reference=reference if self.is_binaural else reference[:, 0],
            fs=self.fs,
            mics=self.nominal_mics,
        )

    def _generate_noise(
        self,
        length: int,
        utterance: slice,
        mics: np.ndarray,
        head_size: float,
        point_noise_rirs: Signal | None,
        rng: np.random.Generator,
    ) -> Signal:
        """Return the sum of diffuse, point-source and sensor noise, shape (channels, length)."""
        noise = rng.standard_normal((len(mics), length), np.float32)
        noise *= 10 ** (SENSOR_NOISE_DB / 20)
        augmentation = DIFFUSE_AUGMENTATION if self.is_noise_augmented else None
        diffuse_noise = generate_diffuse_noise(
            self.noise, length, mics, self.fs, rng, head_size, augmentation
        )
        noise += _scale_to_rms(diffuse_noise, utterance, (1 - self.point_noise_fraction) ** 0.5)
        if self.point_noise_fraction:
            assert point_noise_rirs is not None
            augmentation = POINT_SOURCE_AUGMENTATION if self.is_noise_augmented else None
            point_noise = generate_point_source_noise(
                self.noise, length, point_noise_rirs, self.fs, rng, augmentation
            )
            noise += _scale_to_rms(point_noise, utterance, self.point_noise_fraction**0.5)
        return noise

    def _convolve_speech(self, rirs: Signal, rng: np.random.Generator) -> tuple[Signal, slice]:
        """Return the padded convolutions, (len(rirs), samples), and the utterance's samples."""
        clip = augment_talker(self.speech, rng) if self.is_speech_augmented else self.speech
        dry = resample(clip.samples / compute_peak(clip.samples), clip.fs, self.fs)
        start = round(LEAD_IN_S * self.fs)
        length = start + len(dry) + round(DECAY_S * self.fs)
        fft_size = fft.next_fast_len(len(dry) + rirs.shape[1], real=True)
        spectra = fft.rfft(rirs, fft_size) * fft.rfft(dry, fft_size)
        convolved = np.zeros((len(rirs), length), np.float32)
        convolved[:, start:] = pad_or_truncate(fft.irfft(spectra, fft_size), length - start)
        return convolved, slice(start, start + len(dry))


def sample_seed(rng: np.random.Generator) -> int:
    """Return a value for `MixedSceneSpec.seed`."""
    return int(rng.integers(2**63))


def _scale_to_rms(signals: Signal, interval: slice, rms: float) -> Signal:
    """Scale `signals`, shape (channels, samples), in place, so that `interval` has `rms`."""
    signals *= rms / _compute_rms(signals[:, interval])
    return signals


def _compute_rms(signals: Signal) -> float:
    return float(np.sqrt(np.square(signals).mean()))
