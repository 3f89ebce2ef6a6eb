import optuna
from optuna.distributions import FloatDistribution

from optenh.search.optuna_sampler import SeededSampler

DISTRIBUTIONS = {"x": FloatDistribution(0, 1)}


def test_seeded_sampler_seeds_a_delegate_with_each_trial_number():
    study = optuna.create_study(sampler=SeededSampler(optuna.samplers.RandomSampler))

    for number in (1, 2):
        reference_study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=number))
        assert study.ask(DISTRIBUTIONS).params == reference_study.ask(DISTRIBUTIONS).params
