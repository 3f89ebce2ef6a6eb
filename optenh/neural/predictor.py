"""Loading and running a trained model. It runs on the CPU, where scores are reproducible."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from optenh.audio import Signal
from optenh.errors import SetupError
from optenh.hearing import Listener
from optenh.neural.config import METADATA_FILE, WEIGHTS_FILE, ModelMetadata
from optenh.neural.features import Features, extract_features
from optenh.neural.network import PredictorNetwork


class Predictor:
    """The trained model in `model_directory`.

    Attributes:
        metadata: The content of its `model.yaml`.
    """

    def __init__(self, model_directory: Path) -> None:
        self.metadata = ModelMetadata.from_directory(model_directory)
        # Weight initialisation would otherwise advance the caller's random generator.
        with torch.random.fork_rng(devices=[]):
            self._network = PredictorNetwork(self.metadata).eval()
        weights_path = model_directory / WEIGHTS_FILE
        try:
            self._network.load_state_dict(load_file(weights_path))
        except SafetensorError, RuntimeError:
            raise SetupError(
                f"{weights_path} is corrupt or does not match {METADATA_FILE}; restore it"
            ) from None

    @torch.no_grad()
    def predict_score(self, signal: Signal, listener: Listener) -> float:
        """Return the predicted value of the first target, clipped to its range.

        Args:
            signal: Processed audio at 16 kHz, shape (samples, channels).
            listener: The audiogram and calibration, if the model takes an audiogram.
        """
        segments = extract_features(signal, listener, self.metadata.model)
        z_score = np.mean([self._predict_z_score(features) for features in segments])
        target = self.metadata.targets[0]
        return float(np.clip(target.mean + target.spread * z_score, target.low, target.high))

    def _predict_z_score(self, features: Features) -> float:
        batch = {name: values[None] for name, values in features.items()}
        return self._network(batch).scores[0, 0].item()


def load_predictor(model_directory: Path) -> Predictor:
    """Return the model in `model_directory`, which is cached until its weights file changes."""
    weights_path = model_directory / WEIGHTS_FILE
    modification_time_ns = weights_path.stat().st_mtime_ns if weights_path.exists() else 0
    return _load_cached_predictor(model_directory, modification_time_ns)


@lru_cache(maxsize=8)
def _load_cached_predictor(model_directory: Path, modification_time_ns: int) -> Predictor:
    """`modification_time_ns` is only part of the cache key."""
    return Predictor(model_directory)
