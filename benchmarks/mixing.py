"""Mixing of the reference data's speech, noise and room impulse responses (RIRs), in plain numpy.

It shares no code or model with optenh's scenes, so a gain on these mixtures is independent of them.
Signals and RIRs have the shape (samples, channels), unless a docstring gives another.
"""

from common import FS, get_reference_data_directory

# isort: split
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import fftconvolve, istft, stft

MAX_UTTERANCE_S = 5.5
LEAD_IN_SAMPLES = FS // 2
LEAD_OUT_SAMPLES = FS // 5
DIRECT_SOUND_SAMPLES = 40  # 2.5 ms after the first arrival.
ONSET_THRESHOLD = 0.15  # Relative to the peak of an RIR.
POLIMI_RIR_SAMPLES = 3200  # After 0.2 s these RIRs contain only measurement noise.
SPEED_OF_SOUND_M_PER_S = 343.0
PEAK_AMPLITUDE = 0.5


def get_corpus_directory() -> Path:
    return get_reference_data_directory() / "corpus"


def list_talker_directories(corpus_name: str) -> list[Path]:
    """Return the directory of each talker in `speech` or `speech72`."""
    return sorted(
        path for path in (get_corpus_directory() / corpus_name).iterdir() if path.is_dir()
    )


def list_noise_paths() -> list[Path]:
    return sorted(get_corpus_directory().glob("noise/*.flac"))


def load_random_utterance(talker_directory: Path, rng: np.random.Generator) -> np.ndarray:
    """Return one of a talker's utterances, shape (samples,)."""
    paths = sorted(talker_directory.glob("*.flac"))
    return soundfile.read(paths[rng.integers(len(paths))])[0]


def pad_utterance(utterance: np.ndarray) -> np.ndarray:
    """Return up to `MAX_UTTERANCE_S` of `utterance`, shape (samples,), between two silences."""
    return np.pad(utterance[: int(MAX_UTTERANCE_S * FS)], (LEAD_IN_SAMPLES, LEAD_OUT_SAMPLES))


def load_rirs_by_room(data_set: str) -> dict[str, list[np.ndarray]]:
    """Return the RIR of each source position in the rooms of `air` or `polimi`."""
    root = get_corpus_directory() / "rirs" / data_set
    rirs_by_room = {}
    for room_directory in sorted({path.parent for path in root.rglob("*.flac")}):
        rirs = [soundfile.read(path)[0] for path in sorted(room_directory.glob("*.flac"))]
        if data_set == "polimi":
            rirs = [rir[: find_onset(rir) + POLIMI_RIR_SAMPLES] for rir in rirs]
        rirs_by_room[room_directory.name] = rirs
    return rirs_by_room


def create_circle(mic_count: int, diameter_m: float) -> np.ndarray:
    """Return the positions of a circular array in metres, shape (channels, 3)."""
    angles = 2 * np.pi * np.arange(mic_count) / mic_count
    return diameter_m / 2 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def create_line(mic_count: int, spacing_m: float) -> np.ndarray:
    """Return the positions of a line array in metres, shape (channels, 3)."""
    return np.outer(np.arange(mic_count) - (mic_count - 1) / 2, [spacing_m, 0, 0])


def find_onset(rir: np.ndarray) -> int:
    """Return the sample index of the first arrival in any channel."""
    magnitude = np.abs(rir).max(axis=1)
    return int(np.argmax(magnitude >= ONSET_THRESHOLD * magnitude.max()))


def apply_rir(signal: np.ndarray, rir: np.ndarray) -> np.ndarray:
    """Convolve `signal`, shape (samples,), with each channel of `rir`, and keep its length."""
    return fftconvolve(signal[:, None], rir, axes=0)[: len(signal)]


def apply_direct_path(signal: np.ndarray, rir: np.ndarray) -> np.ndarray:
    """Convolve `signal`, shape (samples,), with the direct sound of `rir`."""
    return apply_rir(signal, rir[: find_onset(rir) + DIRECT_SOUND_SAMPLES])


def generate_noise(
    path: Path,
    sample_count: int,
    *,
    mics: np.ndarray,
    rir: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a random part of a noise recording at the microphones.

    Args:
        path: A mono recording.
        sample_count: The length of the result.
        mics: Positions in metres, shape (channels, 3).
        rir: The RIR of a point source, or None for a diffuse field.
        rng: Selects the part.
    """
    recording = soundfile.read(path)[0]
    starts = rng.integers(len(recording)) + np.arange(len(mics)) * (len(recording) // len(mics))
    # The additional second lets a point source's reverberation build up.
    segments = recording.take(starts[:, None] + np.arange(sample_count + FS), mode="wrap")
    noise = mix_diffuse_field(segments, mics) if rir is None else apply_rir(segments[0], rir)
    return noise[FS:]


def mix_diffuse_field(segments: np.ndarray, mics: np.ndarray) -> np.ndarray:
    """Mix independent `segments`, shape (channels, samples), to a diffuse field's coherence.

    The method is that of Habets, Cohen and Gannot, JASA 124(5), 2008.
    """
    frequencies_hz, _, spectra = stft(segments, FS, nperseg=512)
    distances_m = np.linalg.norm(mics[:, None] - mics, axis=2)
    coherence = np.sinc(2 * frequencies_hz[:, None, None] * distances_m / SPEED_OF_SOUND_M_PER_S)
    mixing_matrices = np.linalg.cholesky(coherence + 1e-6 * np.eye(len(segments)))
    _, noise = istft(np.einsum("fij,jft->ift", mixing_matrices, spectra), FS, nperseg=512)
    return noise[:, : segments.shape[1]].T


def scale_to_snr(noise: np.ndarray, speech: np.ndarray, snr_db: float) -> np.ndarray:
    """Return `noise` at `snr_db` below `speech`, whose lead-in is not counted."""
    return noise * speech[LEAD_IN_SAMPLES:].std() / noise.std() * 10 ** (-snr_db / 20)
