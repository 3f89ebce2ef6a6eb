import json

import pandas
import pytest
import soundfile

from tests.support import FS, add_white_noise, load_speech

SNR_DB_BY_STIMULUS = {"C1": 0, "C2": 6, "C3": 12, "C4": 25}


@pytest.fixture
def webmushra_directory(tmp_path):
    """A directory with `mushra.csv`, `test.yaml` and audio, whose ratings follow the SNR.

    The stimulus names contain an HTML tag, which the report must escape.
    """
    rows = []
    pages = []
    for index in range(5):
        reference = load_speech(index=index % 3)[: 2 * FS] / 2
        soundfile.write(tmp_path / f"{index}.wav", reference, FS)
        stimuli = {}
        for name, snr_db in SNR_DB_BY_STIMULUS.items():
            file_name = f"{index}{name}.wav"
            soundfile.write(tmp_path / file_name, add_white_noise(reference, snr_db, index), FS)
            stimuli[f"<i>{name}"] = file_name
            rows.append(["t", "Ann", f"p{index}", f"<i>{name}", 10 + 3 * snr_db + index])
        pages.append({"id": f"p{index}", "reference": f"{index}.wav", "stimuli": stimuli})
    config = {"pages": [{"id": "hello"}, ["random", *pages]]}
    (tmp_path / "test.yaml").write_text(json.dumps(config))
    columns = ["session_test_id", "name", "trial_id", "rating_stimulus", "rating_score"]
    pandas.DataFrame(rows, columns=columns).to_csv(tmp_path / "mushra.csv", index=False)
    return tmp_path
