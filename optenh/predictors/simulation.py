"""Examples from simulated scenes, processed with the range of parameters that a search visits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from itertools import cycle, islice

import numpy as np

from optenh.audio import Signal
from optenh.audio.signals import match_rms
from optenh.enhancers import Parameter, ProcessingMode, Processor, Value, build_enhancer
from optenh.errors import InputError, SetupError
from optenh.evaluation.scoring import (
    Amplification,
    EarScorer,
    apply_listener_processing,
    to_ear_channels,
)
from optenh.hearing import NORMAL_AUDIOGRAM, Audiogram, Listener
from optenh.measures import MeasureConfig
from optenh.neural.config import SAMPLE_RATE_HZ
from optenh.predictors.augmentation import augment_scene
from optenh.predictors.config import UNPROCESSED, DataConfig
from optenh.predictors.dataset import (
    Dataset,
    Example,
    ExampleMetadata,
    ExampleTask,
    compute_cache_key,
    describe_measures,
)
from optenh.scenes.base import SCENE_MODEL_VERSION, Scene, compute_source_digests
from optenh.scenes.dataset import create_scene_iterators
from optenh.scenes.mixing import MixedSceneSpec

SEED_STRIDE = 1_000_003  # Keeps the scene seeds of different training seeds apart.
NALR_PROBABILITY = 0.7
LEVEL_JITTER_STD_DB = 3
MAX_THRESHOLD_DB_HL = 90
UNSEARCHED_FIXED_PROBABILITY = 0.7


class SamplingStrategy(StrEnum):
    """The distribution of parameter values on the unit interval."""

    NEAR = "near"  # Normal, around the default value.
    UNIFORM = "uniform"
    EXTREME = "extreme"  # A wide normal distribution, clipped, so mostly at the bounds.


STRATEGY_PROBABILITIES = {
    SamplingStrategy.NEAR: 0.5,
    SamplingStrategy.UNIFORM: 0.3,
    SamplingStrategy.EXTREME: 0.2,
}


def create_simulated_dataset(
    config: DataConfig,
    measure_configs: Sequence[MeasureConfig],
    *,
    needs_audiogram: bool,
    seed: int,
) -> Dataset:
    """Return a lazy task for each of `config.count` scenes.

    Args:
        config: The scenes, enhancers and augmentation.
        measure_configs: The measures whose scores are the labels.
        needs_audiogram: Whether each example gets a random audiogram and hearing-aid processing.
        seed: Determines the scenes, and through them all other random choices.
    """

    def iterate_tasks() -> Iterator[ExampleTask]:
        settings = [
            SCENE_MODEL_VERSION,
            config.model_dump(exclude={"count", "speech"}),
            describe_measures(measure_configs),
        ]
        for scene_index, scene_spec in enumerate(_sample_scene_specs(config, seed)):
            source_digests = compute_source_digests([scene_spec])
            yield ExampleTask(
                cache_key=compute_cache_key(
                    settings, needs_audiogram, seed, scene_index, source_digests
                ),
                create_examples=partial(
                    _simulate_examples,
                    scene_spec,
                    config,
                    measure_configs,
                    needs_audiogram=needs_audiogram,
                ),
            )

    return Dataset(tasks=iterate_tasks(), task_count=config.count)


def _sample_scene_specs(config: DataConfig, seed: int) -> Iterator[MixedSceneSpec]:
    """Sample from each scene configuration in rotation.

    Both the tuning and the test talkers are used, since training makes its own validation split.
    None is augmented here, because `DataConfig.vary` controls that.
    """
    iterators: list[Iterator[MixedSceneSpec]] = []
    for index, scene_config in enumerate(config.scenes):
        if config.speech:
            scene_config = scene_config.model_copy(update={"speech": config.speech})
        iterators += create_scene_iterators(scene_config, SEED_STRIDE * (seed + 1) + index).values()
    scene_specs = islice(map(next, cycle(iterators)), config.count)
    return (replace(scene_spec, is_speech_augmented=False) for scene_spec in scene_specs)


def _simulate_examples(
    scene_spec: MixedSceneSpec,
    config: DataConfig,
    measure_configs: Sequence[MeasureConfig],
    *,
    needs_audiogram: bool,
) -> list[Example]:
    """Render one scene, and return up to `config.versions` labelled outputs of it."""
    rng = np.random.default_rng([scene_spec.seed, 1])
    if config.vary:
        scene = augment_scene(scene_spec, config.seconds, rng).render_audio()
    else:
        scene = _truncate_speech(scene_spec, config.seconds).render_audio()
    processor = _SceneProcessor(scene, ProcessingMode(binaural=scene_spec.is_binaural))
    reference = to_ear_channels(np.asarray(scene.reference))
    labeler = _SceneLabeler(reference, measure_configs)
    enhancer_names = _sample_enhancer_names(scene, config, rng)
    examples = []
    for index, enhancer_name in enumerate(enhancer_names):
        is_repeated_input = enhancer_name == UNPROCESSED and UNPROCESSED in enhancer_names[:index]
        if is_repeated_input and not needs_audiogram:
            continue  # It would duplicate an earlier example.
        output = match_rms(processor.process_with_random_params(enhancer_name, rng), reference)
        listener = Listener()
        if needs_audiogram:
            listener = Listener(audiogram=_sample_audiogram(rng)).calibrate_to(reference)
            output = _apply_random_amplification(output, listener, rng)
        try:
            labels = labeler.compute_labels(output, listener)
        except SetupError:
            raise
        except InputError:  # Too little speech remains for a measure.
            continue
        system = f"{enhancer_name} {scene_spec.seed} {index}"
        metadata = ExampleMetadata(
            talker=scene_spec.talker,
            input=str(scene_spec.seed),
            room=str(scene_spec.get_metadata().get("room", scene_spec.seed)),
            kind=enhancer_name,
            system=system,
            listener=system if needs_audiogram else "",  # Each output has a new audiogram.
        )
        signal = output.astype(np.float32)
        examples.append(Example(signal=signal, listener=listener, labels=labels, metadata=metadata))
    return examples


class _SceneProcessor:
    """Enhances one scene. Each enhancer is prepared once, on first use."""

    def __init__(self, scene: Scene, mode: ProcessingMode) -> None:
        self._scene = scene
        self._mode = mode
        self._processors: dict[str, Processor] = {}

    def process_with_random_params(self, enhancer_name: str, rng: np.random.Generator) -> Signal:
        """Return the output of an enhancer or of `UNPROCESSED`, shape (samples, ears)."""
        scene = self._scene
        if enhancer_name == UNPROCESSED:
            return scene.mixture[:, : self._mode.output_channel_count]
        enhancer = build_enhancer(enhancer_name, self._mode)
        if enhancer_name not in self._processors:
            processor = enhancer.prepare(scene.mixture, SAMPLE_RATE_HZ, scene.mics)
            self._processors[enhancer_name] = processor
        params = _sample_params(enhancer.parameters, rng)
        return to_ear_channels(self._processors[enhancer_name](params))


class _SceneLabeler:
    """Scores the outputs of one scene. A monaural measure scores the left ear only."""

    def __init__(self, reference: Signal, measure_configs: Sequence[MeasureConfig]) -> None:
        self._reference = reference
        self._measure_configs = measure_configs
        self._scorers: list[EarScorer] = []

    def compute_labels(self, output: Signal, listener: Listener) -> list[float]:
        """Return each measure's score of `output`, shape (samples, ears)."""
        # Created here, so that an unscorable reference raises like an unscorable output.
        if not self._scorers:
            self._scorers = [
                EarScorer(config.measure, self._reference, SAMPLE_RATE_HZ, ear_count=1)
                for config in self._measure_configs
            ]
        return [scorer.compute_score(output, listener) for scorer in self._scorers]


def _truncate_speech(scene_spec: MixedSceneSpec, max_duration_s: float) -> MixedSceneSpec:
    speech = scene_spec.speech
    samples = speech.samples[: round(max_duration_s * speech.fs)]
    return replace(scene_spec, speech=replace(speech, samples=samples))


def _sample_enhancer_names(scene: Scene, config: DataConfig, rng: np.random.Generator) -> list[str]:
    """Draw `config.versions` names by weight. Beamformers are excluded for a single microphone."""
    has_array = scene.mics is not None and len(scene.mics) > 1
    names = [name for name in config.enhancers if has_array or "mvdr" not in name] or [UNPROCESSED]
    weights = np.array([config.enhancers.get(name, 1) for name in names])
    return rng.choice(names, config.versions, p=weights / weights.sum()).tolist()


def _sample_params(parameters: dict[str, Parameter], rng: np.random.Generator) -> dict[str, Value]:
    """Draw a strategy, then a value for each parameter with that strategy."""
    strategies = list(STRATEGY_PROBABILITIES)
    strategy = strategies[rng.choice(len(strategies), p=list(STRATEGY_PROBABILITIES.values()))]
    params = {}
    for name, parameter in parameters.items():
        is_fixed = not parameter.is_searched_by_default and (
            strategy is SamplingStrategy.NEAR
            or rng.random() < UNSEARCHED_FIXED_PROBABILITY
            or name.startswith("wpe.")
        )
        if is_fixed:
            params[name] = parameter.default
        elif parameter.choices:
            params[name] = parameter.choices[rng.integers(len(parameter.choices))]
        else:
            params[name] = _sample_numeric_value(parameter, strategy, rng)
    return params


def _sample_numeric_value(
    parameter: Parameter, strategy: SamplingStrategy, rng: np.random.Generator
) -> Value:
    # All three are drawn. Changing the draws would change the examples of every seed.
    positions = {
        SamplingStrategy.NEAR: parameter.to_unit_interval(parameter.default) + rng.normal(0, 0.2),
        SamplingStrategy.UNIFORM: rng.random(),
        SamplingStrategy.EXTREME: rng.normal(0.5, 1.5),
    }
    value = parameter.from_unit_interval(np.clip(positions[strategy], 0, 1))
    if parameter.step:
        value = parameter.low + parameter.step * round((value - parameter.low) / parameter.step)
    return parameter.validate_value(min(max(value, parameter.low), parameter.high))


def _sample_audiogram(rng: np.random.Generator) -> Audiogram:
    """Return a symmetric audiogram, flat or sloping, from normal hearing to a severe loss."""
    frequencies = NORMAL_AUDIOGRAM.frequencies
    slope_shape = np.linspace(0, 1, len(frequencies)) ** rng.uniform(0.6, 2)
    flat_loss_db = rng.uniform(-5, 50)
    sloping_loss_db = rng.uniform(-5, 60) * slope_shape
    loss_db = flat_loss_db + sloping_loss_db + rng.normal(0, 5, len(frequencies))
    severity = min(rng.uniform(0, 5), 1)  # Scales one in five towards normal hearing.
    thresholds_db = np.round(loss_db * severity).clip(0, MAX_THRESHOLD_DB_HL).tolist()
    return Audiogram(frequencies=frequencies, left=thresholds_db, right=thresholds_db)


def _apply_random_amplification(
    signal: Signal, listener: Listener, rng: np.random.Generator
) -> Signal:
    """Apply NAL-R with the probability `NALR_PROBABILITY`, then a random broadband gain."""
    amplification = Amplification.NALR if rng.random() < NALR_PROBABILITY else Amplification.NONE
    amplified = apply_listener_processing(signal, SAMPLE_RATE_HZ, listener, amplification)
    return amplified * 10 ** (rng.normal(0, LEVEL_JITTER_STD_DB) / 20)
