"""`StudyConfig`: a study with everything filled in, and what a run derives from it."""

import os
from functools import cached_property
from typing import Any, Self

from pydantic import model_validator

from optenh.config.base import ConfigError
from optenh.errors import InputError, SetupError, require_extra
from optenh.evaluation.config import ConfiguredEnhancer, EvaluationConfig
from optenh.evaluation.listeners import ListenersConfig
from optenh.evaluation.scene_sets import SceneSet
from optenh.measures import Measure, MeasureConfig, parse_measure_config
from optenh.scenes.dataset import SceneSplits
from optenh.search.constraints import Constraint
from optenh.search.objectives import OptimizationProblem
from optenh.search.space import SearchSpace
from optenh.study.config.checks import check_consistency, check_search_space
from optenh.study.config.look import check_target_unambiguous
from optenh.study.config.resolution import PESQ_MEASURES, resolve_fields
from optenh.study.config.schema import ParsedStudyConfig

STUDY_SCENE_SET = "study"
FALLBACK_SCENE_SET = "fallback"  # Simulated, for intrusive measures if there are no references.
INDEPENDENT_MEASURE = "distill_mos"
INDEPENDENT_CHECK_ENV = "OPTENH_INDEPENDENT_CHECK"  # The value 0 turns the check off.


class StudyConfig(ParsedStudyConfig):
    """A resolved study: `guards` and `report` are explicit, and `search` has every parameter."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_fields(cls, data: Any) -> dict[str, Any]:
        return resolve_fields(ParsedStudyConfig.model_validate(data))

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        check_consistency(self)
        for name in self.enhancers:
            check_search_space(self, name, self.get_search_space(name))
        return self

    @cached_property
    def parsed_constraints(self) -> list[Constraint]:
        """The entries of `constraints`. Each applies to the enhancers that have its parameters."""
        constraints = []
        for index, text in enumerate(self.constraints):
            try:
                constraint = Constraint.from_text(text, self.search)
                names = set(constraint.parameter_names)
                if not any(names <= e.parameters.keys() for e in self.enhancers.values()):
                    raise InputError("its parameters belong to different enhancers")
            except InputError as error:
                raise ConfigError(f"'{text:.200}': {error}", "constraints", index) from None
            constraints.append(constraint)
        return constraints

    @cached_property
    def problem(self) -> OptimizationProblem:
        """The objectives, with the guards as constraints."""
        return OptimizationProblem(
            objectives=[config.measure for config in self.objective],
            constraints=[config.measure for config in self.guards],
        )

    @property
    def measure_configs(self) -> dict[str, MeasureConfig]:
        """The objectives, guards and reported measures by name. All are scored on test scenes."""
        return {config.name: config for config in self.objective + self.guards + self.report}

    @property
    def measures(self) -> dict[str, Measure]:
        """The measure of each entry in `measure_configs`."""
        return {name: config.measure for name, config in self.measure_configs.items()}

    @property
    def adaptation_measure(self) -> Measure:
        """The measure that `adapt` optimises: PESQ if trials have it, else the first objective."""
        pesq_measures = (m for m in self.problem.measures if m.name in PESQ_MEASURES)
        return next(pesq_measures, self.problem.objectives[0])

    @cached_property
    def independent_measure(self) -> MeasureConfig | None:
        """The measure of the independent check; None if it is off, not installed or tuned for."""
        if not self.independent_check or os.environ.get(INDEPENDENT_CHECK_ENV) == "0":
            return None
        config = parse_measure_config(INDEPENDENT_MEASURE)
        tuned_names = [name for m in self.problem.objectives for name in m.component_names]
        # The suffix also matches the measure after a hearing loss simulation.
        if any(name.endswith(INDEPENDENT_MEASURE) for name in tuned_names):
            return None
        if type(self.measure_configs.get(config.name, config)) is not type(config):
            return None  # A user's measure has its name.
        try:
            config.measure.check()
        except SetupError:
            return None
        return config

    def check_runnable(self) -> None:
        """Raise InputError if the study is valid, but can't be run here and now.

        This is not part of validation, since a stored result with such a configuration must open.
        """
        self.check_streamable()
        check_target_unambiguous(self.scenes, self.look)
        self.check_installed()

    def check_installed(self) -> None:
        """Raise SetupError if a package or a program that the study needs is missing."""
        if self.sampler == "gp":
            require_extra("neural", "the sampler gp", "torch")
        for measure in self.measures.values():
            measure.check()

    def check_streamable(self) -> None:
        """Raise InputError if the study is causal and an enhancer can't stream."""
        stages = [s for config in self.enhancer for s in config.external_stages if not s.can_stream]
        if stages and self.processing_mode.is_causal:
            key = "causal" if self.causal else "low_latency"
            raise InputError(
                f"{key} is true, but {stages[0].name} receives each signal whole and cannot "
                f"stream; remove {key}, or write it as a class (docs/own-enhancers.md)"
            )

    def get_search_space(self, enhancer: str) -> SearchSpace:
        """Return the search space of the enhancer with this name."""
        return SearchSpace.from_enhancer(
            self.enhancers[enhancer], self.search, self.parsed_constraints
        )

    def create_evaluation_config(self) -> EvaluationConfig:
        """Return what an executor needs to score this study's trials."""
        enhancers = {
            config.name: ConfiguredEnhancer(
                config, self.get_search_space(config.name).default_params
            )
            for config in self.enhancer
        }
        measures = self.measure_configs
        if self.independent_measure:
            measures.setdefault(self.independent_measure.name, self.independent_measure)
        return EvaluationConfig(
            enhancers=enhancers,
            measures=measures,
            mode=self.processing_mode,
            timeout_s=self.timeout,
            listeners=self.listeners,
        )

    def get_tuning_scenes(self, splits: SceneSplits, condition: str = "") -> dict[str, SceneSet]:
        """Return the tuning scenes of each objective and guard, by measure name.

        Args:
            splits: The study's scenes.
            condition: If not empty, only this condition's scenes are used.
        """
        scenes = [scene for scene in splits.tune if condition in ("", scene.condition)]
        scene_sets = {}
        for measure in self.problem.measures:
            measure_splits = splits.get_splits_for_measure(measure.needs_reference)
            if measure_splits.is_simulated_fallback:
                scene_sets[measure.name] = SceneSet(FALLBACK_SCENE_SET, measure_splits.tune)
            else:
                scene_sets[measure.name] = SceneSet(STUDY_SCENE_SET, scenes)
        return scene_sets

    def get_test_scenes(self, splits: SceneSplits) -> dict[str, SceneSet]:
        """Return the test scenes of each entry in `measures`, by measure name."""
        scene_sets = {}
        for name, measure in self.measures.items():
            measure_splits = splits.get_splits_for_measure(measure.needs_reference)
            is_fallback = measure_splits.is_simulated_fallback
            set_name = FALLBACK_SCENE_SET if is_fallback else STUDY_SCENE_SET
            scene_sets[name] = SceneSet(set_name, measure_splits.test)
        return scene_sets

    def to_dict(self) -> dict[str, Any]:
        """Return the content of a study file that loads as this configuration.

        `start_from` is omitted, since `search` has its values.
        """
        data = self.model_dump(exclude={"start_from"}, exclude_none=True)
        data["search"] = {name: dimension.model_dump() for name, dimension in self.search.items()}
        if self.listeners == ListenersConfig():
            del data["listeners"]
        if not self.constraints:
            del data["constraints"]
        if self.ratings:
            data["ratings"] = self.ratings.model_dump(exclude_unset=True)
        for key in ("enhancer", "objective"):
            if len(data[key]) == 1:
                data[key] = data[key][0]
        return data
