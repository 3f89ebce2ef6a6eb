import shutil
from contextlib import closing
from unittest.mock import Mock

import soundfile
from pytest import approx

import optenh
from optenh.hearing import Listener
from optenh.measures import batch, parse_measure_config
from optenh.measures.pooling import WeightedScore
from optenh.validation.score_cache import CacheKey, ScoreCache
from tests.support import FS, add_white_noise, load_speech


def test_cache_rescores_only_files_with_new_content(webmushra_directory, monkeypatch):
    def compute_scores():
        validation = optenh.validate(
            webmushra_directory / "mushra.csv",
            "si_sdr",
            config=webmushra_directory / "test.yaml",
            workers=1,
        )
        return list(validation.scores.si_sdr)

    assert compute_scores() == approx([0, 6, 12, 25] * 5, abs=0.8)
    shutil.copyfile(webmushra_directory / "0C4.wav", webmushra_directory / "0C1.wav")
    new_signal = add_white_noise(load_speech()[: 2 * FS] / 2, 18)
    soundfile.write(webmushra_directory / "0C2.wav", new_signal, FS)
    score_file = Mock(wraps=batch.score_file)
    monkeypatch.setattr(batch, "score_file", score_file)

    assert compute_scores()[:2] == approx([25, 18], abs=0.8)
    assert [call.args[0].file.name for call in score_file.call_args_list] == ["0C2.wav"]


def test_word_error_rate_keeps_its_weight_and_depends_on_transcript():
    key = CacheKey("digests", Listener(), "four words were spoken")
    configs = [parse_measure_config("wer"), parse_measure_config("stoi")]

    with closing(ScoreCache(configs, align=True)) as cache:
        cache.store_scores(key, {"wer": WeightedScore(0.25, 4), "stoi": 0.5})
        scores = cache.get_scores(key)
        other_scores = cache.get_scores(key._replace(transcript="other words"))

    assert (scores["wer"], scores["wer"].weight) == (0.25, 4)
    assert other_scores == {"stoi": 0.5}
