"""Octave-band T60 and direct-to-reverberant ratio (DRR) of measured and of simulated rooms.

    room_statistics.py

Each measured room in the reference corpus is printed beside simulated rooms with its array and
its mid-band T60. The corpus has no source distances, so the DRR is relative to its mid-band value.
"""

from common import FS

# isort: split
from collections.abc import Sequence

import numpy as np
import soundfile
from measured_scenes import load_surrey_rirs
from mixing import ONSET_THRESHOLD, get_corpus_directory
from scipy import ndimage, signal

from optenh.scenes.config import SceneConfig
from optenh.scenes.dataset import sample_scene_splits

BANDS_HZ = (125, 250, 500, 1000, 2000, 4000, 6300)  # The last is a third of an octave.
MID_BANDS = slice(2, 4)
DIRECT_SOUND_S = 0.0025
SMOOTHING_S = 0.03
NOISE_FLOOR_MARGIN_DB = 5
SIMULATED_ROOM_COUNT = 16
AIR_ARRAY = {"shape": "line", "mics": 2, "spacing": 0.17}
POLIMI_ARRAY = {"shape": "line", "mics": 8, "spacing": 0.03}
MAX_AZIMUTH_DEG = 30  # As for the talkers of simulated scenes with two ears.


def filter_band(rir: np.ndarray, center_hz: float) -> np.ndarray:
    """Return the power of one band of `rir`, shape (samples,), averaged over the channels."""
    half_width = 2 ** (1 / 2 if center_hz < BANDS_HZ[-1] else 1 / 6)
    edges_hz = [center_hz / half_width, center_hz * half_width]
    sos = signal.butter(3, edges_hz, "bandpass", fs=FS, output="sos")
    return np.mean(signal.sosfilt(sos, np.pad(rir, [(0, 0), (0, FS // 20)])) ** 2, axis=0)


def truncate_at_noise_floor(power: np.ndarray, rir_length: int) -> np.ndarray:
    """Cut `power` where it approaches its mean over the last tenth of the RIR."""
    smoothed = ndimage.uniform_filter1d(power, round(SMOOTHING_S * FS))
    noise_floor = power[rir_length * 9 // 10 : rir_length].mean()
    peak_index = smoothed.argmax()
    is_at_floor = smoothed[peak_index:] < noise_floor * 10 ** (NOISE_FLOOR_MARGIN_DB / 10)
    return power[: peak_index + is_at_floor.argmax()]


def estimate_t60(power: np.ndarray) -> float:
    """Fit a line to the Schroeder curve from -5 to -25 dB."""
    remaining_energy = np.cumsum(power[::-1])[::-1]
    decay_db = 10 * np.log10(remaining_energy / remaining_energy[0])
    indices = np.flatnonzero((decay_db < -5) & (decay_db > -25))
    return -60 / np.polyfit(indices / FS, decay_db[indices], 1)[0]


def compute_band_statistics(rir: np.ndarray) -> np.ndarray:
    """Return the T60 in seconds and the DRR in dB, shape (2, bands), of (channels, samples)."""
    magnitudes = np.abs(rir)
    onsets = np.argmax(magnitudes >= ONSET_THRESHOLD * magnitudes.max(axis=1)[:, None], axis=1)
    relative_time = (np.arange(rir.shape[1]) - onsets[:, None]) / (DIRECT_SOUND_S * FS)
    direct = rir * np.clip(3 * (1 - relative_time), 0, 1)
    t60s, drrs_db = [], []
    for center_hz in BANDS_HZ:
        reverberation = truncate_at_noise_floor(filter_band(rir - direct, center_hz), rir.shape[1])
        t60s.append(estimate_t60(reverberation))
        drrs_db.append(10 * np.log10(filter_band(direct, center_hz).sum() / reverberation.sum()))
    return np.array([t60s, drrs_db])


def summarize_rirs(rirs: Sequence[np.ndarray]) -> np.ndarray:
    """Return the median T60 and the mean DRR relative to the mid bands, shape (2, bands)."""
    t60s, drrs_db = np.stack([compute_band_statistics(rir) for rir in rirs], axis=1)
    mean_drr_db = drrs_db.mean(axis=0)
    return np.array([np.median(t60s, axis=0), mean_drr_db - mean_drr_db[MID_BANDS].mean()])


def load_measured_rooms() -> dict[str, tuple[object, list[np.ndarray]]]:
    """Return each room's array configuration and RIRs."""
    root = get_corpus_directory() / "rirs"
    arrays = dict.fromkeys(sorted((root / "air").iterdir()), AIR_ARRAY)
    arrays[root / "polimi"] = POLIMI_ARRAY
    rooms: dict[str, tuple[object, list[np.ndarray]]] = {
        directory.name: (array, [soundfile.read(path)[0].T for path in directory.glob("*.flac")])
        for directory, array in arrays.items()
    }
    rirs, azimuths_deg = load_surrey_rirs()
    frontal_rirs = rirs[azimuths_deg <= MAX_AZIMUTH_DEG].swapaxes(1, 2)
    return rooms | {"surrey": ("ears", list(frontal_rirs))}


def simulate_rirs(array: object, t60: float, seed: int) -> list[np.ndarray]:
    condition = {"t60": t60, "distance": [1, 2.5]}
    config = SceneConfig.model_validate(
        {"array": array, "conditions": condition, "tune": SIMULATED_ROOM_COUNT, "test": 2}
    )
    rng = np.random.default_rng(seed)
    return [spec.simulate_talker_rirs(rng)[0] for spec in sample_scene_splits(config, seed).tune]


def print_row(label: str, statistics: np.ndarray) -> None:
    t60s, drrs_db = statistics
    t60_columns = "".join(f"{t60:6.2f}" for t60 in t60s)
    print(f"{label:20}{t60_columns}   " + "".join(f"{drr_db:+6.1f}" for drr_db in drrs_db))


def main() -> None:
    bands = "".join(f"{center_hz:6}" for center_hz in BANDS_HZ)
    print(f"{'':22}{'T60 (s)':45}DRR (dB)\n{'band (Hz)':20}{bands}   {bands}")
    normalized: dict[str, list[np.ndarray]] = {"measured": [], "simulated": []}
    for seed, (name, (array, rirs)) in enumerate(load_measured_rooms().items()):
        measured = summarize_rirs(rirs)
        simulated = summarize_rirs(simulate_rirs(array, measured[0, MID_BANDS].mean(), seed))
        for kind, statistics in (("measured", measured), ("simulated", simulated)):
            print_row(f"{name}, {kind}", statistics)
            t60s, drrs_db = statistics
            normalized[kind].append(np.array([t60s / t60s[MID_BANDS].mean(), drrs_db]))
    print("Mean of the rooms, with the T60 relative to the mid bands:")
    for kind, room_statistics in normalized.items():
        print_row(kind, np.mean(room_statistics, axis=0))


if __name__ == "__main__":
    main()
