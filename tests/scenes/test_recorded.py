"""Scenes from the user's recordings, which these tests synthesise."""

import numpy as np
import pytest
import soundfile
import soxr

import optenh
from optenh.scenes.export import write_scenes
from optenh.scenes.recording_table import read_recording_table
from tests.support import FS, add_white_noise, compute_energy_ratio_db, load_speech, sample_splits

# Each label is a talker and a room.
CROSSED_LABELS = [talker + room for talker in "abcd" for room in "wxyz"]
NESTED_LABELS = ["aw", "Aw", "bw", "bx", "cy", "dy", "dz", "ez"]
ARRAY = {"positions": [[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0], [0, 0, 0.1]]}


def write_recordings(directory, labels, separator=","):
    """Write a delayed recording at 20 dB SNR and its reference for each label, and their table."""
    lines = [separator.join(["File", "Reference", "Speaker", "Room"])]
    reference = load_speech()[: 2 * FS] / 2
    recording = add_white_noise(np.pad(reference, (800, 99)), 20)
    for index, label in enumerate(labels):
        soundfile.write(directory / f"r{index}.wav", reference, FS)
        soundfile.write(directory / f"{index}.flac", recording, FS)
        lines.append(separator.join([f"{index}.flac", f"r{index}.wav", *label]))
    table_path = directory / "list.csv"
    table_path.write_text("My recordings\n\n" + "\n".join(lines))
    return table_path


@pytest.fixture
def scenes_without_references(tmp_path):
    """A `scenes` section with 4 tuning and 6 test recordings at 8 kHz."""
    splits = sample_splits(array=ARRAY, sample_rate=8000, test=6)
    table_path = write_scenes(splits.tune + splits.test, tmp_path / "audio")
    table_path.write_text(table_path.read_text().replace("reference,", "unused,", 1))
    return {"recordings": table_path, "array": ARRAY, "tune": 6, "test": 6}


@pytest.mark.parametrize("labels", [CROSSED_LABELS, NESTED_LABELS], ids=["crossed", "nested"])
def test_splits_share_no_talker_or_room(tmp_path, labels):
    splits = sample_splits(recordings=write_recordings(tmp_path, labels, ";"), tune=32, test=48)

    assert len(splits.tune) == len(splits.test) == 4
    for key in ("talker", "room"):
        tune_values = {spec.get_metadata()[key] for spec in splits.tune}
        assert tune_values.isdisjoint(spec.get_metadata()[key] for spec in splits.test)


def test_reference_is_aligned_with_recording(tmp_path):
    scene = (
        sample_splits(recordings=write_recordings(tmp_path, NESTED_LABELS)).test[0].render_audio()
    )

    noise = scene.mixture[:, 0] - scene.reference

    assert compute_energy_ratio_db(noise, scene.reference) == pytest.approx(-20, abs=0.5)


@pytest.mark.parametrize("delay_s", [5, -1, -5])
def test_long_recording_is_aligned_over_all_of_its_first_20_s(tmp_path, delay_s):
    table_path = write_recordings(tmp_path, NESTED_LABELS)
    talkers = ["nsh", "june", "carlo", "allison", "ivrvoice"]
    speech = np.concatenate([load_speech(talker, index) for talker in talkers for index in (0, 1)])
    reference = speech[: 30 * FS] / 2
    recording = np.pad(reference, (max(delay_s, 0) * FS, 0))[max(-delay_s, 0) * FS :]
    soundfile.write(tmp_path / "r0.wav", reference, FS, "FLOAT")
    soundfile.write(tmp_path / "0.flac", add_white_noise(recording, 20), FS)

    splits = sample_splits(recordings=table_path)

    spec = next(spec for spec in splits.tune + splits.test if spec.name == "0.flac")
    np.testing.assert_allclose(spec.render_audio().reference, recording[: 20 * FS], atol=1e-6)
    assert any("Only the first 20 s" in warning for warning in splits.warnings)


def test_clock_drift_of_reference_is_removed(tmp_path):
    table_path = write_recordings(tmp_path, NESTED_LABELS)
    talkers = ["nsh", "june", "carlo", "allison", "ivrvoice"]
    speech = np.concatenate([load_speech(talker, index) for talker in talkers for index in (0, 1)])
    reference = speech[: 20 * FS] / 2
    recording = add_white_noise(soxr.resample(reference, FS, FS * (1 + 100e-6)), 20)
    soundfile.write(tmp_path / "r0.wav", reference, FS)
    soundfile.write(tmp_path / "0.flac", recording, FS)

    splits = sample_splits(recordings=table_path)

    scene = next(spec for spec in splits.tune + splits.test if spec.name == "0.flac").render_audio()
    noise = scene.mixture[:, 0] - scene.reference
    assert compute_energy_ratio_db(noise, scene.reference) == pytest.approx(-20, abs=1)


@pytest.mark.parametrize(
    "header",
    [
        "file,clean_file,speaker_id,room_id,set,Comment",
        "Noisy Path,TARGET,Spk-ID,Room name,Partition,Comment",
    ],
)
def test_column_aliases_are_recognised_and_ignored_columns_named(tmp_path, header):
    table_path = write_recordings(tmp_path, NESTED_LABELS)
    lines = [
        f"{index}.flac,r{index}.wav,t{index},q{index},{'Train' if index < 2 else 'eval'},ok"
        for index in range(6)
    ]
    table_path.write_text("\n".join([header, *lines]))

    splits = sample_splits(recordings=table_path)

    assert sorted((spec.talker, spec.room) for spec in splits.tune) == [("t0", "q0"), ("t1", "q1")]
    assert all(spec.has_reference for spec in splits.test)
    assert any("columns of list.csv: Comment." in warning for warning in splits.warnings)


def test_talkers_are_taken_from_conventional_file_names(tmp_path):
    table_path = write_recordings(tmp_path, NESTED_LABELS)
    names = [f"p{226 + index // 4}_00{index}.flac" for index in range(8)]
    for index, name in enumerate(names):
        (tmp_path / f"{index}.flac").rename(tmp_path / name)
    table_path.write_text("\n".join(["file", *names]))

    splits = sample_splits(recordings=table_path)

    assert {spec.talker for spec in splits.tune + splits.test} == {"p226", "p227"}
    assert len({spec.talker for spec in splits.test}) == 1


def test_references_crossed_with_rooms_stay_in_one_split(tmp_path):
    table_path = write_recordings(tmp_path, CROSSED_LABELS)
    lines = [f"{index}.flac,r{index % 4}.wav,{index // 4}" for index in range(16)]
    table_path.write_text("\n".join(["file,reference,room", *lines]))

    splits = sample_splits(recordings=table_path)

    tune_references = {int(spec.name.removesuffix(".flac")) % 4 for spec in splits.tune}
    test_references = {int(spec.name.removesuffix(".flac")) % 4 for spec in splits.test}
    assert tune_references.isdisjoint(test_references)


def test_too_few_recordings_are_rejected_before_output_is_written(tmp_path):
    table_path = write_recordings(tmp_path, ["aw", "bx", "cy"])
    study = {"enhancer": "se", "objective": "stoi", "scenes": {"recordings": table_path}}

    with pytest.raises(optenh.InputError, match="the tune split has 1 of 3 recordings"):
        optenh.run(study, tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


def test_intrusive_measures_use_simulated_fallback_without_references(scenes_without_references):
    splits = sample_splits(**scenes_without_references)

    fallback = splits.get_splits_for_measure(needs_reference=True)

    assert fallback.is_simulated_fallback
    assert all(spec.has_reference for spec in fallback.tune + fallback.test)
    assert {spec.key for spec in fallback.tune}.isdisjoint(spec.key for spec in splits.tune)
    assert not splits.get_splits_for_measure(needs_reference=False).is_simulated_fallback


@pytest.mark.slow
def test_study_without_references_scores_guards_on_simulated_scenes(
    scenes_without_references, tmp_path
):
    study = {
        "enhancer": "mvdr+se",
        "objective": "srmr_norm",
        "start_from": "former-defaults",  # So few trials seldom beat the fitted defaults.
        "trials": 40,
        "tracking": "none",
        "scenes": scenes_without_references,
    }

    result = optenh.run(study, tmp_path, debug=True)

    assert result.summary["simulated_for"] == ["pesq_nb", "stoi"]
    assert [len(scores) for scores in result.get_trial_records()[0].scores.values()] == [4, 6, 6]
    assert result.held_out.gain["srmr_norm"] > 0
    assert result.held_out.gain["pesq_nb"] > -0.1
    assert "simulated scenes" in (result.folder / "report.html").read_text()


def test_intrusive_objective_without_references_is_rejected(scenes_without_references, tmp_path):
    study = {"enhancer": "mvdr+se", "objective": "stoi", "scenes": scenes_without_references}

    with pytest.raises(optenh.InputError, match=r"stoi .*reference"):
        optenh.run(study, tmp_path)


@pytest.mark.parametrize("hiss_rms", [0, 1e-4])
def test_first_working_microphone_replaces_a_dead_first_one(tmp_path, hiss_rms):
    table_path = write_recordings(tmp_path, NESTED_LABELS)
    recording, _ = soundfile.read(tmp_path / "0.flac")
    hiss = hiss_rms * np.random.default_rng(1).standard_normal(len(recording))
    for path in tmp_path.glob("*.flac"):
        soundfile.write(path, np.column_stack([hiss, recording, recording / 2, recording / 4]), FS)

    splits = sample_splits(recordings=table_path, array=ARRAY)

    scene = splits.tune[0].render_audio()
    # The reference is aligned only if its difference from the recording is the noise, at -20 dB.
    noise = scene.mixture[:, 0] - scene.reference
    assert compute_energy_ratio_db(noise, scene.reference) == pytest.approx(-20, abs=0.5)
    assert scene.mics.tolist() == [*ARRAY["positions"][1:], ARRAY["positions"][0]]
    assert any("first microphone is dead" in warning for warning in splits.warnings)


def test_binaural_recording_with_a_silent_ear_is_rejected(tmp_path):
    table_path = write_recordings(tmp_path, NESTED_LABELS)
    recording, _ = soundfile.read(tmp_path / "0.flac")
    for path in tmp_path.glob("*.flac"):
        soundfile.write(path, np.column_stack([0 * recording, recording]), FS)

    with pytest.raises(optenh.InputError, match="has a silent ear"):
        sample_splits(recordings=table_path, array="ears")


def test_table_with_some_references_is_rejected_with_a_remedy(tmp_path):
    table_path = write_recordings(tmp_path, NESTED_LABELS)
    table_path.write_text(table_path.read_text().replace("r2.wav", "").replace("r5.wav", ""))

    with pytest.raises(optenh.InputError, match=r"line 6: .*2 of 8 rows have none: move those"):
        read_recording_table(table_path)
