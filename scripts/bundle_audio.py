"""Rebuild optenh/scenes/data from its sources, which CREDITS.md in that directory lists.

Unpack the Debian packages (`dpkg-deb -x`) and the two sdists into one directory, install the
`G722` package, and run `python scripts/bundle_audio.py SOURCE_DIRECTORY`.
"""

import sys
from pathlib import Path

import G722
import numpy as np
import soundfile
from scipy import signal

FS = 16_000
DATA_DIRECTORY = Path(__file__).parent.parent / "optenh" / "scenes" / "data"
# Relative to the source directory.
STUDIO_TALKER_DIRECTORIES = {
    "allison": "usr/share/asterisk/sounds/en_US_f_Allison",
    "june": "usr/share/asterisk/sounds/fr_CA_f_June",
    "ivrvoice": "usr/share/asterisk/sounds/ru_RU_f_IvrvoiceRU",
    "carlo": "usr/share/asterisk/sounds/it_IT_m_Carlo",
    "nsh": "usr/share/festival/voices/russian/msu_ru_nsh_clunits/wav",
}
SPHINX_DIRECTORY = "usr/share/pocketsphinx/test/data"
UTTERANCES_PER_STUDIO_TALKER = 5
# Each half of the babble contains the talkers of one split, so that no talker is in both splits.
BABBLE_TALKERS = [("allison", "ivrvoice", "nsh"), ("june", "carlo")]
BABBLE_VOICE_COUNT = 12
BABBLE_CLIPS_PER_VOICE = 12
BABBLE_HALF_DURATION_S = 15


def read_clip(path: Path) -> np.ndarray:
    """Return a mono file at `FS`, high-pass filtered at 60 Hz."""
    if path.suffix == ".g722":
        samples = np.asarray(G722.G722(FS, 64_000).decode(path.read_bytes()), np.int16) / 32768
    else:
        samples, _ = soundfile.read(path)
    return signal.sosfilt(signal.butter(4, 60, "highpass", fs=FS, output="sos"), samples)


def trim_silence(samples: np.ndarray) -> np.ndarray:
    """Keep from 50 ms before the first to 100 ms after the last active 10 ms window.

    A window is active if its energy is within 35 dB of the maximum.
    """
    energy = np.convolve(samples**2, np.ones(160), "same")
    active_indices = np.flatnonzero(energy > energy.max() * 10**-3.5)
    return samples[max(active_indices[0] - 800, 0) : active_indices[-1] + 1600]


def write_clip(name: str, samples: np.ndarray) -> None:
    """Write `name`.flac below `DATA_DIRECTORY`, with a peak of 0.5."""
    path = DATA_DIRECTORY / f"{name}.flac"
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.5 * samples / np.abs(samples).max(), FS, "PCM_16")


def write_studio_talker(talker: str, directory: Path) -> list[np.ndarray]:
    """Write some of a talker's utterances, and return the unused ones for the babble."""
    paths = [path for path in sorted(directory.glob("*.*")) if path.stat().st_size]
    clips = {path.stem: trim_silence(read_clip(path)) for path in paths}
    # Conference prompts share many words, and some prompts contain tones.
    names = [name for name in clips if not name.startswith(("conf", "tt-"))]
    candidates = [name for name in names if 2.8 < len(clips[name]) / FS < 4.0]
    indices = np.linspace(0, len(candidates) - 1, UTTERANCES_PER_STUDIO_TALKER).astype(int)
    selected = [candidates[index] for index in indices]
    for name in selected:
        write_clip(f"speech/{talker}/{name}", clips[name])
    return [clips[name] for name in names if name not in selected and len(clips[name]) > 2 * FS]


def write_test_corpus_talkers(source_directory: Path) -> None:
    """Write the utterances from PocketSphinx's test data and from CMU ARCTIC."""
    sphinx_directory = source_directory / SPHINX_DIRECTORY
    for clip_id in ("0880", "0890", "0930"):
        path = sphinx_directory / f"librivox/sense_and_sensibility_01_austen_64kb-{clip_id}.wav"
        write_clip(f"speech/librivox/{clip_id}", trim_silence(read_clip(path)))
    cards = [read_clip(sphinx_directory / f"cards/00{clip_id}.wav") for clip_id in (1, 2, 3, 5)]
    write_clip("speech/cards/001-003", trim_silence(np.concatenate(cards[:3])))
    write_clip("speech/cards/005", trim_silence(cards[3]))
    for talker, name in (("arctic-awb", "arctic_a0007"), ("arctic-female", "arctic_a0009")):
        path = next(source_directory.rglob(f"{name}.wav"))
        write_clip(f"speech/{talker}/{name}", trim_silence(read_clip(path)))


def mix_babble(clips_by_talker: list[list[np.ndarray]], rng: np.random.Generator) -> np.ndarray:
    """Return the sum of equally loud voices, assigned to the talkers in round-robin order."""
    voices = []
    for voice_index in range(BABBLE_VOICE_COUNT):
        clips = clips_by_talker[voice_index % len(clips_by_talker)]
        indices = rng.choice(len(clips), BABBLE_CLIPS_PER_VOICE, replace=False)
        voice = np.concatenate([clips[index] for index in indices])
        start = rng.integers(FS, 3 * FS)
        voices.append(voice[start : start + BABBLE_HALF_DURATION_S * FS] / voice.std())
    return np.sum(voices, axis=0)


def main() -> None:
    """Write all bundled audio from the source directory that the command line names."""
    source_directory = Path(sys.argv[1])
    unused_clips = {
        talker: write_studio_talker(talker, source_directory / directory)
        for talker, directory in STUDIO_TALKER_DIRECTORIES.items()
    }
    write_test_corpus_talkers(source_directory)
    rng = np.random.default_rng(0)
    halves = [
        mix_babble([unused_clips[talker] for talker in talkers], rng) for talkers in BABBLE_TALKERS
    ]
    write_clip("babble", np.concatenate(halves))


if __name__ == "__main__":
    main()
