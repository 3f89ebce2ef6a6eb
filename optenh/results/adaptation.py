"""Selecting one of a study's feasible trials for a recording that has no reference.

For each trial, a linear regression predicts its improvement over the exported parameters from blind
T60 and SNR estimates. It is fitted on the tuning scenes. A trial replaces the exported parameters
only if its predicted improvement exceeds the standard error of that prediction.

Alternatively, a non-intrusive measure scores the best few trials on excerpts of the recording.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, Self

import numpy as np

from optenh.audio import Signal
from optenh.audio.stft import HOP_S
from optenh.enhancers import Params
from optenh.enhancers.dsp.blind_estimates import compute_blind_features, estimate_blind_features
from optenh.errors import InputError
from optenh.evaluation.scoring import Amplification, OutputScorer
from optenh.hearing import Listener
from optenh.measures import Measure
from optenh.measures.api import select_measure_configs
from optenh.search.trial import TrialRecord
from optenh.study.config import StudyConfig
from optenh.study.preset import Preset
from optenh.study.summary import StudySummary

FEATURE_NAMES = ("t60", "snr")
MIN_REGRESSION_SCENE_COUNT = 8
STANDARD_ERROR_MULTIPLIER = 1.0
EXCERPT_DURATION_S = 15
MAX_EXCERPT_COUNT = 9
MAX_SCORED_TRIAL_COUNT = 8  # When a measure selects the trial.
STREAM_WINDOW_S = 5  # A stream estimates the features from this much recent audio.
UPDATES_PER_SELECTION = 4  # A stream updates about four times a second.

type Features = Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class ParameterChoice:
    """The trial that was selected for a recording. The fields are the keys of `adapt --json`.

    Attributes:
        trial: The trial's number.
        params: Its parameter values.
        t60: The blind estimate of the reverberation time, in seconds.
        snr: The blind estimate of the SNR, in dB.
        reason: Why the trial was selected, as a sentence.
    """

    trial: int
    params: Params
    t60: float
    snr: float
    reason: str


class ImprovementRegression:
    """An ordinary least squares fit of each trial's improvement to the scenes' features.

    Args:
        features: Shape (scenes, features).
        improvements: Shape (scenes, trials).
    """

    def __init__(self, features: np.ndarray, improvements: np.ndarray) -> None:
        scene_count = len(features)
        design_matrix = np.column_stack([np.ones(scene_count), features])
        self._feature_bounds = (features.min(axis=0), features.max(axis=0))
        self._inverse_gram = np.linalg.pinv(design_matrix.T @ design_matrix)
        self._coefficients = self._inverse_gram @ design_matrix.T @ improvements
        residuals = improvements - design_matrix @ self._coefficients
        degrees_of_freedom = max(scene_count - design_matrix.shape[1], 1)
        self._residual_std = np.sqrt(np.sum(residuals**2, axis=0) / degrees_of_freedom)

    def predict(self, features: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Return the predicted improvements and their standard errors, each of shape (trials,).

        `features` are clipped to the range of the fitted scenes, to avoid extrapolation.
        """
        regressors = np.array([1, *np.clip(features, *self._feature_bounds)])
        leverage = regressors @ self._inverse_gram @ regressors
        return regressors @ self._coefficients, self._residual_std * np.sqrt(leverage)


class ParameterSelector:
    """Selects a feasible trial of a study for a recording.

    Args:
        study: The study's configuration.
        trials: The trials of the selected enhancer.
        exported_trial: The trial whose parameters the study exported.
        scene_features: The blind `t60` and `snr` of each tuning scene.

    Attributes:
        exported_trial: It is selected unless another trial is predicted to be better.
        candidates: The feasible trials.
    """

    def __init__(
        self,
        study: StudyConfig,
        *,
        trials: Sequence[TrialRecord],
        exported_trial: TrialRecord,
        scene_features: Sequence[Features],
    ) -> None:
        self.exported_trial = exported_trial
        self.candidates = [trial for trial in trials if trial.is_feasible]
        self._study = study
        self._has_enough_scenes = len(scene_features) >= MIN_REGRESSION_SCENE_COUNT

        measure = study.adaptation_measure
        exported_scores = np.array(exported_trial.scores[measure.name], float)
        candidate_scores = np.array([t.scores[measure.name] for t in self.candidates], float)
        self._regression = ImprovementRegression(
            features=np.array([_to_feature_vector(features) for features in scene_features]),
            improvements=measure.direction * (candidate_scores - exported_scores).T,
        )

    @classmethod
    def from_summary(
        cls, study: StudyConfig, summary: StudySummary, trials: Sequence[TrialRecord]
    ) -> Self:
        """Return the selector of a finished study. `trials` are the selected enhancer's."""
        exported_trial = trials[summary.exported_trial]
        return cls(
            study, trials=trials, exported_trial=exported_trial, scene_features=summary.blind
        )

    def select_for_recording(
        self,
        read_samples: Callable[[int, int], Signal],
        *,
        sample_count: int,
        fs: int,
        preset: Preset,
        measure: Any = None,
    ) -> ParameterChoice:
        """Select one trial for an entire recording, from evenly spaced excerpts.

        Args:
            read_samples: Returns the samples from a start index to an end index, shape
                (samples, channels).
            sample_count: The length of the recording.
            fs: Sample rate in Hz.
            preset: Provides the enhancer, the microphone positions and the listener.
            measure: A non-intrusive measure to select by, in any form that `optenh.score` takes.
                By default, the regression on blind features selects.
        """
        excerpt_length = EXCERPT_DURATION_S * fs
        excerpt_count = min(ceil(sample_count / excerpt_length), MAX_EXCERPT_COUNT)
        starts = np.linspace(0, max(sample_count - excerpt_length, 0), excerpt_count, dtype=int)
        estimates = [
            estimate_blind_features(read_samples(start, start + excerpt_length), fs)
            for start in starts
        ]
        features = {
            name: float(np.median([estimate[name] for estimate in estimates]))
            for name in FEATURE_NAMES
        }
        if measure is None:
            return self.select_by_features(features)

        # Scoring is slower than feature estimation, so it uses only every third excerpt.
        scored_starts = starts[excerpt_count // 6 :: 3]
        excerpts = [read_samples(start, start + excerpt_length) for start in scored_starts]
        trial, reason = self._select_by_measure(measure, excerpts, fs, preset)
        return _create_choice(trial, features, reason)

    def select_by_features(self, features: Features) -> ParameterChoice:
        """Select a trial for blind estimates of `t60`, in seconds, and `snr`, in dB."""
        improvements, standard_errors = self._regression.predict(_to_feature_vector(features))
        lower_bounds = improvements - STANDARD_ERROR_MULTIPLIER * standard_errors
        best_index = int(lower_bounds.argmax())
        if self._has_enough_scenes and lower_bounds[best_index] > 0:
            trial = self.candidates[best_index]
            measure = self._study.adaptation_measure
            improvement = f"{measure.format_score(improvements[best_index])} {measure.label}"
            conclusion = (
                f"trial {trial.number} is predicted to gain {improvement} over the exported "
                "parameters"
            )
        else:
            trial = self.exported_trial
            conclusion = (
                f"none of the {len(self.candidates)} eligible trials is predicted to be clearly "
                "better than the exported parameters"
            )
        estimates = f"T60 of {features['t60']:.2f} s and SNR of {features['snr']:.0f} dB"
        return _create_choice(trial, features, f"At the estimated {estimates}, {conclusion}.")

    def _select_by_measure(
        self, requested_measure: Any, excerpts: Sequence[Signal], fs: int, preset: Preset
    ) -> tuple[TrialRecord, str]:
        """Return the trial with the best mean score on `excerpts`, and the reason."""
        study_listeners = self._study.listeners.create_listeners()
        if preset.pipeline.has_compressor or len(study_listeners) > 1:
            listener = preset.listener
        else:
            listener = study_listeners[0]
        measure = _resolve_single_measure(requested_measure, fs, listener)
        excerpts = [excerpt for excerpt in excerpts if excerpt[:, 0].any()]
        if not excerpts:
            raise InputError(f"the recording is silent, so {measure.name} can't select a trial")

        trials = self._list_best_trials()
        scores = [
            score_trials(trials, excerpt, fs=fs, preset=preset, measure=measure, listener=listener)
            for excerpt in excerpts
        ]
        means = np.mean(scores, axis=0)
        best_index = int((measure.direction * means).argmax())
        reason = (
            f"Trial {trials[best_index].number} has the best {measure.label} of {len(trials)} "
            f"eligible trials: {measure.format_score(means[best_index])}, against "
            f"{measure.format_score(means[0])} for the exported parameters."
        )
        return trials[best_index], reason

    def _list_best_trials(self) -> list[TrialRecord]:
        """Return the exported trial, followed by the best other candidates on the tuning scenes."""
        others = [t for t in self.candidates if t.number != self.exported_trial.number]
        others.sort(key=self._study.problem.scalarize_objectives, reverse=True)
        return [self.exported_trial, *others][:MAX_SCORED_TRIAL_COUNT]


class StreamAdapter:
    """Selects a trial about once a second while a stream runs.

    Args:
        selector: Selects a trial from blind features.
        changes: Each change of trial is appended to it as (time in seconds, choice).
    """

    def __init__(
        self,
        selector: ParameterSelector,
        changes: list[tuple[float, ParameterChoice]] | None = None,
    ) -> None:
        self._selector = selector
        self._changes = changes
        self._trial_number = selector.exported_trial.number
        self._update_count = 0

    def select_params(self, band_powers: np.ndarray, time_s: float) -> Params | None:
        """Handle one update of the stream, and return the parameters to use or None to keep them.

        Args:
            band_powers: Those of the recent frames, shape (frames, bands).
            time_s: The duration of the audio that the stream has processed.
        """
        self._update_count += 1
        # The first selection waits for two periods, so that the estimates have enough audio.
        is_warmed_up = self._update_count >= 2 * UPDATES_PER_SELECTION
        if not is_warmed_up or self._update_count % UPDATES_PER_SELECTION != 0:
            return None
        window_frames = round(STREAM_WINDOW_S / HOP_S)
        features = compute_blind_features(band_powers[-window_frames:])
        choice = self._selector.select_by_features(features)
        if choice.trial != self._trial_number and self._changes is not None:
            self._changes.append((time_s, choice))
        self._trial_number = choice.trial
        return choice.params


def score_trials(
    trials: Sequence[TrialRecord],
    excerpt: Signal,
    *,
    fs: int,
    preset: Preset,
    measure: Measure,
    listener: Listener,
) -> list[float]:
    """Enhance an excerpt with each trial's parameters, and score it as a study does.

    Args:
        trials: The trials to score.
        excerpt: The unprocessed audio, shape (samples, channels).
        fs: Sample rate in Hz.
        preset: Provides the enhancer and the microphone positions.
        measure: A non-intrusive measure.
        listener: The listener, for a measure that takes one.
    """
    pipeline = preset.pipeline
    process = pipeline.without_compressor.prepare(excerpt, fs, preset.mics)
    scorer = OutputScorer(
        input_signal=excerpt[:, : pipeline.mode.output_channel_count],
        reference=None,
        fs=fs,
        listeners=[listener],
    )
    amplification = Amplification.COMPRESSOR if pipeline.has_compressor else Amplification.NALR
    scores = []
    for trial in trials:
        output = process(trial.params)
        trial_scores = scorer.compute_scores(
            output, {measure.name: measure}, amplification, trial.params
        )
        scores.append(trial_scores[measure.name])
    return scores


def _resolve_single_measure(requested_measure: Any, fs: int, listener: Listener) -> Measure:
    configs = select_measure_configs(
        requested_measure, has_reference=False, fs=fs, listener=listener
    )
    if len(configs) > 1:
        names = ", ".join(config.name for config in configs)
        raise InputError(f"measure: expected one measure to select by, got {names}")
    return configs[0].measure


def _to_feature_vector(features: Features) -> list[float]:
    return [features[name] for name in FEATURE_NAMES]


def _create_choice(trial: TrialRecord, features: Features, reason: str) -> ParameterChoice:
    return ParameterChoice(
        trial=trial.number,
        params=trial.params,
        t60=features["t60"],
        snr=features["snr"],
        reason=reason,
    )
