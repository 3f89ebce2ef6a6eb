"""Objectives and constraints, and the ranking of trials by them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from optenh.measures import Measure
from optenh.search.trial import TrialRecord


@dataclass(frozen=True)
class OptimizationProblem:
    """What a search optimises.

    Attributes:
        objectives: The measures to improve.
        constraints: The measures that must be shown to be no worse than in the baseline trial. A
            study file calls them `guards`.
    """

    objectives: Sequence[Measure]
    constraints: Sequence[Measure]

    @property
    def measures(self) -> list[Measure]:
        """The measures scored in each trial: the objectives, then the constraints."""
        return [*self.objectives, *self.constraints]

    @property
    def is_pareto(self) -> bool:
        """Whether there are several objectives."""
        return len(self.objectives) > 1

    def satisfies_constraints(self, trial: TrialRecord, baseline_trial: TrialRecord) -> bool:
        """Return whether `trial` has its required gain over `baseline_trial` in each constraint."""
        constraint_values = self.compute_constraint_values(trial, baseline_trial)
        return all(value <= 0 for value in constraint_values.values())

    def compute_constraint_values(
        self, trial: TrialRecord, baseline_trial: TrialRecord
    ) -> dict[str, float]:
        """Return each constraint's required gain less its gain, in margins; positive is violated.

        A constraint that a pruned trial did not reach has the value 0.
        """
        values = dict.fromkeys((measure.name for measure in self.constraints), 0.0)
        for measure in self.constraints:
            if measure.name in trial.means:
                required_gain = trial.required_gains.get(measure.name, 0)
                gain = trial.compute_improvement(baseline_trial, measure)
                values[measure.name] = (required_gain - gain) / measure.margin
        return values

    def scalarize_objectives(self, trial: TrialRecord) -> float:
        """Return the sum of the objectives, each in units of its margin; higher is better."""
        return sum(
            measure.direction * trial.means[measure.name] / measure.margin
            for measure in self.objectives
        )

    def compute_pareto_front(self, trials: Iterable[TrialRecord]) -> list[TrialRecord]:
        """Return the feasible trials that no other feasible trial dominates.

        Of trials with equal objectives, the first is kept. With one objective, the front is
        therefore the best trial alone.
        """
        front: list[TrialRecord] = []
        for trial in trials:
            if not trial.is_feasible:
                continue
            if any(self._weakly_dominates(member, trial) for member in front):
                continue
            front = [member for member in front if not self._weakly_dominates(trial, member)]
            front.append(trial)
        return front

    def select_best_trial(
        self, trials: Iterable[TrialRecord], baseline_trial: TrialRecord
    ) -> TrialRecord:
        """Return the feasible trial with the highest scalarised objective.

        Trials that are worse than `baseline_trial` in any objective are excluded.
        """
        candidates = (
            trial
            for trial in trials
            if trial.is_feasible and self._weakly_dominates(trial, baseline_trial)
        )
        return max(candidates, key=self.scalarize_objectives)

    def _weakly_dominates(self, trial: TrialRecord, other: TrialRecord) -> bool:
        return all(trial.compute_improvement(other, measure) >= 0 for measure in self.objectives)
