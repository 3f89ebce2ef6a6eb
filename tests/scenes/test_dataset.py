"""Sampling of the tuning and test scenes."""

from collections import Counter

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from optenh import InputError
from optenh.audio.coherence import compute_mic_distances
from optenh.scenes import noise
from tests.support import FS, load_speech, sample_splits


@pytest.fixture
def corpus(tmp_path):
    """A speech directory with the talkers a, b, c and d."""
    for name, talker in zip("abcd", ["nsh", "june", "carlo", "allison"], strict=True):
        (tmp_path / name / "chapter").mkdir(parents=True)
        soundfile.write(tmp_path / name / "chapter" / "one.flac", load_speech(talker), FS)
    return tmp_path


def write_noise(path, duration_s=3):
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(str(path).encode()))
    soundfile.write(path, rng.uniform(-0.5, 0.5, round(duration_s * FS)), FS)


def get_labels(specs, key):
    return {spec.get_metadata().get(key) for spec in specs}


def test_splits_share_no_talker_or_room():
    splits = sample_splits(tune=32, test=32)

    assert {spec.talker for spec in splits.tune}.isdisjoint(spec.talker for spec in splits.test)
    assert len({tuple(spec.geometry.dimensions) for spec in splits.tune + splits.test}) == 64


def test_splits_use_different_halves_of_noise_recording(tmp_path):
    # Each value of a ramp identifies its position in the file.
    soundfile.write(tmp_path / "ramp.wav", np.linspace(-1, 1, 100 * FS), FS, "FLOAT")

    splits = sample_splits(noise=str(tmp_path), tune=12, test=12)

    assert max(spec.noise.samples.max() for spec in splits.tune) < 0
    assert min(spec.noise.samples.min() for spec in splits.test) > 0


@pytest.mark.parametrize("seed", range(3))
def test_noise_directory_is_split_by_recording(tmp_path, seed):
    for name in "abcde":
        write_noise(tmp_path / f"{name}.wav")

    splits = sample_splits(seed, noise=str(tmp_path), tune=6, test=6)

    labels = [get_labels(specs, "noise_recording") for specs in (splits.tune, splits.test)]
    assert sorted([*labels[0], *labels[1]]) == list("abcde")
    assert len(splits.tune[0].noise.samples) == 3 * FS


def test_channels_of_demand_environment_are_one_recording(tmp_path, monkeypatch):
    for environment in ("DKITCHEN", "TBUS"):
        for channel in range(1, 5):
            write_noise(tmp_path / environment / f"ch{channel:02d}.wav")
    monkeypatch.setattr(noise, "fetch_corpus", {"demand": tmp_path}.get)

    splits = sample_splits(noise="demand")

    labels = [get_labels(specs, "noise_recording") for specs in (splits.tune, splits.test)]
    assert sorted([*labels[0], *labels[1]]) == ["DKITCHEN", "TBUS"]


@pytest.mark.parametrize("seed", range(3))
def test_unusable_noise_recordings_leave_no_split_empty(tmp_path, seed):
    write_noise(tmp_path / "usable.wav")
    write_noise(tmp_path / "short.wav", duration_s=0.5)
    soundfile.write(tmp_path / "silent.wav", np.zeros(3 * FS), FS)

    splits = sample_splits(seed, noise=str(tmp_path))

    assert get_labels(splits.tune + splits.test, "noise_recording") == {"usable"}
    assert not np.array_equal(splits.tune[0].noise.samples, splits.test[0].noise.samples)
    assert splits.warnings


@pytest.mark.parametrize("seed", range(3))
def test_directory_used_as_noise_and_interferer_has_one_split(tmp_path, seed):
    for name in "abcd":
        write_noise(tmp_path / f"{name}.wav")
    condition = {"t60": 0.3, "distance": 1, "interferer": str(tmp_path), "sir": 0}

    splits = sample_splits(seed, noise=str(tmp_path), conditions=condition)

    tune_labels = get_labels(splits.tune, "interferer_recording")
    assert tune_labels.isdisjoint(get_labels(splits.test, "noise_recording"))
    assert tune_labels.isdisjoint(get_labels(splits.test, "interferer_recording"))


def test_digests_depend_on_interferer_audio(tmp_path):
    digests = []
    for name in ("a.wav", "b.wav"):
        write_noise(tmp_path / name)
        condition = {"t60": 0.3, "distance": 1, "interferer": str(tmp_path / name), "sir": 0}
        digests.append(sample_splits(conditions=condition).compute_digests())

    assert digests[0].pop("interferer") != digests[1].pop("interferer")
    assert digests[0] == digests[1]


def test_missing_interferer_path_is_rejected():
    with pytest.raises(InputError, match=r"interferer: .*takler .*talker, noise"):
        sample_splits(conditions={"t60": 0.3, "distance": 1, "interferer": "takler", "sir": 0})


def test_only_bundled_tuning_talkers_are_augmented(corpus):
    def is_unchanged(spec):
        return len(spec.render_audio().reference) == len(spec.speech.samples) + round(0.7 * FS)

    splits = sample_splits(array={"mics": 1})

    assert not all(map(is_unchanged, splits.tune))
    assert all(spec.speech.name.startswith(f"{spec.talker}/") for spec in splits.tune)
    assert all(map(is_unchanged, splits.test))
    assert all(map(is_unchanged, sample_splits(array={"mics": 1}, speech=str(corpus)).tune))


@pytest.mark.parametrize(("name", "expected"), [("builtin", 0.5), ("pink", 0), ("babble", 0)])
def test_default_probability_of_point_noise_depends_on_noise(name, expected):
    specs = sample_splits(noise=name, tune=60).tune

    frequency = np.mean([spec.point_noise_fraction > 0 for spec in specs])

    assert frequency == pytest.approx(expected, rel=0.3)


def test_default_conditions_occur_equally_often():
    counts = Counter((spec.t60, spec.distance, spec.snr_db) for spec in sample_splits(tune=12).tune)

    assert counts == {(0.5, 0.5, 20): 3, (0.5, 2, 20): 3, (0.7, 1, 20): 3, (0.7, 2.5, 20): 3}


def test_microphones_have_position_and_gain_errors():
    specs = sample_splits(tune=100).tune
    pairs = np.triu_indices(8, 1)

    distance_errors = [
        compute_mic_distances(spec.geometry.mics)[pairs]
        - compute_mic_distances(spec.nominal_mics)[pairs]
        for spec in specs
    ]

    # The error of a distance is the difference of two position errors along one axis.
    assert np.std(distance_errors) == pytest.approx(0.002 * np.sqrt(2), rel=0.1)
    assert np.std([spec.mic_gains_db for spec in specs]) == pytest.approx(1, rel=0.1)


def test_scene_exposes_nominal_microphone_positions():
    scene = sample_splits().tune[0].render_audio()

    np.testing.assert_allclose(np.linalg.norm(scene.mics, axis=1), 0.1, atol=1e-8)


def test_bounds_are_sampled_for_each_scene():
    specs = sample_splits(conditions=[{"t60": [0.2, 0.6], "distance": [1, 3]}], tune=20).tune

    assert len({spec.t60 for spec in specs}) == 20
    assert all(1 <= spec.distance <= 3 for spec in specs)


def test_talker_is_inside_room_at_sampled_distance():
    for spec in sample_splits(conditions=[{"t60": [0.2, 0.6], "distance": [1, 3]}], tune=20).tune:
        geometry = spec.geometry
        distance = np.linalg.norm(geometry.source - geometry.mics.mean(axis=0))
        assert distance == pytest.approx(spec.distance, abs=0.005)
        assert (geometry.source > 0).all()
        assert (geometry.source < geometry.dimensions).all()


def test_scene_depends_on_seed_but_not_on_split_size():
    scene = sample_splits().tune[2].render_audio()

    assert np.array_equal(scene.mixture, sample_splits(tune=9).tune[2].render_audio().mixture)
    other_seed_scene = sample_splits(seed=1).tune[2].render_audio()
    assert not np.array_equal(scene.mixture[:FS], other_seed_scene.mixture[:FS])


@pytest.mark.parametrize(
    ("array", "aperture"),
    [
        ({"shape": "line", "mics": 4, "spacing": 0.05}, 0.15),
        ({"shape": "line", "mics": 3, "diameter": 0.3}, 0.3),
        ({"positions": [[1, 1, 1], [1, 1, 1.1], [1.05, 1, 1]]}, np.hypot(0.1, 0.05)),
        ({"mics": 1}, 0),
    ],
)
def test_scene_has_configured_array(array, aperture):
    scene = sample_splits(array=array, sample_rate=8000).tune[0].render_audio()

    assert compute_mic_distances(scene.mics).max() == pytest.approx(aperture)
    assert scene.mixture.shape == (len(scene.reference), len(scene.mics))


def test_speech_directory_is_split_by_talker(corpus):
    splits = sample_splits(speech=str(corpus), tune=8, test=8)

    tune_talkers = {spec.talker for spec in splits.tune}
    test_talkers = {spec.talker for spec in splits.test}
    assert sorted([*tune_talkers, *test_talkers]) == list("abcd")


def test_unusable_speech_files_are_skipped_with_warning(corpus, caplog):
    soundfile.write(corpus / "b" / "silent.wav", np.zeros(3 * FS), FS)
    (corpus / "c" / "notes.txt").write_text("no audio")
    (corpus / "d" / "broken.wav").write_text("no audio")

    splits = sample_splits(speech=str(corpus), tune=8, test=8)

    assert "b/silent.wav" not in {spec.speech.name for spec in splits.tune + splits.test}
    for phrase in ("silent.wav", "broken.wav", ".txt"):
        assert phrase in caplog.text
    assert any("silent.wav" in warning for warning in splits.warnings)


def test_long_speech_file_yields_excerpt(corpus):
    long_speech = np.tile(resample_poly(load_speech(), 3, 1), 9)
    soundfile.write(corpus / "a" / "LONG.WAV", np.column_stack([long_speech] * 2), 48000)

    splits = sample_splits(speech=str(corpus), tune=8, test=8)

    specs_by_file = {spec.speech.name: spec for spec in splits.tune + splits.test}
    assert 7 < len(specs_by_file["a/LONG.WAV"].render_audio().reference) / FS < 9


def test_speech_directory_with_one_talker_is_rejected(corpus):
    with pytest.raises(InputError, match=r"1 talker.*two talkers or more"):
        sample_splits(speech=str(corpus / "a"))


def test_speech_directory_with_one_usable_talker_is_rejected(corpus):
    for talker in "abc":
        soundfile.write(corpus / talker / "chapter" / "one.flac", load_speech()[:4000], FS)

    with pytest.raises(InputError, match="usable speech of 1 talkers"):
        sample_splits(speech=str(corpus))


def test_missing_noise_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"scenes\.noise: .* is not a directory"):
        sample_splits(noise=str(tmp_path / "missing"))


def test_distance_larger_than_room_is_rejected():
    with pytest.raises(InputError, match=r"conditions: 'hall': a talker 15\.00 m .* doesn't fit"):
        sample_splits(conditions=[{"name": "hall", "t60": 1, "distance": 15}])
