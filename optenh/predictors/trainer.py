"""Gradient descent on cached features, one epoch at a time."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas
import torch
from torch import Tensor
from torch.nn import functional

from optenh.errors import StudyError
from optenh.neural.config import ModelMetadata
from optenh.neural.network import NetworkOutput, PredictorNetwork
from optenh.predictors.config import TrainingConfig
from optenh.predictors.feature_cache import load_batch
from optenh.stats.correlation import compute_pearson

WARM_UP_FRACTION = 0.05
WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 1.0
HUBER_DELTA = 0.5  # In standard deviations of the labels.
MAX_LENGTH_JITTER_FACTOR = 1.05
CENTER_CROP_POSITION = 0.5

type EpochMetrics = dict[str, float]  # The columns of curves.csv, and MLflow's metric names.


class Trainer:
    """Trains a new network with AdamW and early stopping.

    The random state of an epoch depends only on the seed and the epoch index, so a resumed
    training gives the same weights as an uninterrupted one.

    Args:
        config: The loss, schedule and seed.
        metadata: The architecture and the targets.
        examples: The table from `cache_features`, with the boolean column `is_held_out`.
        device: The PyTorch device.

    Attributes:
        history: `loss`, `held_out_rmse` and `held_out_pearson` of each completed epoch.
        best_weights: The state dict with the lowest validation RMSE, on the CPU.
        steps_per_epoch: The number of training batches.
    """

    def __init__(
        self,
        config: TrainingConfig,
        metadata: ModelMetadata,
        examples: pandas.DataFrame,
        device: str,
    ) -> None:
        self._config = config
        self._targets = metadata.targets
        self._device = device
        system_classes, _ = pandas.factorize(examples["kind"], sort=True)
        examples = examples.assign(system_class=system_classes)
        self._training_rows = examples[~examples["is_held_out"]]
        self._validation_rows = examples[examples["is_held_out"]]
        torch.manual_seed(config.seed)
        self._network = PredictorNetwork(metadata).to(device)
        self._optimizer = torch.optim.AdamW(
            self._network.parameters(), weight_decay=WEIGHT_DECAY, fused=True
        )
        self.history: list[EpochMetrics] = []
        self.best_weights: dict[str, Tensor] = {}
        self.steps_per_epoch = math.ceil(len(self._training_rows) / config.batch)

    @property
    def best_epoch_index(self) -> int:
        """The index in `history` of the lowest validation RMSE."""
        return int(np.argmin([metrics["held_out_rmse"] for metrics in self.history]))

    @property
    def is_finished(self) -> bool:
        """Whether the epoch limit is reached, or early stopping applies."""
        if not self.history:
            return False
        epoch_count = len(self.history)
        epochs_since_best = epoch_count - 1 - self.best_epoch_index
        return epoch_count >= self._config.epochs or epochs_since_best >= self._config.patience

    def get_state(self) -> dict[str, Any]:
        """Return all that is needed to resume. The keys are stored in `checkpoint.pt`."""
        return {
            "weights": self._network.state_dict(),
            "optimiser": self._optimizer.state_dict(),
            "curves": self.history,
            "best": self.best_weights,
        }

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Resume from the result of `get_state`."""
        self._network.load_state_dict(state["weights"])
        self._optimizer.load_state_dict(state["optimiser"])
        self.history = state["curves"]
        self.best_weights = state["best"]

    def train_epoch(self, on_step: Callable[[], None]) -> None:
        """Train for one epoch, calling `on_step` after each batch, then update `history`."""
        epoch_index = len(self.history)
        rng = np.random.default_rng([self._config.seed, epoch_index])
        torch.manual_seed(int(rng.integers(2**62)))
        self._network.train()
        losses = []
        for step_index, batch in enumerate(self._create_batches(self._training_rows, rng)):
            learning_rate = self._compute_learning_rate(epoch_index, step_index)
            losses.append(self._train_step(batch, learning_rate, crop_position=rng.random()))
            on_step()
        if not np.isfinite(losses).all():
            raise StudyError(
                f"training diverged in epoch {epoch_index + 1}: the loss is not finite. Set a "
                f"learning_rate below {self._config.learning_rate}, and a different name"
            )
        self.history.append({"loss": float(np.mean(losses))} | self._compute_validation_metrics())
        if self.best_epoch_index == epoch_index:
            weights = self._network.state_dict()
            self.best_weights = {name: values.cpu().clone() for name, values in weights.items()}

    def _compute_learning_rate(self, epoch_index: int, step_index: int) -> float:
        """Return the rate of a schedule with linear warm-up, then linear decay to zero."""
        progress = (epoch_index + (step_index + 0.5) / self.steps_per_epoch) / self._config.epochs
        warm_up_factor = progress / WARM_UP_FRACTION
        decay_factor = (1 - progress) / (1 - WARM_UP_FRACTION)
        return self._config.learning_rate * min(warm_up_factor, decay_factor)

    def _train_step(
        self, batch: pandas.DataFrame, learning_rate: float, crop_position: float
    ) -> float:
        """Update the weights once, and return the loss."""
        self._optimizer.param_groups[0]["lr"] = learning_rate
        loss = self._compute_loss(self._run_network(batch, crop_position), batch)
        self._optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        self._optimizer.step()
        return loss.item()

    def _create_batches(
        self, rows: pandas.DataFrame, rng: np.random.Generator
    ) -> list[pandas.DataFrame]:
        """Return batches of rows with similar lengths, in random order.

        The jitter varies the batches between epochs. It is shared by the outputs of one input,
        which therefore stay adjacent, as the within-input loss requires.
        """
        input_indices, inputs = pandas.factorize(rows["input"])
        jitter = rng.uniform(1, MAX_LENGTH_JITTER_FACTOR, len(inputs))
        jittered_lengths = rows["frames"] * jitter[input_indices]
        sorted_rows = rows.iloc[np.argsort(jittered_lengths, kind="stable")]
        batch_size = self._config.batch
        starts = rng.permutation(range(0, len(rows), batch_size))
        return [sorted_rows.iloc[start : start + batch_size] for start in starts]

    def _run_network(self, batch: pandas.DataFrame, crop_position: float) -> NetworkOutput:
        features = load_batch(batch, crop_position)
        return self._network({name: values.to(self._device) for name, values in features.items()})

    def _compute_loss(self, output: NetworkOutput, batch: pandas.DataFrame) -> Tensor:
        """Return the weighted sum of the utterance, frame, within-input and system losses."""
        weights = self._config.loss
        means = [target.mean for target in self._targets]
        stds = [target.spread for target in self._targets]
        labels = output.scores.new_tensor((np.array(list(batch["labels"])) - means) / stds)
        errors = output.scores - labels
        utterance_loss = self._compute_regression_loss(errors)
        frame_loss = self._compute_regression_loss(output.frame_scores - labels[:, None, None])
        loss = utterance_loss + weights.frame * frame_loss

        input_indices, _ = pandas.factorize(batch["input"])
        is_same_input = errors.new_tensor(np.equal.outer(input_indices, input_indices))
        input_mean_errors = is_same_input @ errors / is_same_input.sum(dim=1, keepdim=True)
        loss += weights.within * self._compute_regression_loss(errors - input_mean_errors)

        if output.system_logits is not None:
            classes = torch.tensor(batch["system_class"].to_numpy(), device=self._device)
            loss += weights.system * functional.cross_entropy(output.system_logits, classes)
        return loss

    def _compute_regression_loss(self, errors: Tensor) -> Tensor:
        """Return the mean loss of `errors`, shape (..., targets), with the targets weighted."""
        if self._config.loss.utterance == "huber":
            # The factor makes it equal to the squared error near zero.
            losses = 2 * functional.huber_loss(
                errors, torch.zeros_like(errors), reduction="none", delta=HUBER_DELTA
            )
        else:
            losses = errors**2
        target_weights = [1, self._config.loss.second][: len(self._targets)]
        return (losses * losses.new_tensor(target_weights)).sum(dim=-1).mean()

    @torch.no_grad()
    def _compute_validation_metrics(self) -> EpochMetrics:
        """Return the RMSE and the Pearson correlation of the first target."""
        self._network.eval()
        batches = self._create_batches(self._validation_rows, np.random.default_rng(0))
        outputs = [self._run_network(batch, CENTER_CROP_POSITION) for batch in batches]
        z_scores = torch.cat([output.scores[:, 0] for output in outputs]).cpu().numpy()
        target = self._targets[0]
        predictions = target.mean + target.spread * z_scores.astype(float)
        predictions = np.clip(predictions, target.low, target.high)
        labels = np.array([row_labels[0] for batch in batches for row_labels in batch["labels"]])
        return {
            "held_out_rmse": float(np.sqrt(np.mean((predictions - labels) ** 2))),
            "held_out_pearson": float(np.nan_to_num(compute_pearson(predictions, labels))),
        }
