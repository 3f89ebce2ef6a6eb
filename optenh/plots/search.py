"""Plots of a study's trials on the tuning scenes."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from optenh.measures import Measure
from optenh.plots.axes import Axis
from optenh.plots.chart import Chart, Mark, Plot, Series, create_horizontal_guide
from optenh.results.result import Result
from optenh.search.trial import TrialRecord, TrialState

type CoordinateGetter = Callable[[Sequence[TrialRecord]], Sequence[float]]


def plot_search_history(result: Result) -> Plot:
    """Plot each trial's mean score against its number, for each enhancer and objective.

    Args:
        result: The study.
    """
    charts = [
        _create_history_chart(result.get_trial_records(enhancer), objective)
        for enhancer in result.study.enhancers
        for objective in result.study.problem.objectives
    ]
    return Plot(charts, "Search history")


def plot_pareto_front(result: Result, enhancer: str | None = None) -> Plot:
    """Plot the trials' mean scores in each pair of objectives, and mark the Pareto front.

    Args:
        result: A study with several objectives.
        enhancer: The name of one of its enhancers; by default the selected one.
    """
    problem = result.study.problem
    if not problem.is_pareto:
        return Plot([], "The study has one objective, so it has no Pareto front")
    trials = result.get_trial_records(enhancer)
    best_trial = problem.select_best_trial(trials, trials[0])
    marked_groups = [
        ("Pareto front", Mark.DOTS, "positive", problem.compute_pareto_front(trials)),
        ("defaults", Mark.SQUARES, "text", trials[:1]),
        ("selected trial", Mark.SQUARES, "positive", [best_trial] if best_trial.number else []),
    ]
    charts = []
    for x_measure, y_measure in combinations(problem.objectives, 2):
        get_x = _create_mean_getter(x_measure)
        get_y = _create_mean_getter(y_measure)
        series = _create_trial_series(trials, get_x, get_y)
        series += [
            Series(mark, get_x(group), get_y(group), color=color, label=label)
            for label, mark, color, group in marked_groups
        ]
        charts.append(
            Chart(x_axis=_create_axis(x_measure), y_axis=_create_axis(y_measure), series=series)
        )
    return Plot(charts, "Pareto front")


def _create_history_chart(trials: Sequence[TrialRecord], objective: Measure) -> Chart:
    get_means = _create_mean_getter(objective)
    means = np.array(get_means(trials))
    signed_means = np.where([t.is_feasible for t in trials], objective.direction * means, np.nan)
    running_best = objective.direction * np.fmax.accumulate(signed_means)
    # Each value lasts from its trial to the next one, which draws steps.
    step_numbers = np.repeat(_get_numbers(trials), 2)[1:]
    step_values = np.repeat(running_best, 2)[:-1]
    failed_numbers = [trial.number for trial in trials if trial.state == TrialState.FAILED]
    bottom_edge = np.full(len(failed_numbers), -np.inf)
    return Chart(
        title=trials[0].enhancer,
        x_axis=Axis(label="Trial", is_integer=True, included_values=(0, 1)),
        y_axis=Axis(label=f"{objective.label} on the tuning scenes"),
        series=[
            *_create_trial_series(trials, _get_numbers, get_means),
            Series(Mark.SMALL_DOTS, failed_numbers, bottom_edge, color="red", label="failed"),
            Series(Mark.LINE, step_numbers, step_values, label="best so far"),
            create_horizontal_guide(means[0], "defaults"),
        ],
    )


def _create_axis(measure: Measure) -> Axis:
    return Axis(label=f"{measure.label} ({measure.direction.name.lower()} is better)")


def _get_numbers(trials: Sequence[TrialRecord]) -> list[int]:
    return [trial.number for trial in trials]


def _create_mean_getter(measure: Measure) -> CoordinateGetter:
    return lambda trials: [trial.means.get(measure.name, np.nan) for trial in trials]


def _create_trial_series(
    trials: Sequence[TrialRecord], get_x: CoordinateGetter, get_y: CoordinateGetter
) -> list[Series]:
    complete_trials = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    pruned_trials = [trial for trial in trials if trial.state == TrialState.PRUNED]
    infeasible_trials = [trial for trial in complete_trials if not trial.is_feasible]
    feasible_trials = [trial for trial in complete_trials if trial.is_feasible]
    return [
        Series(mark, get_x(group), get_y(group), color=color, label=label)
        for label, mark, color, group in (
            ("pruned (estimated score)", Mark.SMALL_DOTS, "faint", pruned_trials),
            ("fails a guard", Mark.DOTS, "negative", infeasible_trials),
            ("passes all guards", Mark.DOTS, "accent", feasible_trials),
        )
    ]
