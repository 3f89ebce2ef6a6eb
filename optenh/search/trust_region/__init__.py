"""The default sampler, `auto`: a trust-region method on surrogates of the scores.

Most trials are exploratory: random `steps` from a centre, which are pruned after a few scenes.
Every few trials, `models` fits a `surrogate` to each measure, and `local_search` moves the centre
to the optimum of their `acquisition` function within a trust region. The centre moves without any
test against the incumbent, so it accumulates improvements that are each too small for a paired test
to show. `schedule` says when it is updated, when it is verified on all scenes, and when `sampler`
tries a `restart` from a distant point.
"""
