"""A second local search from a distant point, for when the main search has stalled.

It first draws points from the whole ranges, and then searches locally from the best of them. Its
choices are fixed, because another choice may be better only with other numeric values. Its centre
is scored without pruning, since its surrogates need a complete trial as their anchor.
"""

import numpy as np

from optenh.search.history import Observation, TrialHistory
from optenh.search.screening import Screener
from optenh.search.trial import TrialState
from optenh.search.trust_region import schedule
from optenh.search.trust_region.local_search import LocalSearch

GLOBAL_TRIAL_COUNT = 20
# With another choice, a global trial keeps the incumbent's value of some numeric parameters.
OTHER_CHOICE_REDRAW_PROBABILITY = 0.5


class Restart:
    """Gives the points of one restart's trials.

    Args:
        history: The trials, which the caller keeps up to date.
        screener: Supplies predictions where a slow measure was not computed.
        start_point: The incumbent's point, possibly with another choice.

    Attributes:
        search: Its local search. The caller counts its trials and appends their observations.
    """

    def __init__(self, history: TrialHistory, screener: Screener, start_point: np.ndarray) -> None:
        self.search = LocalSearch(history, screener, start_point)
        self.search.varies_choices = False
        self._history = history
        self._screener = screener
        has_other_choice = not np.array_equal(start_point, history.incumbent.point)
        self._redraw_probability = OTHER_CHOICE_REDRAW_PROBABILITY if has_other_choice else 1.0
        self._verification_trial_count = 0

    def draw_point(self, rng: np.random.Generator) -> np.ndarray:
        """Return the point of an exploratory trial."""
        if self.search.trial_count >= GLOBAL_TRIAL_COUNT:
            return self.search.draw_point(rng)
        point = self.search.center.copy()
        numeric_count = len(self._history.space.numeric_parameters)
        indices = np.flatnonzero(rng.random(numeric_count) < self._redraw_probability)
        point[indices] = rng.random(len(indices))
        return point

    def update_center(self, rng: np.random.Generator) -> bool:
        """Move the centre if that is due, and return whether to score it on all scenes."""
        search = self.search
        if search.trial_count < GLOBAL_TRIAL_COUNT or not search.is_update_due:
            return False
        if anchor := self._select_anchor():
            search.record_gain(self._history.compute_total_gain(anchor))
            prediction = search.update_center(anchor, rng)
            if prediction is None or prediction.gain <= schedule.compute_min_gain(
                self._history,
                schedule.SCORING_THRESHOLD,
                elapsed_trial_count=search.trial_count - self._verification_trial_count,
                min_total_gain=prediction.scale,
            ):
                return False
        elif search.observations and not self._verification_trial_count:
            search.center = max(search.observations, key=self._estimate_gain).point
            search.reset_stall_count()
        else:
            return False
        self._verification_trial_count = search.trial_count
        return True

    def _select_anchor(self) -> Observation | None:
        """Return its best feasible trial, or else its latest complete one."""
        complete = [o for o in self.search.observations if o.trial.state == TrialState.COMPLETE]
        if feasible := [each for each in complete if each.trial.is_feasible]:
            return max(feasible, key=self._history.compute_total_gain)
        return complete[-1] if complete else None

    def _estimate_gain(self, observation: Observation) -> float:
        """Return the objective's mean gain over the incumbent, on the scenes that were scored."""
        (objective,) = self._history.problem.objectives
        gains = self._screener.estimate_gains(observation, objective)
        gains = gains[~np.isnan(gains)]
        return gains.mean() if len(gains) else -np.inf
