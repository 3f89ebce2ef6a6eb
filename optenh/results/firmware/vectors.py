"""Test vectors: simulated captures of a preset's array, and the preset's output for them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from optenh.audio import Signal
from optenh.audio.io import read_audio, write_audio_blocks
from optenh.audio.signals import PCM16_FULL_SCALE, compute_peak
from optenh.results.enhance_files import Recording, check_recording, enhance_blocks
from optenh.scenes.config import SceneConfig
from optenh.scenes.dataset import sample_scene_splits
from optenh.study.preset import Preset

SEED = 0
# Of the expected output's RMS. Rounding in float32 can flip a threshold decision of an estimator,
# which changes a few frames by over 1 % of the peak, but the RMS error stays near -50 dB or below.
RELATIVE_TOLERANCE = 0.01
DEFAULT_ARRAY = {"mics": 4, "diameter": 0.1}  # For a beamformer that has no positions.


@dataclass(frozen=True, kw_only=True)
class VectorSpec:
    """The scene of one test vector.

    Attributes:
        name: Starts the names of its files.
        t60_s: Reverberation time.
        snr_db: Ratio of speech to noise.
        peak: Of the input, relative to full scale.
        mute_s: Duration of the digital silence in the middle.
    """

    name: str
    t60_s: float
    snr_db: float
    peak: float
    mute_s: float = 0

    def get_paths(self, directory: Path) -> tuple[Path, Path]:
        """Return the paths of the input and of the expected output."""
        return directory / f"{self.name}_input.wav", directory / f"{self.name}_expected.wav"


VECTOR_SPECS = (
    VectorSpec(name="noisy", t60_s=0.3, snr_db=5, peak=0.9),
    VectorSpec(name="quiet", t60_s=0.7, snr_db=20, peak=0.03),
    VectorSpec(name="muted", t60_s=0.4, snr_db=10, peak=0.3, mute_s=0.25),
)


def write_vectors(preset: Preset, fs: int, directory: Path) -> dict[VectorSpec, float]:
    """Write the input (16-bit) and the expected output (float) of each of `VECTOR_SPECS`.

    The output is computed from the written input, as `optenh enhance` would.

    Returns:
        For each vector, the largest RMS error that a port's output may have.
    """
    tolerances = {}
    scene_specs = sample_scene_splits(_create_scene_config(preset, fs), SEED).tune
    for spec in VECTOR_SPECS:
        scene = next(scene for scene in scene_specs if scene.condition == spec.name).render_audio()
        input_path, expected_path = spec.get_paths(directory)
        soundfile.write(input_path, _create_capture(scene.mixture, spec, preset, fs), fs, "PCM_16")
        recording, _ = check_recording(preset, Recording([input_path]))
        with recording.open_reader() as reader:
            blocks = enhance_blocks(preset.without_channel_map(), reader)
            write_audio_blocks(expected_path, blocks, fs)
        expected, _ = read_audio(expected_path)
        tolerances[spec] = float(f"{RELATIVE_TOLERANCE * np.sqrt(np.mean(expected**2)):.2g}")
    return tolerances


def _create_scene_config(preset: Preset, fs: int) -> SceneConfig:
    array: object = {"mics": len(preset.channels) or 1}
    if preset.binaural:
        array = "ears"
    elif preset.mics:
        array = {"positions": preset.mics}
    elif preset.pipeline.needs_array and not preset.channels:
        array = DEFAULT_ARRAY
    conditions = [
        {
            "name": spec.name,
            "t60": spec.t60_s,
            "snr": spec.snr_db,
            "distance": 1.5,
            "azimuth": preset.look and preset.look.azimuth,
        }
        for spec in VECTOR_SPECS
    ]
    scene_count = len(conditions)
    return SceneConfig.model_validate(
        {
            "sample_rate": fs,
            "array": array,
            "conditions": conditions,
            "tune": scene_count,
            "test": scene_count,
        }
    )


def _create_capture(mixture: Signal, spec: VectorSpec, preset: Preset, fs: int) -> np.ndarray:
    """Return int16 samples with the device's channels, shape (samples, channels).

    Channels that are not microphones have noise, so that a port with a wrong map fails.
    """
    capture = preset.channel_map.arrange_as_capture(mixture * (spec.peak / compute_peak(mixture)))
    is_unused = ~capture.any(axis=0)
    noise_shape = (len(capture), is_unused.sum())
    capture[:, is_unused] = np.random.default_rng(SEED).uniform(-spec.peak, spec.peak, noise_shape)
    capture[len(capture) // 2 :][: round(spec.mute_s * fs)] = 0
    return np.round(capture * PCM16_FULL_SCALE).astype(np.int16)
