"""Sampling the scenes of a study. The two splits share no talker, room or noise recording."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path

import numpy as np

from optenh.errors import InputError
from optenh.scenes.base import SceneSpec, Split, collect_warnings, compute_source_digests
from optenh.scenes.clips import Clip
from optenh.scenes.config import (
    BUILTIN,
    BUILTIN_NOISES,
    NOISE_INTERFERER,
    SOURCE_KEYWORDS,
    TALKER_INTERFERER,
    ConditionConfig,
    SceneConfig,
)
from optenh.scenes.measured import MeasuredPosition, sample_measured_scene, split_measured_rirs
from optenh.scenes.mixing import CommonSceneFields, Interferer, MixedSceneSpec, sample_seed
from optenh.scenes.noise import NoiseSource, split_audio_recordings, split_noise_sources
from optenh.scenes.simulated import sample_simulated_scene
from optenh.scenes.speech import Talker, check_speech_bandwidth, split_talkers

# The default distribution of `ConditionConfig.point_noise`.
POINT_NOISE_PROBABILITY = 0.5
POINT_NOISE_FRACTION_RANGE = (0.2, 0.9)


@dataclass(frozen=True)
class SceneSplits:
    """The tuning and test scenes of a study.

    Attributes:
        tune: The scenes that the search is evaluated on.
        test: The held-out scenes.
        simulated_fallback: If these scenes are recordings without references, simulated scenes
            for the same array, on which intrusive measures are computed. Otherwise None.
        is_simulated_fallback: Whether this object is the `simulated_fallback` of another.
        warnings: What was reported about the sources during sampling, in full sentences.
    """

    tune: list[SceneSpec]
    test: list[SceneSpec]
    simulated_fallback: SceneSplits | None = None
    is_simulated_fallback: bool = False
    warnings: list[str] = field(default_factory=list)

    def get_splits_for_measure(self, needs_reference: bool | None) -> SceneSplits:
        """Return the scenes for a measure with the given `Measure.needs_reference`."""
        return self.simulated_fallback if needs_reference and self.simulated_fallback else self

    def compute_digests(self) -> dict[str, str]:
        """Return a digest of the source audio for each configuration key, fallback included."""
        digests = compute_source_digests(self.tune + self.test)
        if self.simulated_fallback:
            digests |= self.simulated_fallback.compute_digests()
        return digests


@dataclass(frozen=True, kw_only=True)
class _SplitSources:
    """The audio that belongs to one split. All iterators are infinite.

    Attributes:
        talkers: The target talkers, who are also the interfering ones.
        noises: One source for each scene.
        interferers: Segments of the user's audio, by the path that conditions name.
        measured_rirs: None if the rooms are simulated.
    """

    talkers: list[Talker]
    noises: Iterator[NoiseSource]
    interferers: Mapping[str, Iterator[Clip]]
    measured_rirs: Iterator[MeasuredPosition] | None


def sample_scene_splits(config: SceneConfig, seed: int) -> SceneSplits:
    """Return the specifications of a study's scenes, without rendering them.

    Increasing the size of a split appends scenes to it, and changes no existing scene.

    Raises:
        InputError: The speech, noise, RIRs, recordings or room geometry are unusable.
    """
    with collect_warnings() as warnings:
        sample_splits = _sample_recorded_splits if config.recordings else _sample_mixed_splits
        splits = sample_splits(config, seed)
    return replace(splits, warnings=warnings)


def create_scene_iterators(config: SceneConfig, seed: int) -> dict[Split, Iterator[MixedSceneSpec]]:
    """Return an infinite iterator for each split, of scenes in simulated or measured rooms."""
    talker_rng, tune_rng, test_rng, rir_rng, noise_rng = np.random.default_rng(seed).spawn(5)
    talkers = split_talkers(config.speech, talker_rng)
    rirs = split_measured_rirs(config, rir_rng) if config.responses else {}
    # Equal generators split a path alike, whether it is named as the noise or as an interferer.
    noises = split_noise_sources(config.noise, deepcopy(noise_rng))
    interferers = {
        path: split_audio_recordings(Path(path), "interferer", deepcopy(noise_rng))
        for path in dict.fromkeys(condition.interferer for condition in config.conditions)
        if path and path not in SOURCE_KEYWORDS["interferer"]
    }
    iterators = {}
    for split, rng in ((Split.TUNE, tune_rng), (Split.TEST, test_rng)):
        sources = _SplitSources(
            talkers=talkers[split],
            noises=noises[split],
            interferers={path: segments[split] for path, segments in interferers.items()},
            measured_rirs=rirs.get(split),
        )
        iterators[split] = _generate_scenes(config, split, sources, rng)
    return iterators


def _sample_recorded_splits(config: SceneConfig, seed: int) -> SceneSplits:
    from optenh.scenes.recorded import split_recordings  # Imports pandas.

    assert config.recordings
    recordings = split_recordings(Path(config.recordings), config, np.random.default_rng(seed))
    fallback = None
    if not recordings[Split.TUNE][0].has_reference:
        fallback = replace(_sample_mixed_splits(config, seed), is_simulated_fallback=True)
    return SceneSplits(recordings[Split.TUNE], recordings[Split.TEST], simulated_fallback=fallback)


def _sample_mixed_splits(config: SceneConfig, seed: int) -> SceneSplits:
    iterators = create_scene_iterators(config, seed)
    tune = list(islice(iterators[Split.TUNE], config.tune))
    test = list(islice(iterators[Split.TEST], config.test))
    check_speech_bandwidth([spec.speech for spec in tune + test], config.sample_rate)
    return SceneSplits(tune=[*tune], test=[*test])


def _generate_scenes(
    config: SceneConfig, split: Split, sources: _SplitSources, split_rng: np.random.Generator
) -> Iterator[MixedSceneSpec]:
    """Yield scenes in which each condition, talker and noise occurs equally often."""
    (order_rng,) = split_rng.spawn(1)
    condition_indices: list[int] = []
    talker_indices: list[int] = []
    for scene_index in count():
        # Reshuffling for every cycle keeps conditions, talkers and noises from being confounded.
        if not condition_indices:
            condition_indices = order_rng.permutation(len(config.conditions)).tolist()
        if not talker_indices:
            talker_indices = order_rng.permutation(len(sources.talkers)).tolist()
        condition = config.conditions[condition_indices.pop(0)]
        talker = sources.talkers[talker_indices.pop()]
        noise = next(sources.noises)
        (rng,) = split_rng.spawn(1)
        common_fields = CommonSceneFields(
            split=split,
            scene_index=scene_index,
            condition=condition.name,
            talker=talker.name,
            speech=next(talker.utterances),
            noise=noise,
            fs=config.sample_rate,
            nominal_mics=config.mics,
            is_binaural=config.is_binaural,
            snr_db=rng.uniform(*condition.snr),
            seed=sample_seed(rng),
            point_noise_fraction=_sample_point_noise_fraction(condition, config.noise, rng),
            interferer=_sample_interferer(condition, sources, talker, noise, rng),
            is_speech_augmented=config.speech == BUILTIN and split is Split.TUNE,
            is_noise_augmented=config.noise == BUILTIN,
        )
        if sources.measured_rirs:
            yield sample_measured_scene(common_fields, sources.measured_rirs, rng)
        else:
            yield sample_simulated_scene(common_fields, config.room, condition, rng)


def _sample_point_noise_fraction(
    condition: ConditionConfig, noise: str, rng: np.random.Generator
) -> float:
    if condition.point_noise:
        return rng.uniform(*condition.point_noise)
    if noise in BUILTIN_NOISES or rng.random() >= POINT_NOISE_PROBABILITY:
        return 0
    return rng.uniform(*POINT_NOISE_FRACTION_RANGE)


def _sample_interferer(
    condition: ConditionConfig,
    sources: _SplitSources,
    talker: Talker,
    noise: NoiseSource,
    rng: np.random.Generator,
) -> Interferer | None:
    if not (condition.interferer and condition.sir):
        return None
    sir_db = rng.uniform(*condition.sir)
    if condition.interferer == NOISE_INTERFERER:
        return Interferer(source=noise, sir_db=sir_db)
    if condition.interferer != TALKER_INTERFERER:
        segment = next(sources.interferers[condition.interferer])
        return Interferer(source=segment, sir_db=sir_db, is_user_audio=True)
    other_talkers = [other for other in sources.talkers if other is not talker]
    if not other_talkers:
        raise InputError(
            f"scenes.conditions: '{condition.name}': an interfering talker needs four talkers or "
            "more in scenes.speech"
        )
    other_talker = other_talkers[int(rng.integers(len(other_talkers)))]
    return Interferer(source=next(other_talker.utterances), sir_db=sir_db)
