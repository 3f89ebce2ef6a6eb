"""Conversion between trial records and Optuna studies."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.exceptions import ExperimentalWarning
from optuna.trial import TrialState as OptunaTrialState
from threadpoolctl import ThreadpoolController

from optenh.measures import Direction
from optenh.search.history import TrialHistory
from optenh.search.objectives import OptimizationProblem
from optenh.search.optuna_sampler import SeededSampler, create_optuna_sampler
from optenh.search.sampler import MIN_IMPROVEMENT_MARGINS, Sampler
from optenh.search.screening import Screener
from optenh.search.settings import SearchSettings
from optenh.search.space import SearchSpace
from optenh.search.trial import Suggestion, TrialRecord, TrialState, estimate_mean

CONSTRAINT_PENALTY = 10  # For CMA-ES: the loss of objective for each margin of a guard's violation.

# The time for an ask grows with the number of trials, so a long study shows these samplers only
# the latest `HISTORY_WINDOW` trials and half as many of the best earlier ones.
HISTORY_WINDOW = 100
WINDOWED_SAMPLERS = ("tpe", "gp")

OPTUNA_DIRECTIONS = {
    Direction.HIGHER: optuna.study.StudyDirection.MAXIMIZE,
    Direction.LOWER: optuna.study.StudyDirection.MINIMIZE,
}
OPTUNA_STATES = {
    TrialState.COMPLETE: OptunaTrialState.COMPLETE,
    TrialState.PRUNED: OptunaTrialState.PRUNED,
    TrialState.FAILED: OptunaTrialState.FAIL,
}


class AskTellStudy(Sampler):
    """The Optuna study of one search, which starts with the baseline trial.

    Args:
        history: The trials, which the caller keeps up to date.
        screener: Supplies predictions where a slow measure was not computed.
        settings: The sampler and the seed.
    """

    def __init__(self, history: TrialHistory, screener: Screener, settings: SearchSettings) -> None:
        self._history = history
        self._screener = screener
        self._space = history.space
        self._problem = history.problem
        self._settings = settings
        self._distributions = _create_distributions(self._space)
        self._sampler = SeededSampler(
            partial(create_optuna_sampler, settings.sampler, settings.seed)
        )
        self._study = _create_study(self._problem, sampler=self._sampler)
        self._running_trials: dict[int, optuna.Trial] = {}
        self._threadpools = ThreadpoolController()
        self._told_trials = [history.baseline.trial]
        self._add_trial(history.baseline.trial)

    def ask(self, number: int) -> Suggestion:
        """Return trial `number`. Numbers must be consecutive."""
        with (
            warnings.catch_warnings(action="ignore", category=ExperimentalWarning),
            # The workers need the cores, and one thread makes the order of sums reproducible.
            self._threadpools.limit(limits=1),
        ):
            optuna_trial = self._study.ask(self._distributions)
        self._running_trials[number] = optuna_trial
        return Suggestion(self._space.create_params(optuna_trial.params), MIN_IMPROVEMENT_MARGINS)

    def tell(self, trial: TrialRecord) -> None:
        """Report a finished trial to the sampler.

        A pruned trial is reported as complete, since its estimated means guide the search better
        than no values.
        """
        optuna_trial = self._running_trials.pop(trial.number)
        if trial.state == TrialState.FAILED:
            optuna_trial.study.tell(optuna_trial, state=OptunaTrialState.FAIL)
        else:
            self._told_trials.append(replace(trial, means=self._predict_means() | trial.means))
            self._tell_scores(optuna_trial, self._told_trials[-1])
        if (
            self._settings.sampler in WINDOWED_SAMPLERS
            and trial.number > 2 * HISTORY_WINDOW
            and trial.number % HISTORY_WINDOW == 0
        ):
            self._truncate_history()

    def _predict_means(self) -> dict[str, float]:
        """Return the latest trial's predicted means in the measures that have a proxy."""
        latest = self._history.observations[-1]
        return {
            measure.name: estimate_mean(
                self._screener.estimate_scores(latest, measure.name),
                self._history.incumbent.trial,
                measure,
            )
            for measure in self._problem.measures
            if measure.name in self._screener.proxies and measure.name in latest.features
        }

    def _tell_scores(self, optuna_trial: optuna.Trial, trial: TrialRecord) -> None:
        # A warm start has other parameters, and so has a trial that another Optuna version sampled.
        has_sampled_params = self._space.create_params(optuna_trial.params) == trial.params
        was_asked_before_truncation = optuna_trial.study is not self._study
        if was_asked_before_truncation or not has_sampled_params:
            optuna_trial.study.tell(optuna_trial, state=OptunaTrialState.FAIL)
            self._add_trial(trial)
            return
        values, constraint_values = self._get_values_and_constraints(trial)
        for name, value in constraint_values.items():
            optuna_trial.set_constraint(name, value)
        self._study.tell(optuna_trial, values)

    def _add_trial(self, trial: TrialRecord) -> None:
        values, constraint_values = self._get_values_and_constraints(trial)
        frozen_trial = _create_frozen_trial(
            trial,
            self._space,
            state=OptunaTrialState.COMPLETE,
            values=values,
            constraint_values=constraint_values,
        )
        self._study.add_trial(frozen_trial)

    def _truncate_history(self) -> None:
        """Continue in a new study with the best and latest trials. Optuna cannot delete trials."""
        latest_trials = self._told_trials[-HISTORY_WINDOW:]
        earlier_trials = self._told_trials[:-HISTORY_WINDOW]
        feasible_trials = [trial for trial in earlier_trials if trial.is_feasible]
        feasible_trials.sort(key=self._problem.scalarize_objectives)
        self._told_trials = feasible_trials[-HISTORY_WINDOW // 2 :] + latest_trials
        self._study = _create_study(self._problem, sampler=self._sampler)
        for trial in self._told_trials:
            self._add_trial(trial)

    def _get_values_and_constraints(
        self, trial: TrialRecord
    ) -> tuple[list[float], dict[str, float]]:
        """A measure that a pruned trial did not reach is given the baseline's mean."""
        baseline_trial = self._history.baseline.trial
        means = baseline_trial.means | trial.means
        values = [means[measure.name] for measure in self._problem.objectives]
        constraint_values = self._problem.compute_constraint_values(trial, baseline_trial)
        if self._settings.sampler != "cmaes":
            return values, constraint_values
        # CMA-ES supports no constraints, so violations are a penalty on its single objective.
        (objective,) = self._problem.objectives
        violation = sum(max(value, 0) for value in constraint_values.values())
        penalty = objective.direction * objective.margin * CONSTRAINT_PENALTY * violation
        return [values[0] - penalty], {}


def export_optuna_study(
    name: str, space: SearchSpace, problem: OptimizationProblem, trials: Sequence[TrialRecord]
) -> optuna.Study:
    """Return a search as an Optuna study, with each trial's recorded state and means.

    Args:
        name: The study's name.
        space: The search space.
        problem: The objectives and constraints.
        trials: All trials of the search, in order.
    """
    study = _create_study(problem, name=name)
    baseline_trial = trials[0]
    objective_names = [measure.name for measure in problem.objectives]
    for trial in trials:
        values = None
        if trial.means.keys() >= set(objective_names):
            values = [trial.means[objective_name] for objective_name in objective_names]
        constraint_values = None
        if trial.means:
            constraint_values = problem.compute_constraint_values(trial, baseline_trial)
        frozen_trial = _create_frozen_trial(
            trial,
            space,
            state=OPTUNA_STATES[trial.state],
            values=values,
            constraint_values=constraint_values,
        )
        study.add_trial(frozen_trial)
    return study


def _create_study(
    problem: OptimizationProblem,
    *,
    name: str | None = None,
    sampler: optuna.samplers.BaseSampler | None = None,
) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    directions = [OPTUNA_DIRECTIONS[measure.direction] for measure in problem.objectives]
    return optuna.create_study(study_name=name, directions=directions, sampler=sampler)


def _create_distributions(space: SearchSpace) -> dict[str, BaseDistribution]:
    distributions: dict[str, BaseDistribution] = {}
    for name, parameter in space.searched_parameters.items():
        if parameter.choices:
            distributions[name] = CategoricalDistribution(parameter.choices)
        else:
            distributions[name] = FloatDistribution(
                parameter.low, parameter.high, log=parameter.log, step=parameter.step
            )
    return distributions


def _create_frozen_trial(
    trial: TrialRecord,
    space: SearchSpace,
    *,
    state: OptunaTrialState,
    values: list[float] | None,
    constraint_values: dict[str, float] | None,
) -> optuna.trial.FrozenTrial:
    return optuna.trial.create_trial(
        state=state,
        values=values,
        params=space.project_params(trial.params),
        distributions=_create_distributions(space),
        constraints=constraint_values,
        user_attrs={"eligible": trial.is_feasible} | trial.means,
    )
