import numpy as np
import pytest
import soundfile

from tests.support import FS, load_speech

NAMES = [f"talker-{talker}/{talker}{take}.wav" for talker in "abcd" for take in (1, 2)]


def write_signal(path, signal, fs=FS):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, signal, fs, subtype="FLOAT" if path.suffix.lower() == ".wav" else None)


def get_reference(index):
    start = FS // 2 + 1000 * index
    return load_speech()[start : start + FS] / 4


def create_output(index, si_sdr_db):
    """Return the reference plus orthogonal noise, so that its SI-SDR is exactly `si_sdr_db`."""
    reference = get_reference(index)
    noise = np.random.default_rng(index).standard_normal(len(reference))
    noise -= reference * (noise @ reference) / (reference @ reference)
    gain = np.linalg.norm(reference) / np.linalg.norm(noise) * 10 ** (-si_sdr_db / 20)
    return reference + gain * noise


def write_system(directory, si_sdrs_db, names=NAMES):
    for index, si_sdr_db in enumerate(np.broadcast_to(si_sdrs_db, len(names))):
        write_signal(directory / names[index], create_output(index, si_sdr_db))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory, with references in `clean` and SI-SDRs of 0 to 7 dB in `old`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "none")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for index, name in enumerate(NAMES):
        write_signal(tmp_path / "clean" / name, get_reference(index))
    write_system(tmp_path / "old", np.arange(8))
    return tmp_path
