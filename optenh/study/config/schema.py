"""The keys of a study file, each validated separately."""

import re
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from optenh.config.base import (
    CaseInsensitive,
    ConfigError,
    ConfigModel,
    LocatedString,
    StrippedString,
    ensure_list,
    normalize_key,
)
from optenh.enhancers import Enhancer, EnhancerConfig, Parameter, ProcessingMode
from optenh.enhancers.config import select_enhancers
from optenh.enhancers.look import Look
from optenh.enhancers.parameters import is_number
from optenh.errors import InputError
from optenh.evaluation.listeners import ListenersConfig
from optenh.evaluation.tasks import BaselineSystem
from optenh.measures.config import PortableMeasureConfig, deduplicate_measure_configs
from optenh.ratings.config import RatingsConfig
from optenh.scenes.config import SceneConfig
from optenh.search.dimensions import DimensionConfig
from optenh.search.settings import SamplerName
from optenh.study.start_from import StartSource
from optenh.tracking.config import TrackingConfig

MAX_TRIAL_COUNT = 100_000
MAX_CONSTRAINT_COUNT = 200
MAX_NAME_BYTES = 200
MAX_TIME_LIMIT_S = 365 * 86_400
SECONDS_BY_UNIT = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
NUMBER_PATTERN = r"\d+(?:\.\d*)?|\.\d+"
DURATION_TERM_PATTERN = re.compile(
    rf"({NUMBER_PATTERN}) *(days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s) *"
)


def parse_duration(value: object) -> float:
    """Return the seconds in a number, or in text such as `90s`, `10m` or `1h30m`.

    Raises:
        InputError: `value` has another form, or is negative or over a year.
    """
    text = str(value).strip().lower()
    seconds = -1.0
    if is_number(value) or re.fullmatch(NUMBER_PATTERN, text):
        seconds = float(text)
    elif text and not DURATION_TERM_PATTERN.sub("", text):
        terms = DURATION_TERM_PATTERN.findall(text)
        seconds = sum(float(number) * SECONDS_BY_UNIT[unit[0]] for number, unit in terms)
    if not 0 <= seconds <= MAX_TIME_LIMIT_S:
        raise InputError(
            f"expected a duration of 0 to 365 days, such as 90s, 10m or 1h30m, got {value!r}"
        )
    return seconds


def _split_names(value: Any) -> Any:
    if not isinstance(value, str):
        return ensure_list(value)
    names = [name.strip() for name in value.split(",")]
    if not isinstance(value, LocatedString):
        return names
    # A name may be a path, as in `mine.py:denoise`, which stays relative to its file.
    return [
        LocatedString.from_source(name, value.source_location, value.base_directory)
        for name in names
    ]


def _deduplicate_enhancers(configs: list[EnhancerConfig]) -> list[EnhancerConfig]:
    configs_by_name: dict[str, EnhancerConfig] = {}
    for config in configs:
        is_reserved = config.name in BaselineSystem
        if is_reserved or configs_by_name.get(config.name, config) != config:
            raise ValueError(
                f"the enhancer name '{config.name}' is reserved or already in use; set a "
                "different one with name:"
            )
        configs_by_name.setdefault(config.name, config)
    return [config.to_portable() for config in configs_by_name.values()]


def _validate_directory_name(name: str) -> str:
    if re.search(r'^\.|^$|[/\\:*?"<>|\x00-\x1f]', name) or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(
            f"{name[:MAX_NAME_BYTES]!r} is not a valid directory name; expected 1 to "
            f'{MAX_NAME_BYTES} bytes, no leading dot, and none of / \\ : * ? " < > |'
        )
    return name


DirectoryName = Annotated[StrippedString, AfterValidator(_validate_directory_name)]
EnhancerConfigList = Annotated[
    list[EnhancerConfig], BeforeValidator(_split_names), AfterValidator(_deduplicate_enhancers)
]
MeasureConfigList = Annotated[
    list[PortableMeasureConfig],
    BeforeValidator(_split_names),
    AfterValidator(deduplicate_measure_configs),
]


class ParsedStudyConfig(ConfigModel):
    """The top-level keys of a study file. Only `enhancer` and `objective` are required.

    Attributes:
        name: The name of the study's directory and of its MLflow experiment. If it is omitted,
            the file's name without its suffix is used.
        enhancer: What to tune: the stages `wpe`, `mvdr`, `se` and `compressor` joined by `+`, or a
            mapping with `function`, `class`, `command` or `chain` for your own enhancer. With a
            list, each enhancer is tuned on the same scenes, and the best one is exported.
        objective: The measure that the search optimises: a name from `optenh list measures`,
            `FILE.py:FUNCTION`, a YAML file or a mapping. A list gives a Pareto search.
        guards: The measures that must not get worse than with the default parameters: a list,
            `none`, or `auto` for PESQ and STOI. If it is omitted, it is `auto`. Below 16 kHz,
            `auto` uses `pesq_nb`.
        trials: The number of parameter sets to try for each enhancer, including the defaults.
            Raise it and run the study again to continue the search.
        seed: The random seed of the scenes and of the search.
        time_limit: The time after which no trial is started: seconds, or text such as `90s`,
            `10m` or `1h30m`. Testing the best trial and writing the report take extra time.
        in_flight: The number of trials that are evaluated at the same time. Raise it to keep many
            cores busy. Unlike the number of workers, it changes the result.
        timeout: The time in seconds that one trial may take on one scene before the trial fails.
        causal: Tune the streaming form of the enhancer, which uses no future samples. Your own
            enhancer must then be a class.
        low_latency: Tune a streaming form with at most 10 ms of latency, as for a hearing aid.
        look: The sector in which the talker is. It steers `mvdr`, and simulated scenes place the
            talker in it. Without it, the enhancer follows the strongest talker.
        listeners: The audiograms for `haspi`, `hasqi` and the `compressor`: a severity (`mild`,
            `moderate`, `moderately_severe`), a file, a list of those, or a mapping.
        per_condition: Also tune each condition separately. Those parameters are exported if they
            beat the shared ones on the held-out scenes.
        sampler: The algorithm that proposes parameter values. `auto` is optenh's own search,
            which starts at the defaults. The others are Optuna's.
        screening: Use a fast approximation of each slow measure to stop unpromising trials early.
            Reported scores always come from the real measure.
        search: By parameter name: a range, a list of choices, or a fixed value. Every parameter
            of your own enhancer that is to be tuned needs an entry.
        search_others: Also search the built-in parameters that are searched by default and that
            `search` does not name. With `false`, they keep their default values.
        constraints: Rules between parameters that every trial must satisfy, such as
            `attack_ms < release_ms`. One rule, or a list.
        start_from: A study directory or a `best.yaml`, whose parameters become the defaults of
            this study.
        scenes: The audio to tune and test on: the array, rooms, speech and noise, or your own
            measured responses or recordings. A mapping, or the path of a YAML file.
        report: Further measures, which are scored only on the held-out scenes and do not affect
            the verdict: a list, `none`, or `auto` for PESQ, STOI and SRMRnorm. If it is omitted,
            it is `auto`. `auto` omits PESQ if the study has guards, and PESQ is neither a guard
            nor part of the objective.
        independent_check: Check the gain with Distill-MOS, if the extra `distillmos` is installed
            and the objective does not contain it. The check never changes the verdict.
        ratings: Listening test results, against which the objectives and guards are validated
            before the search.
        tracking: Where MLflow records the trials, or `none`.
    """

    name: DirectoryName = "study"
    enhancer: EnhancerConfigList = Field(min_length=1, max_length=20)
    objective: MeasureConfigList = Field(min_length=1)
    guards: MeasureConfigList = []
    trials: int = Field(100, ge=1, le=MAX_TRIAL_COUNT)
    seed: int = Field(0, ge=0)
    time_limit: Annotated[float, BeforeValidator(parse_duration)] | None = None
    in_flight: int = Field(4, ge=1, le=1024)
    timeout: float = Field(60, gt=0, le=86_400)
    causal: bool = False
    low_latency: bool = False
    look: Look | None = None
    listeners: ListenersConfig = ListenersConfig()
    per_condition: bool = False
    sampler: Annotated[SamplerName, CaseInsensitive] = "auto"
    screening: bool = True
    search: dict[str, DimensionConfig] = {}
    search_others: bool = True
    constraints: Annotated[list[str], BeforeValidator(ensure_list)] = Field(
        [], max_length=MAX_CONSTRAINT_COUNT
    )
    start_from: StartSource | None = None
    scenes: SceneConfig = SceneConfig()
    report: MeasureConfigList = []
    independent_check: bool = True
    ratings: RatingsConfig | None = None
    tracking: TrackingConfig = TrackingConfig()

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """For `guards` and `report`, read `auto` as an omitted key and `none` as an empty list."""
        if not isinstance(value, dict):
            return value
        keywords: dict[str, Any] = {"auto": None, "none": []}
        expanded = dict(value)
        for key, entry in value.items():
            if normalize_key(key) in ("guards", "report") and isinstance(entry, str):
                expanded[key] = keywords.get(normalize_key(entry), entry)
        return expanded

    @property
    def processing_mode(self) -> ProcessingMode:
        """The mode in which the enhancers run."""
        return ProcessingMode(
            causal=self.causal,
            low_latency=self.low_latency,
            binaural=self.scenes.is_binaural,
            look=self.look,
        )

    @cached_property
    def enhancers(self) -> dict[str, Enhancer]:
        """The enhancers by name. `search` declares the parameters of their external stages."""
        external_parameters: dict[str, dict[str, Parameter]] = {
            config.name: {} for config in self.enhancer
        }
        for key, dimension in self.search.items():
            name = str(key)
            try:
                for config in select_enhancers(self.enhancer, name):
                    if config.find_external_stage(name):
                        external_parameters[config.name][name] = dimension.declare_parameter(name)
            except InputError as error:
                raise ConfigError(str(error), "search", key) from None
        try:
            return {
                config.name: config.build_enhancer(
                    external_parameters[config.name], self.processing_mode
                )
                for config in self.enhancer
            }
        except InputError as error:
            raise ConfigError(str(error), "enhancer") from None
