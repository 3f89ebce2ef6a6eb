"""The unmarked tests need no extra. The others run openai/whisper-tiny or a random CTC model."""

import json
import shutil

import numpy as np
import pandas
import pytest
import soundfile

import optenh
from optenh.audio import resample
from optenh.measures import parse_measure_config
from optenh.measures.builtin.wer import compute_word_error_rate, find_segment_boundaries
from optenh.measures.config import ModelMeasureConfig
from optenh.neural import recognizer_files
from optenh.scenes.clips import DATA_DIRECTORY
from tests.support import FS, add_white_noise

MODEL = "openai/whisper-tiny"
TINY = {"name": "wer", "model": MODEL}
TINY_ENGLISH = TINY | {"language": "en"}
SPEECH_PATH = DATA_DIRECTORY / "speech/arctic-awb/arctic_a0007.flac"
SPEECH, _ = soundfile.read(SPEECH_PATH)
TEXT = "And you always want to see it in the superlative degree."  # 11 words.
FRENCH_SPEECH, _ = soundfile.read(DATA_DIRECTORY / "speech/june/agent-pass.flac")


def mark_download(test):
    return pytest.mark.neural(pytest.mark.network(test))


@pytest.fixture
def installed_extra(monkeypatch):
    monkeypatch.setattr("optenh.errors.find_spec", lambda module: True)


def write_model_files(directory, architecture):
    for name in ("vocab.json", "preprocessor_config.json", "model.safetensors"):
        (directory / name).write_text("{}")
    (directory / "config.json").write_text(json.dumps({"architectures": [architecture]}))
    (directory / "generation_config.json").write_text('{"lang_to_id": {"<|en|>": 1, "<|de|>": 2}}')


def test_long_audio_is_split_at_pauses_into_segments_of_10_to_30_s():
    signal = np.random.default_rng(0).normal(size=62 * FS)
    for pause_s in (2, 25, 48, 61):
        signal[pause_s * FS : (pause_s + 1) * FS] = 0

    boundaries_s = np.array(find_segment_boundaries(signal)) / FS

    assert np.floor(boundaries_s).tolist() == [0, 25, 48, 62]
    assert find_segment_boundaries(signal[: 30 * FS]) == [0, 30 * FS]


def test_model_is_a_hub_name_unless_it_is_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_measure_config(TINY).model_dump() == TINY

    (tmp_path / MODEL).mkdir(parents=True)
    config = parse_measure_config(TINY)

    assert config.model == str(tmp_path / MODEL / "config.json")
    assert parse_measure_config(config.model_dump()) == config


@pytest.mark.parametrize("name", ["wer", "distill_mos"])
def test_user_measure_may_have_the_name_of_a_newer_builtin(name, tmp_path):
    function_settings = {"name": name, "function": lambda signal, fs: 5}
    model_settings = {"name": name, "model": tmp_path, "takes": "mono"}

    assert optenh.score(SPEECH, FS, measures=function_settings) == {name: 5}
    assert isinstance(parse_measure_config(model_settings), ModelMeasureConfig)


@pytest.mark.parametrize(
    ("architecture", "language", "message"),
    [
        ("BertModel", None, "expected WhisperForConditionalGeneration or Wav2Vec2ForCTC"),
        ("WhisperForConditionalGeneration", "german", "no language 'german'; choose from de, en"),
    ],
)
def test_check_rejects_unusable_model(installed_extra, tmp_path, architecture, language, message):
    write_model_files(tmp_path, architecture)
    config = parse_measure_config({"name": "wer", "model": tmp_path, "language": language})

    with pytest.raises(optenh.InputError, match=message):
        config.measure.check()


def test_check_rejects_directory_without_model(installed_extra, tmp_path):
    with pytest.raises(optenh.InputError, match=r"has no config\.json"):
        parse_measure_config({"name": "wer", "model": tmp_path / "absent"}).measure.check()


@pytest.mark.parametrize("source", [SPEECH, [SPEECH_PATH]], ids=["array", "files"])
def test_score_rejects_input_without_truth(installed_extra, tmp_path, source):
    write_model_files(tmp_path, "Wav2Vec2ForCTC")

    with pytest.raises(optenh.InputError, match="needs a transcript or a clean reference"):
        optenh.score(source, FS, measures={"name": "wer", "model": tmp_path})


@pytest.mark.extras
@pytest.mark.parametrize(
    ("recognized_text", "expected"),
    [("a b c d", 0), ("a x c", 2 / 4), ("a b b c d", 1 / 4), ("", 1), ("la " * 200, 1)],
)
def test_rate_counts_edits_and_is_at_most_one(recognized_text, expected):
    rate = compute_word_error_rate(["a", "b", "c", "d"], recognized_text.split())

    assert (rate, rate.weight) == (expected, 4)


@pytest.mark.extras
def test_rate_rejects_truth_without_words():
    with pytest.raises(optenh.InputError, match="has no words"):
        compute_word_error_rate([], ["a"])


@mark_download
def test_transcription_equals_that_of_generate():
    import transformers

    from optenh.neural.recognizers import load_recognizer

    directory = recognizer_files.locate_model(MODEL)
    processor = transformers.WhisperProcessor.from_pretrained(directory)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(directory)
    signal = add_white_noise(FRENCH_SPEECH, 15)
    features = processor(signal, sampling_rate=FS, return_tensors="pt").input_features
    tokens = model.generate(features, language="fr", task="transcribe")[0]

    text, language = load_recognizer(directory).transcribe_signal(signal, None)

    assert language == "fr"
    assert text.strip() == processor.decode(tokens, skip_special_tokens=True).strip()


@mark_download
def test_text_is_normalized_for_its_language():
    from optenh.neural.recognizers import load_recognizer

    split_into_words = load_recognizer(recognizer_files.locate_model(MODEL)).split_into_words

    assert split_into_words("MISTER GREY IS NOT TWENTY", "en") == split_into_words(
        "Mr. Gray isn’t 20!", "en"
    )
    assert split_into_words("Grüß Gott!", "de") == ["grüß", "gott"]
    assert split_into_words("你好。", "zh") == ["你", "好"]


@mark_download
def test_score_counts_errors_against_transcript_at_any_rate_and_level(capfd):
    quiet_signal = 1e-6 * resample(SPEECH, FS, 44_100)
    transcript = TEXT.replace("always", "never").upper()

    scores = optenh.score(quiet_signal, 44_100, measures=TINY_ENGLISH, transcript=transcript)

    assert scores == {"wer": pytest.approx(1 / 11)}
    assert scores.wer_truth == "transcript"
    assert capfd.readouterr().out == ""


@mark_download
def test_score_transcribes_audio_beyond_30_s():
    signal = np.concatenate([SPEECH, np.zeros(30 * FS), SPEECH])

    assert optenh.score(signal, FS, measures=TINY_ENGLISH, transcript=TEXT * 2)["wer"] == 0


@mark_download
def test_table_states_the_truth_and_word_count_of_each_file(tmp_path, caplog):
    for directory in ("clean", "noisy"):
        (tmp_path / directory).mkdir()
    for name in ("a", "b"):
        shutil.copy(SPEECH_PATH, tmp_path / "clean" / f"{name}.flac")
    shutil.copy(SPEECH_PATH, tmp_path / "noisy/a.flac")
    soundfile.write(tmp_path / "noisy/b.wav", add_white_noise(SPEECH, -25), FS, "FLOAT")
    (tmp_path / "clean/a.txt").write_text(f"{TEXT} Goodbye.")

    table = optenh.score(tmp_path / "noisy", None, tmp_path / "clean", TINY_ENGLISH, workers=1)

    assert table.wer_truth.tolist() == ["transcript", "reference"]
    assert table.wer_words.tolist() == [12, 11]
    assert table.wer[0] == pytest.approx(1 / 12)
    assert 0.8 < table.wer[1] <= 1
    assert "1 of 2 utterances have no transcript" in caplog.text


@pytest.fixture(scope="module")
def constant_model_settings(tmp_path_factory):
    """A wav2vec 2.0 model in a directory, which recognises the word "x" in any audio."""
    import torch
    import transformers

    directory = tmp_path_factory.mktemp("ctc")
    (directory / "vocab.json").write_text(json.dumps({"<pad>": 0, "<unk>": 1, "|": 2, "X": 3}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(directory / "vocab.json"))
    processor = transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer)
    processor.save_pretrained(directory)
    config = transformers.Wav2Vec2Config(
        vocab_size=4,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=16,
        conv_dim=[4] * 7,
    )
    model = transformers.Wav2Vec2ForCTC(config)
    with torch.no_grad():
        model.lm_head.bias[3] = 100
    model.save_pretrained(directory)
    return {"name": "wer", "model": str(directory)}


@pytest.mark.neural
def test_study_pools_errors_over_words(constant_model_settings, tmp_path):
    # The model gets only the first word right, so n words have n - 1 errors.
    word_counts = {"tune": [1, 9], "test": [1, 2, 3, 14]}
    rows = [
        {"file": f"{split}{count}.wav", "split": split, "transcript": "x" + " y" * (count - 1)}
        for split, counts in word_counts.items()
        for count in counts
    ]
    for row in rows:
        soundfile.write(tmp_path / row["file"], add_white_noise(SPEECH, 10), FS)
    pandas.DataFrame(rows).to_csv(tmp_path / "list.csv", index=False)
    study = {
        "enhancer": "se",
        "objective": constant_model_settings,
        "guards": "none",
        "report": "none",
        "trials": 2,
        "tracking": "none",
        "scenes": {"recordings": str(tmp_path / "list.csv"), "tune": 4, "test": 4},
    }

    result = optenh.run(study, tmp_path / "runs", debug=True)

    assert result.trials.wer[0] == pytest.approx(8 / 10)
    assert result.summary["held_out"]["wer"]["defaults"] == pytest.approx(16 / 20)
    assert not any("model's transcript" in text for text in result.summary["warnings"])


@pytest.mark.neural
def test_study_without_transcripts_states_its_truth(constant_model_settings, tmp_path):
    study = {
        "enhancer": "se",
        "objective": constant_model_settings,
        "guards": "none",
        "report": "none",
        "trials": 1,
        "tracking": "none",
        "scenes": {"array": {"mics": 1}, "noise": "pink", "tune": 4, "test": 4},
    }

    result = optenh.run(study, tmp_path, debug=True)

    sentence = "their truth is the model's transcript of the clean reference"
    assert sentence in " ".join(result.summary["warnings"])
