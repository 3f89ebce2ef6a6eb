import numpy as np
import pytest
from pytest import approx

import optenh
from tests.support import FS

pytestmark = pytest.mark.extras


@pytest.mark.parametrize(("seconds", "window_count"), [(9.01, 1), (10, 2), (35.5, 28)])
def test_every_sample_reaches_the_network(seconds, window_count, monkeypatch):
    """The samples encode their indices, and a stub replaces the network behind speechmos."""
    length = round(seconds * FS)
    is_scored = np.zeros(length, bool)
    scores = []

    class StubSession:
        def __init__(self, path):
            self.is_overall_model = "sig_bak_ovr" in path

        def run(self, output_names, inputs):
            if self.is_overall_model:
                is_scored[np.rint(inputs["input_1"][0] * 2**20).astype(int)] = True
                scores.append(inputs["input_1"].mean())
            return [[[scores[-1] if scores else 0] * 3]]

    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr("speechmos.dnsmos.ort.InferenceSession", StubSession)
    monkeypatch.setattr("speechmos.dnsmos.DNSMOS.audio_melspec", lambda self, audio: [[0]])
    monkeypatch.setattr("speechmos.dnsmos.DNSMOS.get_polyfit_val", lambda self, *raw: raw[:3])
    monkeypatch.setattr("speechmos.dnsmos.dnsmos", None)

    score = optenh.score(np.arange(length) / 2**20, FS, measures="dnsmos")["dnsmos"]

    assert is_scored.all()
    assert len(scores) == window_count
    assert score == approx(np.mean(scores))
