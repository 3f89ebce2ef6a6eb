"""Scenes from measured RIRs, which these tests synthesise."""

import h5py
import numpy as np
import pytest
import soundfile

from optenh import InputError
from optenh.study.config import load_study_config
from tests.support import FS, compute_energy_ratio_db, sample_splits

ARRAY = {"shape": "line", "mics": 2, "spacing": 0.1}


def create_rir(latency_samples, fs=FS):
    """Return a two-channel RIR: the direct sound, and a reflection twice as strong after 20 ms."""
    samples = np.zeros((latency_samples + fs // 4, 2))
    samples[latency_samples] = [0.4, 0.4]
    samples[latency_samples + fs // 50] = [0.8, -0.8]
    return samples


@pytest.fixture
def rir_directory(tmp_path):
    """Two rooms as subdirectories of WAV files, and two as SOFA files."""
    for room, latency_samples, fs in (("hall", 0, FS), ("office", 30_000, 48_000)):
        (tmp_path / room).mkdir()
        soundfile.write(tmp_path / room / "a.WAV", create_rir(latency_samples, fs), fs, "FLOAT")
    for room in ("church", "lab"):
        with h5py.File(tmp_path / f"{room}.sofa", "w") as file:
            file["Data.IR"] = np.stack([create_rir(900).T] * 3)
            file["Data.Delay"] = np.zeros((1, 2))
            file["Data.SamplingRate"] = [FS]
    return tmp_path


def test_splits_share_no_room(rir_directory):
    splits = sample_splits(responses=rir_directory, array=ARRAY)

    tune_rooms = {spec.get_metadata()["room"] for spec in splits.tune}
    test_rooms = {spec.get_metadata()["room"] for spec in splits.test}
    assert len(tune_rooms) == len(test_rooms) == 2
    assert tune_rooms.isdisjoint(test_rooms)


def test_reference_is_direct_sound_without_measurement_latency(rir_directory):
    splits = sample_splits(responses=rir_directory, array=ARRAY, conditions={"snr": 80})

    for spec in splits.tune + splits.test:
        scene = spec.render_audio()
        # The speech starts at 0.5 s. The office's latency would delay it by another 0.625 s.
        assert np.abs(scene.reference[: FS * 3 // 4]).max() > 0.01 * scene.reference.std()
        expected = scene.reference + 2 * np.roll(scene.reference, FS // 50)
        assert compute_energy_ratio_db(scene.mixture[:, 0] - expected, expected) < -30


def test_beamformer_without_array_is_rejected(rir_directory):
    study = {"enhancer": "mvdr", "objective": "stoi", "scenes": {"responses": rir_directory}}

    with pytest.raises(InputError, match=r"scenes.*mvdr.*positions"):
        load_study_config(study)


def test_channel_count_mismatch_is_rejected(rir_directory):
    with pytest.raises(InputError, match=r"2 channels and scenes\.array has 8"):
        sample_splits(responses=rir_directory, array={"mics": 8})


def write_responses(directory, names):
    for name in names:
        (directory / name).parent.mkdir(exist_ok=True)
        soundfile.write(directory / name, create_rir(0), FS, "FLOAT")


def list_labels(specs, key):
    return {spec.get_metadata()[key] for spec in specs}


def test_reverb_names_keep_each_room_in_one_split(tmp_path):
    rooms = ["SimRoom1", "SimRoom2", "SimRoom3"]
    write_responses(
        tmp_path, [f"RIR_{room}_{side}_AnglA.wav" for room in rooms for side in ("near", "far")]
    )

    splits = sample_splits(responses=tmp_path)

    assert sorted([*list_labels(splits.tune, "room"), *list_labels(splits.test, "room")]) == rooms


def test_patterns_label_rooms_and_conditions(tmp_path):
    write_responses(tmp_path, [f"{side}{room}.wav" for room in "12" for side in ("near", "far")])
    responses = {"path": tmp_path, "room": r"(\d)\.wav", "condition": "near|far"}

    splits = sample_splits(responses=responses)

    assert len(list_labels(splits.test, "room")) == 1
    assert list_labels(splits.tune + splits.test, "room") == {"1", "2"}
    for spec in splits.tune + splits.test:
        assert spec.rir.name == f"{spec.condition}{spec.room}.wav"


def test_condition_pattern_must_match_every_file(rir_directory):
    with pytest.raises(InputError, match=r"responses\.condition: 'hall' does not match church"):
        sample_splits(responses={"path": rir_directory, "condition": "hall"})


def test_interferer_comes_from_other_position_of_same_room(tmp_path):
    # The talker's RIR has one polarity in channel 1, and the other position has the opposite one.
    for room in ("hall", "office"):
        (tmp_path / room).mkdir()
        for name, polarity in (("a", 1), ("b", -1)):
            rir = np.pad([[0.5, 0.5 * polarity]], ((0, 99), (0, 0)))
            soundfile.write(tmp_path / room / f"{name}.wav", rir, FS, "FLOAT")
    conditions = {"snr": 80, "interferer": "talker", "sir": 6}

    splits = sample_splits(responses=tmp_path, array=ARRAY, conditions=conditions)

    for spec in splits.test[:2]:
        assert {spec.rir.name, spec.interferer_rir.name} == {f"{spec.room}/{n}.wav" for n in "ab"}
        scene = spec.render_audio()
        polarity = np.sign(spec.rir.samples[1, 0])
        speech = scene.mixture @ [0.5, 0.5 * polarity]
        interference = scene.mixture @ [0.5, -0.5 * polarity]
        utterance = slice(FS // 2, -FS // 5)
        assert compute_energy_ratio_db(speech - scene.reference, scene.reference) < -60
        sir_db = compute_energy_ratio_db(speech[utterance], interference[utterance])
        assert sir_db == pytest.approx(6, abs=0.1)


def test_interferer_in_room_with_one_position_is_rejected(tmp_path):
    write_responses(tmp_path, ["hall/a.wav", "office/a.wav"])

    with pytest.raises(InputError, match="one measured position"):
        sample_splits(responses=tmp_path, conditions={"interferer": "talker", "sir": 0})


def write_sofa_rooms(directory, azimuths_deg):
    for room in ("hall", "office"):
        with h5py.File(directory / f"{room}.sofa", "w") as file:
            file["Data.IR"] = np.stack([create_rir(0).T] * len(azimuths_deg))
            file["Data.SamplingRate"] = [FS]
            file["SourcePosition"] = [[azimuth_deg, 0, 2] for azimuth_deg in azimuths_deg]
            file["SourcePosition"].attrs["Type"] = "spherical"


def test_ears_take_talker_only_within_look_direction(tmp_path):
    write_sofa_rooms(tmp_path, [180, 330, 90, 10, 45])

    splits = sample_splits(responses=tmp_path, array="ears")

    assert {spec.rir.name.partition(".sofa")[2] for spec in splits.test} == {"[1, 0]", "[3, 0]"}


def test_ears_without_frontal_source_are_rejected(tmp_path):
    write_sofa_rooms(tmp_path, [180, 90])

    with pytest.raises(InputError, match="within 30 degrees"):
        sample_splits(responses=tmp_path, array="ears")


def test_single_room_is_rejected(rir_directory):
    with pytest.raises(InputError, match="two or more"):
        sample_splits(responses=rir_directory / "hall")
