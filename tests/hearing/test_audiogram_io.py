import json

import pytest

import optenh
from optenh.hearing.audiogram_io import read_audiogram, read_audiograms
from tests.support import FS, ROOT, load_speech

AUDIOGRAM = {"frequencies": [500, 1000, 4000], "left": [10, 20.5, 60], "right": [15, 30, 70]}
CLARITY_AUDIOGRAM = {
    "audiogram_cfs": AUDIOGRAM["frequencies"],
    "audiogram_levels_l": AUDIOGRAM["left"],
    "audiogram_levels_r": AUDIOGRAM["right"],
}


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.yaml", "Frequencies: [4000, 500, 1000]\nleft: [60, 10, 20.5]\nright: [70, 15, 30]"),
        ("a.json", json.dumps({"L1": CLARITY_AUDIOGRAM}, indent="\t")),
        ("a.csv", "frequency,left,right\n500,10,15\n1000,20.5,30\n4000,60,70"),
        (
            "a.csv",
            "Clinic 7\n\nHz;Right (dB HL);Left (dB HL)\n500;15;10\n1k;30;20,5\n\n4 kHz;70;60\n",
        ),
        ("a.csv", "ear;0,5;1 000;4.000\nleft;10;20,5;60\nright;15;30;70"),
        ("a.csv", "name,ear,500 Hz,1000 Hz,4000 Hz\nx,R,15,30,70\n,L,10,20.5,60"),
    ],
)
def test_read_audiogram_returns_same_thresholds_for_each_format(tmp_path, file_name, content):
    (tmp_path / file_name).write_text(content)

    left_ear, right_ear = read_audiogram(tmp_path / file_name).ears

    assert left_ear.frequencies == (500, 1000, 4000)
    assert left_ear.levels == (10, 20.5, 60)
    assert right_ear.levels == (15, 30, 70)


@pytest.mark.parametrize(
    ("audiogram", "message"),
    [
        (None, "haspi needs an audiogram"),
        ("moderat", "did you mean 'moderate'"),
        ("missing.csv", "can't read"),
        (AUDIOGRAM | {"left": [10, None, 60]}, "left: a value is missing at index 1"),
        (AUDIOGRAM | {"left": [10, float("nan"), 60]}, "left: a value is missing at index 1"),
        (AUDIOGRAM | {"right": [10, 20]}, "right: got 2 values for 3 frequencies"),
        (AUDIOGRAM | {"right": [10, 20, 200]}, "200 at 4000 Hz is out of range"),
        (AUDIOGRAM | {"frequencies": [0.5, 1, 4]}, r"in Hz.* got \[0.5, 1, 4\]"),
        (AUDIOGRAM | {"frequencies": [500, 500, 4000]}, "distinct frequencies"),
        ({"frequencies": [500, 1000], "left": [1, 2]}, "right: this key is required"),
        (ROOT / "configs/listeners/group.csv", "3 listeners; choose one"),
        (f"{ROOT}/configs/listeners/group.csv:steeep", "did you mean 'steep'"),
    ],
)
def test_score_rejects_invalid_audiogram(audiogram, message):
    speech = load_speech()

    with pytest.raises(optenh.InputError, match=message):
        optenh.score(speech, FS, speech, "haspi", audiogram)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("frequency,left,right\n500,10,\n1000,20,30", "right: a value is missing"),
        ("frequency,left,right\n500,10,NR\n1000,20,30", "line 2: 'NR'"),
        ("frequency,left,right\n500,10,15\nPTA,20,30", "line 3: 'PTA' is not a frequency"),
        ("ear,25o,500,1000\nboth,5,10,20", "'25o' is not a frequency"),
        ("ear,500,1000\nleft,10,20", "right: this key is required"),
        ("ear,500,1000\nleft,10,20\nleft,10,20", "line 3: each listener needs"),
        ("listener,severity\nA,mild\nA,moderate", "line 3: .* listed twice"),
    ],
)
def test_read_audiograms_rejects_invalid_table(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)

    with pytest.raises(optenh.InputError, match=message):
        read_audiograms(tmp_path / "a.csv")


def test_read_audiograms_loads_all_shipped_listeners():
    paths = (ROOT / "configs/listeners").iterdir()

    names = {audiogram.name for path in paths for audiogram in read_audiograms(path)}

    assert names == {"sloping", "notch", "flat", "steep", "uneven"}
