"""Grouping files by their names, and splitting the groups."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from optenh import InputError
from optenh.scenes.base import Split
from optenh.scenes.grouping import GroupKind, group_files, split_groups

ROOT = Path("corpus")
PEOPLE = ["anna", "ben", "cleo"]
ROOMS = ["hall", "office"]


def expand_names(template, labels, variants):
    """Return the expected label of each name. `{0}` is the label, and `{1}` the variant."""
    return {
        template.format(label, variant, index): label
        for index, (label, variant) in enumerate(product(labels, variants))
    }


def compute_labels(names, kind, pattern=None):
    groups = group_files(ROOT, [ROOT / name for name in names], kind, pattern)
    return {
        path.relative_to(ROOT).as_posix(): label
        for label, paths in groups.items()
        for path in paths
    }


@pytest.mark.parametrize(
    ("template", "talkers", "variants"),
    [
        ("{0}/{1}.wav", PEOPLE, ["vm-help", "agent-pass"]),
        ("{0}/{1}/001.wav", PEOPLE, ["session1", "session2"]),
        ("{1}/{0}/001.wav", PEOPLE, ["session1", "session2"]),
        ("wav/{1}/{0}/001.wav", PEOPLE, ["2024-01-15", "2024-02-01"]),
        ("{1}/{0}/001.wav", PEOPLE, ["kitchen", "office"]),
        ("{1}/{0}_001.wav", PEOPLE, ["day_1", "day_2"]),
        ("{1}/{0}/001.wav", ["talker-anna", "talker-ben"], ["red", "blue"]),
        ("{0}/001.wav", [*PEOPLE, "hall"], [""]),
        ("TIMIT/{1}/DR1/{0}/SA1.WAV", ["FCJF0", "MDAC0"], ["TRAIN", "TEST"]),
        ("LibriSpeech/dev-clean/{0}/{1}/{0}-{1}-0001.flac", ["84", "174"], ["1211", "5051"]),
        ("{0}-{1}-0001.flac", ["84", "174"], ["1211", "5051"]),
        ("{0}_{1}.wav", ["p226", "p287"], ["001", "002"]),
        ("{1}_wav/{0}_001.wav", ["p226", "p287"], ["clean_trainset", "noisy_trainset"]),
        ("rec_{0}_{1}.wav", PEOPLE, ["001", "002"]),
        ("{2}_{0}.wav", PEOPLE, ["", ""]),
        ("{0}{1}.wav", PEOPLE, ["1", "2"]),
        ("{0}_{1}/001.wav", PEOPLE, ["session1", "day_2", "near_mic1"]),
        ("{0}_{1}/001.wav", ["speaker_1", "speaker_2"], ["session_1", "session_2"]),
        ("{0}_{1}/001.wav", ["s01", "s02"], ["take1", "take2"]),
        ("{0}/001.wav", ["male_01", "male_02", "female_01", "female_02"], [""]),
        ("{0}/001.wav", ["F01", "F02", "M01", "M02"], [""]),
        ("{0}/001.wav", ["voice_1", "voice_2", "voice_3"], [""]),
        ("{0}/001.wav", ["talker-left", "talker-right", "talker-anna_1", "talker-anna_2"], [""]),
    ],
)
def test_speech_is_grouped_by_talker(template, talkers, variants):
    expected = expand_names(template, talkers, variants)

    assert compute_labels(expected, GroupKind.TALKER) == expected


@pytest.mark.parametrize(
    ("template", "rooms", "variants"),
    [
        ("RIR_{0}_{1}.wav", ["SimRoom1", "SimRoom2"], ["far_AnglA", "far_AnglB", "near_AnglA"]),
        ("{0}/{1}.wav", ["aachen", "bonn"], ["window", "door"]),
        ("rooms/{0}/{1}.wav", ["aachen", "bonn"], ["1", "2"]),
        ("{1}/{0}/1.wav", ROOMS, ["Chromebook", "Crucif"]),
        ("{1}_{0}.wav", ["aachen", "bonn"], ["near", "far"]),
        ("{1}_{0}_1.wav", ROOMS, ["kemar", "hats"]),
        ("ir_{0}_pos_{1}.wav", ["aachen", "bonn"], ["1", "2"]),
        ("{0}{1}.wav", ROOMS, ["1", "2"]),
        ("{0}.sofa", ROOMS, [""]),
        ("{0}_{1}/1.wav", ROOMS, ["near", "far", "2m"]),
        ("{0}/1.wav", ["office_1", "office_2", "hall_1", "hall_2"], [""]),
        ("{0}_room_{1}.wav", ["living", "dining"], ["1", "2"]),
        ("air_binaural_{0}_1_0_{1}.mat", ["booth", "meeting"], ["1", "2"]),
    ],
)
def test_responses_are_grouped_by_room(template, rooms, variants):
    expected = expand_names(template, rooms, variants)

    assert compute_labels(expected, GroupKind.ROOM) == expected


@pytest.mark.parametrize(
    ("names", "group_count"),
    [
        (["source1.wav", "source2.wav", "source3.wav"], 1),
        (["near.wav", "far.wav"], 1),
        (["Office_near.wav", "office_far.wav", "HALL_near.wav", "hall_far.wav"], 2),
        (["aachen/1.wav", "bonn/1.wav", "aachen_2.wav"], 2),
        (["UniS_Room_A_BRIR.sofa", "UniS_Room_B_BRIR.sofa"], 2),
    ],
)
def test_positions_and_letter_case_do_not_add_rooms(names, group_count):
    assert len(set(compute_labels(names, GroupKind.ROOM).values())) == group_count


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (GroupKind.TALKER, ["red/anna/1.wav", "red/ben/1.wav", "blue/anna/1.wav"]),
        (GroupKind.TALKER, ["red/anna_1.wav", "red/ben_2.wav", "blue/anna_3.wav"]),
        (GroupKind.TALKER, ["session1/001.wav", "session2/002.wav"]),
        (GroupKind.TALKER, ["0_anna_1.wav", "0_ben_1.wav", "1_anna_1.wav", "1_ben_1.wav"]),
        (GroupKind.TALKER, ["yes_anna.wav", "yes_ben.wav", "no_anna.wav", "no_ben.wav"]),
        (GroupKind.TALKER, ["hello.wav", "goodbye.wav"]),
        (GroupKind.ROOM, ["x002.wav", "x003.wav"]),
        (GroupKind.ROOM, ["s1_r1.wav", "s1_r2.wav", "s2_r1.wav", "s2_r2.wav"]),
        (GroupKind.ROOM, ["window.wav", "door.wav"]),
        (GroupKind.ROOM, ["kemar/hall.wav", "kemar/office.wav", "hats/hall.wav"]),
    ],
)
def test_ambiguous_names_are_refused_with_remedy(kind, names):
    with pytest.raises(InputError, match=rf"can't tell the {kind}.*(talker-NAME|room: REGEX)"):
        compute_labels(names, kind)


def test_talker_directories_are_merged_by_first_word_with_a_warning(caplog):
    expected = expand_names("{0}_{1}/001.wav", PEOPLE, ["1", "2", "loud"])

    assert compute_labels(expected, GroupKind.TALKER) == expected
    assert "count as 3 talkers" in caplog.text


def test_pattern_resolves_ambiguous_names():
    expected = expand_names("s{1}_r{0}.wav", "12", "12")

    assert compute_labels(expected, GroupKind.ROOM, r"_r(\d)") == expected


def test_channels_of_noise_recording_form_one_group():
    expected = expand_names("{0}/ch{1}.wav", ["DKITCHEN", "OOFFICE"], ["01", "16"])
    expected |= {"street/a.wav": "street/a", "street/b.wav": "street/b"}

    assert compute_labels(expected, GroupKind.NOISE) == expected


@pytest.mark.parametrize(
    ("sizes", "test_fraction", "expected_test_size"),
    [([1] * 8, 0.5, 4), ([1] * 20, 0.15, 3), ([1, 1], 0.1, 1), ([6, 3, 2, 1], 0.5, 6)],
)
def test_splits_partition_groups_in_proportion(sizes, test_fraction, expected_test_size):
    group_sizes = {str(index): size for index, size in enumerate(sizes)}

    splits = split_groups(group_sizes, np.random.default_rng(0), test_fraction)

    assert sorted(splits[Split.TUNE] + splits[Split.TEST]) == sorted(group_sizes)
    assert sum(group_sizes[label] for label in splits[Split.TEST]) == expected_test_size
