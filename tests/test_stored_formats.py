"""Study directories and preset files of each stored format.

`presets-format-1` has files that optenh 0.1.0 wrote, and its output for `input.flac`. The outputs
of the two causal presets are from after the change to their first frames that the changelog lists.
"""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import optenh
from optenh.config.yaml_io import dump_yaml, read_yaml
from optenh.enhancers import ProcessingMode, build_enhancer
from optenh.enhancers.defaults import FORMER_DEFAULTS, NEUTRAL_PARAMS
from optenh.results.listening_export import check_scenes_unchanged
from optenh.study.config import load_study_config
from optenh.study.journal import TrialJournal
from optenh.study.preset import Preset
from optenh.study.provenance import Provenance
from tests.study.support import TINY_STUDY
from tests.support import FS, ROOT, add_white_noise, assert_input_error, load_speech, run_cli

DATA_DIRECTORY = ROOT / "tests" / "data"
PRESET_DIRECTORY = DATA_DIRECTORY / "presets-format-1"
PCM16_STEP = 2**-15


@pytest.fixture
def copy_study(tmp_path):
    """A function that returns a copy of a stored study. The test must leave the copy unchanged."""
    originals = {}

    def copy_directory(name):
        copy = shutil.copytree(DATA_DIRECTORY / name, tmp_path / name)
        originals[copy] = read_entries(copy)
        return copy

    yield copy_directory
    assert {copy: read_entries(copy) for copy in originals} == originals


@pytest.fixture(params=["format-1", "format-2"])
def result(request, copy_study):
    return optenh.load(copy_study(request.param))


@pytest.fixture
def signal():
    return add_white_noise(load_speech(), 10)


def read_entries(directory):
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}


def remove_later_params(params):
    return {name: value for name, value in params.items() if name not in NEUTRAL_PARAMS}


def test_stored_study_opens_whole(result):
    summary = json.loads((result.folder / "result.json").read_text())

    assert result.verdict == "tuned"
    assert (len(result.trials), result.enhancer) == (6, "se")
    assert result.summary == summary
    assert result.exported_trial.params == result.params
    assert result.params.items() >= summary["params"].items()
    assert result.held_out.gain.to_dict() == {
        name: row["gain"] for name, row in summary["held_out"].items()
    }
    assert Preset.load(result.folder) == result.preset


def test_stored_study_enhances(result, signal):
    expected = optenh.enhance(signal, FS, "se", params=result.params)

    np.testing.assert_array_equal(result.enhance(signal, FS), expected)


def test_stored_study_adapts(result, signal):
    output, choice = result.adapt(signal, FS)

    assert choice.params == result.get_trial_records()[choice.trial].params
    np.testing.assert_array_equal(output, optenh.enhance(signal, FS, "se", params=choice.params))


def test_stored_study_streams(result, signal):
    causal_names = optenh.Stream(FS, "se").params
    params = {name: value for name, value in result.params.items() if name in causal_names}
    expected = optenh.Stream(FS, "se", params=params).process(signal)

    np.testing.assert_array_equal(result.stream().process(signal), expected)
    assert result.stream(adapt=True).process(signal).shape == expected.shape


def assert_stored_output(output, name):
    expected, _ = soundfile.read(PRESET_DIRECTORY / f"{name}.flac")
    # `defaults` has WPE, whose output in 0.1.0 moves by a step with float32 rounding.
    step_count = 2 if name == "defaults" else 1
    np.testing.assert_allclose(output, expected, atol=step_count * PCM16_STEP)


@pytest.fixture
def stored_input():
    return soundfile.read(PRESET_DIRECTORY / "input.flac")[0]


@pytest.mark.parametrize("name", ["se", "tuned", "defaults", "causal", "hearing-aid"])
def test_format_1_preset_reproduces_its_stored_output(name, stored_input, tmp_path):
    preset = Preset.load(PRESET_DIRECTORY / f"{name}.yaml")
    preset.write_file(tmp_path / "saved.yaml")

    output = preset.enhance(stored_input[:, [1, 3]] if preset.binaural else stored_input, FS)

    assert_stored_output(output, name)
    assert Preset.load(tmp_path / "saved.yaml") == preset


def test_format_1_study_reproduces_its_stored_output(copy_study, stored_input):
    result = optenh.load(copy_study("format-1"))

    assert_stored_output(result.enhance(stored_input, FS), "se")
    assert_stored_output(optenh.enhance(stored_input, FS, "se", params=result.params), "se")


def test_former_defaults_reproduce_the_stored_output(stored_input):
    mics = read_yaml(PRESET_DIRECTORY / "defaults.yaml")["mics"]
    study = {"enhancer": "wpe+mvdr+se", "objective": "stoi", "start_from": "former-defaults"}

    params = load_study_config(study).get_search_space("wpe+mvdr+se").default_params

    assert_stored_output(optenh.enhance(stored_input, FS, "wpe+mvdr+se", mics, params), "defaults")


def test_start_from_a_format_1_preset_reproduces_its_stored_output(stored_input):
    path = PRESET_DIRECTORY / "tuned.yaml"
    study = load_study_config({"enhancer": "mvdr+se", "objective": "stoi", "start_from": path})

    params = study.get_search_space("mvdr+se").default_params

    output = optenh.enhance(stored_input, FS, "mvdr+se", read_yaml(path)["mics"], params)
    assert_stored_output(output, "tuned")


@pytest.mark.parametrize("mode", [ProcessingMode(), ProcessingMode(binaural=True, causal=True)])
def test_every_parameter_of_a_format_1_enhancer_has_a_former_value(mode):
    names = {*build_enhancer("mvdr+se+compressor", mode).parameters}
    names |= {*build_enhancer("wpe+se").parameters}  # Format 1 has no causal WPE.

    assert names <= FORMER_DEFAULTS.keys()


def test_defaults_of_a_format_1_study_are_its_trial_0(tmp_path):
    study_directory = shutil.copytree(DATA_DIRECTORY / "format-1", tmp_path / "copy")
    trial_params = optenh.load(study_directory).get_trial_records()[0].params
    shutil.copy(study_directory / "best.yaml", tmp_path)
    path = study_directory / "study.yaml"
    path.write_text(path.read_text().replace("default: -15.0", "default: -9.0"))

    assert trial_params.items() <= FORMER_DEFAULTS.items()
    assert Preset.load(tmp_path / "best.yaml").with_defaults().params == trial_params
    assert Preset.load(study_directory).defaults == trial_params | {"se.gain_floor_db": -9}


@pytest.mark.parametrize(
    ("kept_count", "format_version", "has_former_defaults", "has_warning"),
    [
        (15, None, True, False),
        (2, None, False, True),
        (0, None, False, False),
        (2, 1, True, False),
        (15, 2, False, False),
    ],
)
def test_omitted_parameters_depend_on_the_format(
    kept_count, format_version, has_former_defaults, has_warning, stored_input, tmp_path, caplog
):
    stored_params = read_yaml(PRESET_DIRECTORY / "se.yaml")["params"]
    params = dict(list(stored_params.items())[:kept_count])
    path = tmp_path / "best.yaml"
    path.write_text(json.dumps({"format": format_version, "enhancer": "se", "params": params}))
    if has_former_defaults:
        params = {name: FORMER_DEFAULTS[name] for name in build_enhancer("se").parameters} | params

    output = Preset.load(path).enhance(stored_input, FS)

    np.testing.assert_array_equal(output, optenh.enhance(stored_input, FS, "se", params=params))
    assert ("`format: 1`" in caplog.text) == has_warning


def test_later_preset_format_is_rejected(tmp_path):
    (tmp_path / "best.yaml").write_text("{format: 3, enhancer: se}")

    with pytest.raises(optenh.InputError, match=r"has format 3.*upgrade optenh"):
        Preset.load(tmp_path / "best.yaml")


def test_format_1_provenance_is_migrated(copy_study):
    provenance = Provenance.load(copy_study("format-1"))

    assert provenance == Provenance(
        id="33e6c79c744208a2",
        scene_model=1,
        audio={"speech": "2f00457bbfb6aadb", "noise": "f759e7f1549766b8"},
    )


def test_format_2_records_its_provenance(copy_study):
    result = optenh.load(copy_study("format-2"))

    provenance = Provenance.load(result.folder)

    assert (provenance.scene_model, provenance.extensions) == (2, 1)
    assert result.summary["extensions"] == 1
    assert result.summary["version"] == provenance.version


@pytest.mark.parametrize("arguments", [["run", "--set", "trials=8"], ["listen"]])
def test_command_that_needs_format_1_scenes_points_to_start_from(copy_study, arguments):
    study_directory = copy_study("format-1")

    process = run_cli(*arguments, study_directory)

    assert_input_error(process, "scene model 1", f"start_from: {study_directory}")


@pytest.mark.slow
def test_format_1_study_is_continued_with_start_from(copy_study, tmp_path):
    earlier = optenh.load(copy_study("format-1"))
    overrides = [f"start_from={earlier.folder}", "name=next", "trials=2", "scenes.test=4"]

    result = optenh.run(earlier.folder / "study.yaml", tmp_path, overrides=overrides, debug=True)

    assert result.get_trial_records()[0].params == earlier.params


def test_existing_listening_test_of_a_format_1_study_is_served(tmp_path, monkeypatch):
    study_directory = shutil.copytree(DATA_DIRECTORY / "format-1", tmp_path / "copy")
    shutil.copytree(DATA_DIRECTORY / "listening-format-1", study_directory / "listening")
    served_directories = []
    monkeypatch.setattr(
        "optenh.cli.listen._serve_until_interrupted",
        lambda directory, *_: served_directories.append(directory),
    )

    process = run_cli("listen", study_directory)

    assert process.returncode == 0, process.stderr
    assert served_directories == [study_directory / "listening"]


@pytest.mark.slow
def test_format_1_study_of_recordings_is_extended_and_saved_as_format_2(tmp_path):
    lines = ["file,reference,talker"]
    for index in range(8):
        speech = load_speech("nsh", index % 4) / 2
        soundfile.write(tmp_path / f"clean{index}.wav", speech * (1 + index / 10), FS)
        soundfile.write(tmp_path / f"noisy{index}.wav", add_white_noise(speech, 5, index), FS)
        lines.append(f"noisy{index}.wav,clean{index}.wav,talker{index}")
    (tmp_path / "list.csv").write_text("\n".join(lines))
    study = TINY_STUDY | {
        "scenes": {"recordings": tmp_path / "list.csv"},
        "trials": 2,
        "start_from": "former-defaults",
        "search": {"se.gain_floor_db": {}},
        "search_others": False,
    }
    earlier = optenh.run(study, tmp_path, debug=True)
    study_path = earlier.folder / "study.yaml"
    (earlier.folder / "ledger.jsonl").unlink()
    journal = TrialJournal(earlier.folder / "ledger.jsonl")
    for trial in earlier.get_trial_records():
        journal.append(replace(trial, params=remove_later_params(trial.params)))
    provenance = {"id": "earlier", **Provenance.load(study_path.parent).audio, "code": {}}
    content = read_yaml(study_path) | {"format": 1, "provenance": provenance}
    content["search"] = remove_later_params(content["search"])
    content["scenes"]["recordings"] = str(tmp_path / "list.csv")
    study_path.write_text(dump_yaml(json.loads(json.dumps(content))))

    result = optenh.run(study_path.parent, overrides=["trials=3"], debug=True)

    assert len(result.trials) == 3
    assert result.get_trial_records()[:2] == earlier.get_trial_records()
    assert read_yaml(study_path)["format"] == 2
    assert Provenance.load(result.folder).id == "earlier"


def test_format_2_scenes_can_be_generated_again(copy_study):
    check_scenes_unchanged(optenh.load(copy_study("format-2")))


@pytest.mark.slow
def test_format_2_study_can_be_extended(tmp_path):
    study_directory = shutil.copytree(DATA_DIRECTORY / "format-2", tmp_path / "copy")
    recorded_trials = optenh.load(study_directory).get_trial_records()

    result = optenh.run(study_directory, overrides=["trials=8"], debug=True)

    assert result.get_trial_records()[:6] == recorded_trials
    assert (len(result.trials), result.summary["extensions"]) == (8, 2)


def test_later_format_is_rejected(tmp_path):
    study_directory = shutil.copytree(DATA_DIRECTORY / "format-2", tmp_path / "copy")
    path = study_directory / "study.yaml"
    path.write_text(path.read_text().replace("format: 2", "format: 3"))

    with pytest.raises(optenh.InputError, match=r"has format 3.*upgrade optenh"):
        optenh.load(study_directory)
