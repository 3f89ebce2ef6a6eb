"""Optuna samplers whose output depends only on the seed, the trial number and the past trials."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, override

import numpy as np
from optuna import Study, samplers
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from optenh.search.settings import SamplerName

NSGA2_POPULATION_SIZE = 16  # With Optuna's default of 50, 100 trials would be two generations.


class SeededSampler(samplers.BaseSampler):
    """Delegates each trial to a new Optuna sampler, since those accept a seed only at construction.

    Trials are numbered from 1 in the order in which they are asked, which allows one sampler to
    continue in a new study. A trial's parameters must all be sampled before the next is asked.

    Args:
        create_delegate: Returns the Optuna sampler for a trial number.
    """

    def __init__(self, create_delegate: Callable[[int], samplers.BaseSampler]) -> None:
        self._create_delegate = create_delegate
        self._trial_numbers = count(1)
        self._delegate: samplers.BaseSampler

    @override
    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        self._delegate = self._create_delegate(next(self._trial_numbers))
        self._delegate.before_trial(study, trial)

    @override
    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._delegate.infer_relative_search_space(study, trial)

    @override
    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return self._delegate.sample_relative(study, trial, search_space)

    @override
    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._delegate.sample_independent(study, trial, param_name, param_distribution)

    @override
    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self._delegate.after_trial(study, trial, state, values)


def create_optuna_sampler(name: SamplerName, seed: int, trial_number: int) -> samplers.BaseSampler:
    """Return one of Optuna's samplers, seeded for one trial of the search with `seed`."""
    trial_seed = derive_trial_seed(seed, trial_number)
    match name:
        case "tpe":
            return samplers.TPESampler(seed=trial_seed, multivariate=True)
        case "cmaes":
            return samplers.CmaEsSampler(seed=trial_seed, warn_independent_sampling=False)
        case "gp":
            return samplers.GPSampler(seed=trial_seed)
        case "nsga2":
            return samplers.NSGAIISampler(seed=trial_seed, population_size=NSGA2_POPULATION_SIZE)
        case "qmc":
            return samplers.QMCSampler(
                scramble=True,
                seed=derive_trial_seed(seed, 0),  # A new seed would restart the sequence.
                independent_sampler=samplers.RandomSampler(trial_seed),
                warn_independent_sampling=False,
            )
        case "random":
            return samplers.RandomSampler(trial_seed)
    raise ValueError(f"{name} is not one of Optuna's samplers")


def derive_trial_seed(seed: int, trial_number: int) -> int:
    """Return a 32-bit seed that is independent for each pair of arguments."""
    return int(np.random.SeedSequence([seed, trial_number]).generate_state(1)[0])
