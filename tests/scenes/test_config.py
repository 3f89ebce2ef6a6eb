"""Defaults, errors and serialisation of the `scenes` section."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, seed
from hypothesis import strategies as st

from optenh import InputError
from optenh.config.yaml_io import dump_yaml, parse_yaml, validate_config
from optenh.scenes.config import SceneConfig


def generate_bounds(minimum, maximum):
    number = st.floats(minimum, maximum)
    return number | st.lists(number, min_size=2, max_size=2).map(sorted)


DECIBELS = generate_bounds(-20, 80)
MIC_COUNTS = st.integers(1, 8)
ROOM_ACOUSTICS = {"t60": generate_bounds(0.05, 3), "distance": generate_bounds(0.05, 30)}
AZIMUTHS = generate_bounds(-360, 360)
LEVELS = {"snr": DECIBELS, "point_noise": generate_bounds(0, 1)}
INTERFERER = {"interferer": st.sampled_from(["talker", "Noise", "tv-audio/"]), "sir": DECIBELS}
CONDITIONS = st.one_of(
    st.fixed_dictionaries(ROOM_ACOUSTICS, optional=LEVELS | {"azimuth": AZIMUTHS}),
    st.fixed_dictionaries(ROOM_ACOUSTICS | INTERFERER, optional={"interferer_azimuth": AZIMUTHS}),
)
PATTERNS = st.sampled_from([r"^(\w+)/", "near|far", "[0-9]{2}", "1"])
RESPONSES = st.just("rirs") | st.fixed_dictionaries(
    {"path": st.just("rirs")}, optional={"room": PATTERNS, "condition": PATTERNS}
)
ARRAYS = st.one_of(
    st.sampled_from(["ears", "Circle", "line", {"positions": [[0, 0, 0], [0.1, 0, 0]]}]),
    st.fixed_dictionaries({}, optional={"mics": MIC_COUNTS, "diameter": st.floats(0.05, 0.5)}),
    st.fixed_dictionaries(
        {"shape": st.just("line"), "mics": MIC_COUNTS, "spacing": st.floats(0.01, 0.1)}
    ),
)
COMMON_SETTINGS = {
    "speech": st.sampled_from(["Builtin", "LibriSpeech", "./librispeech", "corpus"]),
    "noise": st.sampled_from(["builtin", "speech-shaped", "DEMAND", "noises"]),
    "array": ARRAYS,
    "room": st.fixed_dictionaries(
        {}, optional={"length": generate_bounds(2, 50), "model": st.just("images")}
    ),
    "tune": st.integers(4, 2000),
    "test": st.integers(4, 2000),
}
SAMPLE_RATES = st.sampled_from([8_000, 44_100])
SCENE_SETTINGS = st.one_of(
    st.fixed_dictionaries(
        {},
        optional=COMMON_SETTINGS
        | {"sample_rate": SAMPLE_RATES, "conditions": st.lists(CONDITIONS, min_size=1, max_size=4)},
    ),
    st.fixed_dictionaries(
        {"responses": RESPONSES},
        optional=COMMON_SETTINGS
        | {"conditions": st.fixed_dictionaries(INTERFERER, optional=LEVELS)},
    ),
    st.fixed_dictionaries(
        {"recordings": st.just("list.csv"), "sample_rate": SAMPLE_RATES}, optional=COMMON_SETTINGS
    ),
)


@seed(0)
@given(SCENE_SETTINGS)
def test_scene_config_round_trips_through_yaml(settings):
    config = SceneConfig.model_validate(settings)

    loaded = parse_yaml(dump_yaml(config.model_dump()), "study.yaml", Path("elsewhere"))

    assert SceneConfig.model_validate(loaded) == config


def test_responses_without_patterns_are_dumped_as_path(tmp_path):
    assert SceneConfig(responses=tmp_path).model_dump()["responses"] == str(tmp_path)


def test_interferer_path_is_relative_to_study_file(tmp_path):
    text = "conditions: {t60: 0.4, distance: 1, interferer: TV-audio/, sir: 0}"

    config = SceneConfig.model_validate(parse_yaml(text, "study.yaml", tmp_path))

    assert config.conditions[0].interferer == str(tmp_path / "TV-audio")


def test_default_array_is_circle_only_for_simulated_rooms():
    assert SceneConfig().mics.shape == (8, 3)
    assert SceneConfig(responses="rirs").mics is None


def test_default_sample_rate_is_that_of_first_recording(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full(30_000, 0.1), 22_050)
    (tmp_path / "list.csv").write_text("file\na.wav\n")

    assert SceneConfig(recordings=tmp_path / "list.csv").sample_rate == 22_050


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"responses": "rirs", "recordings": "list.csv"}, r"recordings: .*not both"),
        ({"recordings": "missing.csv"}, r".*missing\.csv"),
        ({"conditions": {"t60": 1}}, r"conditions\.0\.distance: this key is required"),
        ({"conditions": {"t60": [2, 1]}}, r"conditions\.0\.t60: .*write \[1, 2\]"),
        ({"responses": {"path": "rirs", "room": "(a"}}, r"responses\.room: .*regular expression"),
        (
            {"responses": "rirs", "conditions": {"azimuth": 0}},
            r"conditions\.0\.azimuth: .*measured",
        ),
        ({"conditions": {"azimuth": [340, 20]}}, r"conditions\.0\.azimuth: .*\[-20, 20\]"),
        ({"conditions": {"interferer_azimuth": 9}}, r"conditions\.0\.interferer_azimuth: .*add"),
        ({"tune": 3}, r"tune: 3 scenes can't cover 4 conditions"),
    ],
)
def test_invalid_scene_config_error_names_origin_and_key(settings, pattern):
    with pytest.raises(InputError, match=rf"^study\.yaml: {pattern}"):
        validate_config(SceneConfig, settings, "study.yaml")
