"""`look` in a study: the talker's direction in the scenes, and ambiguous targets."""

import pytest

import optenh
from optenh.scenes.dataset import sample_scene_splits
from optenh.study.config import load_study_config

ROOM = {"t60": 0.3, "distance": 1}
LOUDER_TALKER = {"interferer": "talker", "sir": [-5, 5]}


def load_study(look, condition, **scenes):
    scenes = {"conditions": [ROOM | condition], "tune": 8, "test": 8, **scenes}
    return load_study_config(
        {"enhancer": "mvdr+se", "objective": "stoi", "look": look, "scenes": scenes}
    )


def compute_angle(azimuth, other_azimuth):
    return abs((azimuth - other_azimuth + 180) % 360 - 180)


@pytest.mark.parametrize(("azimuth", "width"), [(90, 40), (355, 40), (-180, 120)])
def test_scenes_have_the_talker_inside_the_sector_and_the_interferer_outside(azimuth, width):
    study = load_study({"azimuth": azimuth, "width": width}, LOUDER_TALKER)

    splits = sample_scene_splits(study.scenes, 0)

    assert study.enhancers["mvdr+se"].mode.look == study.look
    for scene in [*splits.tune, *splits.test]:
        metadata = scene.get_metadata()
        assert compute_angle(metadata["azimuth"], azimuth) <= width / 2
        assert compute_angle(metadata["interferer_azimuth"], azimuth) > width / 2
    assert load_study_config(study.to_dict()).to_dict() == study.to_dict()


@pytest.mark.parametrize(
    ("array", "azimuth", "mirror_azimuth"),
    [
        ("kinect", 90, 270),
        ({"shape": "line", "mics": 2}, 60, 300),
        ({"positions": [[0, 0, 0], [0.05, 0.05, 0], [0.1, 0.1, 0.02]]}, 120, 330),
    ],
)
def test_interferer_of_a_line_array_avoids_the_mirror_image(array, azimuth, mirror_azimuth):
    look = {"azimuth": azimuth, "width": 40}

    low, high = load_study(look, LOUDER_TALKER, array=array).scenes.conditions[0].interferer_azimuth

    assert high - low >= 50
    for angle in range(round(low), round(high) + 1):
        # It is 45° from the edges of both sectors.
        assert min(compute_angle(angle, azimuth), compute_angle(angle, mirror_azimuth)) >= 20 + 45
    with pytest.raises(optenh.InputError, match=r"always inside .* mirror image"):
        load_study(look, LOUDER_TALKER | {"interferer_azimuth": mirror_azimuth}, array=array)


def test_random_interferer_avoids_a_narrow_sector_that_the_talker_leaves():
    study = load_study({"azimuth": 0, "width": 40}, LOUDER_TALKER | {"azimuth": [0, 90]})

    assert study.scenes.conditions[0].interferer_azimuth == (65, 295)


def test_azimuth_of_a_condition_takes_precedence():
    study = load_study({"azimuth": 0}, {"azimuth": [300, 350]})

    assert study.scenes.conditions[0].azimuth == (300, 350)


@pytest.mark.parametrize(
    ("width", "condition", "message"),
    [
        (40, {"azimuth": [60, 120]}, r"0\.azimuth: the talker is always outside .* -20° to 20°"),
        (40, LOUDER_TALKER | {"interferer_azimuth": 350}, r"interferer_azimuth: .*always inside"),
        (360, LOUDER_TALKER, r"interferer: .*no direction outside"),
    ],
)
def test_condition_that_contradicts_look_is_rejected(width, condition, message):
    with pytest.raises(optenh.InputError, match=message):
        load_study({"azimuth": 0, "width": width}, condition)


@pytest.mark.parametrize("interferer", ["talker", "tv-audio"])
def test_louder_talker_without_look_is_rejected_before_any_work(tmp_path, interferer):
    study = load_study(None, LOUDER_TALKER | {"name": "tv", "interferer": interferer})

    with pytest.raises(optenh.InputError, match=r"ambiguous: in the condition tv.*-5 dB.*look"):
        optenh.run(study.to_dict(), tmp_path)

    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("look", "condition", "scenes"),
    [
        ({"azimuth": 0}, LOUDER_TALKER, {}),
        (None, LOUDER_TALKER, {"array": "ears"}),
        (None, {"interferer": "talker", "sir": [0, 10]}, {}),
        (None, {"interferer": "noise", "sir": -5}, {}),
    ],
)
def test_unambiguous_study_is_accepted(look, condition, scenes):
    load_study(look, condition, **scenes).check_runnable()
