import shutil

import pandas
import pytest

import optenh
from optenh.neural.config import ModelMetadata
from tests.support import FS, add_white_noise, load_speech, search_mlflow_runs

pytestmark = pytest.mark.neural

MINIMAL_TRAINING_OVERRIDES = [
    "data.count=4",
    "data.versions=2",
    "data.seconds=1.5",
    "data.enhancers={se: 1, mvdr: 1}",
    "held_out=0.5",
    "epochs=2",
    "tracking=none",
]


@pytest.fixture(scope="module")
def wav2vec_directory(tmp_path_factory):
    """A tiny wav2vec 2.0 model with random weights."""
    import transformers

    directory = tmp_path_factory.mktemp("encoder")
    config = transformers.Wav2Vec2Config(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=[8] * 7,
    )
    transformers.Wav2Vec2Model(config).save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    return directory


@pytest.fixture
def gradient_checks(monkeypatch):
    """A list that records, for each training step, whether all parameters have a gradient."""
    import torch

    checks = []
    clip_gradients = torch.nn.utils.clip_grad_norm_

    def record_and_clip(parameters, max_norm):
        parameters = list(parameters)
        gradients = [parameter.grad for parameter in parameters]
        checks.append(all(gradient is not None and gradient.any() for gradient in gradients))
        return clip_gradients(parameters, max_norm)

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", record_and_clip)
    return checks


@pytest.fixture
def cached_config(model_directory, training_config, tmp_path, monkeypatch):
    """`training_config` without MLflow. Its features are cached in `tmp_path`."""
    shutil.copytree(model_directory.parent / ".features", tmp_path / ".features")
    # A cache miss then raises TypeError.
    monkeypatch.setattr("optenh.predictors.feature_cache.extract_features", None)
    return training_config | {"tracking": "none"}


@pytest.fixture
def interrupted_model_directory(cached_config, tmp_path, monkeypatch):
    """The directory of a training that was interrupted at the end of its third epoch."""
    from optenh.predictors.trainer import Trainer

    train_epoch = Trainer.train_epoch

    def train_epoch_and_interrupt(trainer, on_step):
        train_epoch(trainer, on_step)
        if len(trainer.history) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "train_epoch", train_epoch_and_interrupt)
        optenh.train_predictor(cached_config, tmp_path, quiet=True)
    return tmp_path / "small"


@pytest.mark.parametrize(
    ("config_name", "config_overrides"),
    [
        ("stoi_net", []),
        ("hasa_net", []),
        ("close_2022", []),
        ("zezario_2022", []),
        pytest.param("zezario_2024", [], marks=pytest.mark.network),
        pytest.param("cuervo_2024", [], marks=pytest.mark.network),
        ("haspi_small", ["model.features=[ear_model]"]),
        ("pesq_small", ["data.scenes={array: ears}", "model.ears=mean"]),
    ],
)
@pytest.mark.usefixtures("in_process_examples")
def test_bundled_config_trains_all_parameters(
    config_name, config_overrides, wav2vec_directory, gradient_checks, tmp_path
):
    overrides = MINIMAL_TRAINING_OVERRIDES + config_overrides
    if config_name == "zezario_2022":
        overrides.append(f"model.encoder={wav2vec_directory}")

    directory = optenh.train_predictor(config_name, tmp_path, overrides=overrides, quiet=True)

    assert any(gradient_checks)
    signals = [add_white_noise(load_speech(), snr_db) for snr_db in (0, 30)]
    scores = [
        optenh.score(signal, FS, measures=directory, audiogram="mild")[config_name]
        for signal in signals
    ]
    target = ModelMetadata.from_directory(directory).targets[0]
    assert scores[0] != scores[1]
    assert all(target.low <= score <= target.high for score in scores)


@pytest.mark.network
def test_encoder_states_exclude_whisper_padding():
    import torch

    from optenh.neural.features import compute_encoder_states

    waveforms = torch.tensor(load_speech()[None, : 2 * FS]).float()

    states = compute_encoder_states(waveforms, "openai/whisper-tiny", "cpu")

    # Two seconds are 50 frame pairs. The model has an embedding and four layers of size 384.
    assert states.shape == (1, 50, 5, 384)


def test_train_predictor_rejects_missing_encoder(tmp_path):
    config = {"target": "stoi", "model": {"features": "encoder", "encoder": "./no/such/directory"}}

    with pytest.raises(optenh.InputError, match=r"cannot load \./no/such/directory"):
        optenh.train_predictor(config, tmp_path)


def test_validation_split_holds_out_entire_talkers(model_directory):
    examples = pandas.read_csv(model_directory / "examples.csv")

    assert examples.is_held_out.any()
    assert examples.groupby("talker").is_held_out.nunique().max() == 1


def test_training_logs_history_to_mlflow(model_directory):
    from mlflow import MlflowClient

    (run,) = search_mlflow_runs(model_directory.parent, "small")
    client = MlflowClient(f"sqlite:///{model_directory.parent / 'mlflow.db'}")

    logged_metrics = client.get_metric_history(run.info.run_id, "held_out_rmse")

    history = pandas.read_csv(model_directory / "curves.csv")
    assert [metric.value for metric in logged_metrics] == pytest.approx(list(history.held_out_rmse))
    assert run.info.status == "FINISHED"
    assert run.data.params["target"] == "stoi"


def test_training_selects_epoch_with_lowest_validation_rmse(model_directory):
    history = pandas.read_csv(model_directory / "curves.csv")

    selected_epoch = ModelMetadata.from_directory(model_directory).training["epoch"]

    assert selected_epoch == history.held_out_rmse.idxmin() + 1


def test_resumed_training_reproduces_weights_of_uninterrupted_training(
    interrupted_model_directory, model_directory, cached_config, tmp_path
):
    optenh.train_predictor(cached_config, tmp_path, quiet=True)

    resumed_weights = (interrupted_model_directory / "model.safetensors").read_bytes()
    assert resumed_weights == (model_directory / "model.safetensors").read_bytes()


def test_score_rejects_interrupted_model(interrupted_model_directory):
    with pytest.raises(optenh.InputError, match="not fully trained"):
        optenh.score(load_speech(), FS, measures=interrupted_model_directory)


@pytest.mark.usefixtures("interrupted_model_directory")
def test_resume_rejects_changed_config(cached_config, tmp_path):
    with pytest.raises(optenh.InputError, match="epochs changed from 20 to 9"):
        optenh.train_predictor(cached_config | {"epochs": 9}, tmp_path)


def test_train_predictor_returns_finished_model(model_directory_copy, training_config, tmp_path):
    assert optenh.train_predictor(training_config, tmp_path) == model_directory_copy


@pytest.mark.usefixtures("model_directory_copy")
def test_train_predictor_rejects_finished_model_with_different_config(training_config, tmp_path):
    with pytest.raises(optenh.InputError, match="different model: seed changed from 0 to 1"):
        optenh.train_predictor(training_config | {"seed": 1}, tmp_path)


def test_training_stops_early_without_validation_improvement(cached_config, tmp_path, monkeypatch):
    validation_rmse = iter([0.3, 0.2, 0.25, 0.21, 0.1])
    monkeypatch.setattr(
        "optenh.predictors.trainer.Trainer._compute_validation_metrics",
        lambda _: {"held_out_rmse": next(validation_rmse), "held_out_pearson": 0.5},
    )

    directory = optenh.train_predictor(cached_config | {"patience": 2}, tmp_path, quiet=True)

    assert len(pandas.read_csv(directory / "curves.csv")) == 4
    assert ModelMetadata.from_directory(directory).training["epoch"] == 2
