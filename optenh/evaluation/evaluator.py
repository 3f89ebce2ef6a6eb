"""Running tasks on one scene."""

from functools import cache, cached_property
from typing import cast

import numpy as np

from optenh._internal.user_functions import reload_modules
from optenh.audio import Signal
from optenh.enhancers import Params, Processor, estimate_blind_features
from optenh.errors import InputError
from optenh.evaluation.config import EvaluationConfig
from optenh.evaluation.proxy_features import ProxyFeatureExtractor
from optenh.evaluation.scoring import Amplification, OutputScorer
from optenh.evaluation.tasks import (
    BaselineSystem,
    FeatureTask,
    ProbeTask,
    ReloadTask,
    RenderTask,
    ScoreTask,
    ScreeningResult,
    ScreeningTask,
    System,
    Task,
)
from optenh.scenes.base import SceneSpec


class SceneEvaluator:
    """Renders one scene, and caches all work on it that does not depend on the parameters.

    Attributes:
        scene: The rendered scene.
    """

    def __init__(self, scene_spec: SceneSpec, config: EvaluationConfig) -> None:
        self.scene = scene_spec.render_audio()
        self._config = config
        self._is_binaural = scene_spec.is_binaural
        self._input_signal = self.scene.mixture[:, : scene_spec.reference_channel_count]
        self._output_scorer = OutputScorer(
            input_signal=self._input_signal,
            reference=self.scene.reference,
            fs=self.scene.fs,
            listeners=config.listeners.create_listeners(),
            combine=config.listeners.combine,
            metadata=scene_spec.get_metadata(),
        )
        self._processors: dict[str, Processor] = {}

    def run_task[ResultT](self, task: Task[ResultT]) -> ResultT:
        """Return the result of `task` on this scene."""
        result: object
        match task:
            case ScoreTask():
                result = self._score_output(task, self._compute_output(task.system, task.params))
            case ScreeningTask():
                result = self._screen_output(task)
            case RenderTask():
                result = self._render_output(task)
            case FeatureTask():
                result = estimate_blind_features(self.scene.mixture, self.scene.fs)
            case ProbeTask():
                result = self._probe_enhancer(task)
            case ReloadTask():
                reload_modules()
                result = None
            case _:
                raise TypeError(f"unsupported task type: {type(task).__name__}")
        return cast(ResultT, result)

    def _score_output(self, task: ScoreTask | ScreeningTask, output: Signal) -> dict[str, float]:
        measures = {name: self._config.measures[name].measure for name in task.measure_names}
        amplification = self._get_amplification(task.system)
        return self._output_scorer.compute_scores(output, measures, amplification, task.params)

    def _screen_output(self, task: ScreeningTask) -> ScreeningResult:
        output = self._compute_output(task.system, task.params)
        scores = self._score_output(task, output)
        if not (np.isfinite(output).all() and output.any()):
            raise InputError("the output is silent or not finite, so it cannot be scored")
        scorer = self._output_scorer

        @cache
        def extract_features(takes_listener: bool) -> np.ndarray:
            render = scorer.render_for_listener if takes_listener else scorer.render_output
            signal = render(output, self._get_amplification(task.system), task.params)
            return self._feature_extractor.extract_features(signal)

        features = {
            name: extract_features(self._config.measures[name].measure.takes_listener)
            for name in task.screened_measure_names
        }
        return ScreeningResult(scores, features)

    @cached_property
    def _feature_extractor(self) -> ProxyFeatureExtractor:
        return ProxyFeatureExtractor(self._output_scorer.level_reference, self.scene.fs)

    def _render_output(self, task: RenderTask) -> Signal:
        output = self._compute_output(task.system, task.params)
        amplification = self._get_amplification(task.system)
        if task.simulate_hearing_loss:
            return self._output_scorer.render_hearing_loss(output, amplification, task.params)
        signal = self._output_scorer.render_output(output, amplification, task.params)
        return signal if self._is_binaural else signal[:, 0]

    def _probe_enhancer(self, task: ProbeTask) -> Signal | None:
        mixture = self.scene.mixture
        if task.uses_other_input:
            mixture = np.diff(mixture[::-1], axis=0)[len(mixture) // 4 :]
        enhancer = self._config.build_enhancer(task.system).without_compressor
        try:
            return enhancer.prepare(mixture, self.scene.fs, self.scene.mics)(task.params)
        except InputError:
            return None

    def _compute_output(self, system: System, params: Params) -> Signal:
        """Return the system's output before any compressor."""
        match system:
            case BaselineSystem.REFERENCE:
                return self._output_scorer.level_reference
            case BaselineSystem.UNPROCESSED | BaselineSystem.UNAIDED:
                return self._input_signal
            case _:
                return self._get_processor(system)(params)

    def _get_processor(self, enhancer_name: str) -> Processor:
        if enhancer_name not in self._processors:
            enhancer = self._config.build_enhancer(enhancer_name).without_compressor
            processor = enhancer.prepare(self.scene.mixture, self.scene.fs, self.scene.mics)
            # Searches run one at a time, so the previous enhancer's memory can be freed.
            self._processors = {enhancer_name: processor}
        return self._processors[enhancer_name]

    def _get_amplification(self, system: System) -> Amplification:
        if system == BaselineSystem.UNAIDED:
            return Amplification.NONE
        enhancer = self._config.enhancers.get(system)
        if enhancer is not None and enhancer.config.has_compressor:
            return Amplification.COMPRESSOR
        return Amplification.NALR
