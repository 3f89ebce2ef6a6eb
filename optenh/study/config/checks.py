"""The checks that involve several keys of a study."""

from collections.abc import Sequence

from optenh.config.base import ConfigError
from optenh.enhancers import Enhancer
from optenh.errors import InputError
from optenh.hearing import msbg
from optenh.hearing.listener import create_missing_audiogram_error
from optenh.measures import MeasureConfig
from optenh.scenes.config import SceneConfig
from optenh.search.space import SearchSpace
from optenh.study.config.schema import ParsedStudyConfig

# Limits tuning scenes × microphones × sample rate. A running study takes about 50 bytes per unit.
MAX_TUNING_SET_SIZE = 300_000_000


def check_consistency(study: ParsedStudyConfig) -> None:
    """Raise ConfigError unless the measures, sampler, enhancers and scenes suit each other."""
    _check_measures(study, "objective", study.objective)
    _check_measures(study, "guards", study.guards)
    _check_measures(study, "report", study.report)
    if study.sampler == "cmaes" and len(study.objective) > 1:
        raise ConfigError(
            f"cmaes supports one objective, got {len(study.objective)}; use auto or nsga2",
            "sampler",
        )
    for name, enhancer in study.enhancers.items():
        _check_enhancer(study, name, enhancer)
    _check_tuning_set_size(study.scenes)


def check_search_space(study: ParsedStudyConfig, enhancer_name: str, space: SearchSpace) -> None:
    """Raise ConfigError unless an enhancer has parameters to search, within the constraints."""
    if study.trials > 1 and not space.searched_parameters:
        raise ConfigError(
            f"all parameters of {enhancer_name} are fixed; give one a range", "search"
        )
    try:
        space.check_constraints()
    except InputError as error:
        raise ConfigError(str(error), "constraints") from None


def _check_measures(study: ParsedStudyConfig, key: str, configs: Sequence[MeasureConfig]) -> None:
    """Check that the measures under `key` support the study's sample rate and listeners."""
    try:
        for config in configs:
            config.measure.check_rate(study.scenes.sample_rate)
            config.measure.check_listener(study.listeners.create_listeners()[0])
            if config.msbg:
                for audiogram in study.listeners.audiograms:
                    msbg.check_audiogram(audiogram)
    except InputError as error:
        raise ConfigError(str(error), key) from None


def _check_enhancer(study: ParsedStudyConfig, name: str, enhancer: Enhancer) -> None:
    """Check that the study provides the array and the audiogram that `enhancer` needs."""
    scenes = study.scenes
    uses_all_channels = any(stage.uses_all_channels for stage in enhancer.stages)
    if enhancer.needs_array and study.look and not scenes.array:
        raise ConfigError("it needs the microphone positions; add scenes.array", "look")
    # Without an array, only the first channel of a measured response is used.
    if scenes.responses and (enhancer.needs_array or uses_all_channels) and not scenes.array:
        raise ConfigError(f"{name} needs the microphone positions; add array", "scenes")
    if enhancer.has_compressor and not study.listeners.audiograms:
        raise ConfigError(str(create_missing_audiogram_error(name)), "enhancer")
    mic_count = _count_mics(scenes)
    if enhancer.needs_array and scenes.array and mic_count < 2:
        raise ConfigError(
            f"{name} needs at least 2 microphones, got {mic_count}", "scenes", "array"
        )


def _check_tuning_set_size(scenes: SceneConfig) -> None:
    mic_count = _count_mics(scenes)
    max_scene_count = MAX_TUNING_SET_SIZE // (mic_count * scenes.sample_rate)
    if scenes.tune > max_scene_count:
        raise ConfigError(
            f"{scenes.tune} scenes with {mic_count} microphones at {scenes.sample_rate} Hz take "
            f"over 15 GB of memory; expected at most {max_scene_count}",
            "scenes",
            "tune",
        )


def _count_mics(scenes: SceneConfig) -> int:
    return 1 if scenes.mics is None else len(scenes.mics)
