"""Parameter optimisation. This is the only package that imports Optuna.

`optimizer.run_search` is the entry point. It asks a `sampler` for parameters from a `space`: either
the one in `trust_region`, or one of Optuna's through `optuna_study`. `trial_evaluator` scores them
scene by scene, first with the proxies of `screening`, until `pruning` stops the trial. It returns a
record (`trial`), which `objectives` ranks and `history` keeps.
"""
