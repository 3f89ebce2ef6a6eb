"""When the centre is updated, when it is worth scoring on all scenes, and when a search restarts.

A **verification** scores it with the real measures, and can give a new incumbent. A **probe**
scores it with the fast measures and the proxies, at a fraction of that cost. A trial count includes
the trial being sampled. Gains are in units of the objective's margin.
"""

from optenh.search.history import TrialHistory

# The first trials have more updates, since those are still cheap.
EARLY_TRIAL_COUNT = 100
EARLY_UPDATE_INTERVAL = 5
UPDATE_INTERVAL = 10

# A gain is worth a trial if its ratio to the incumbent's total gain, times the number of trials
# since the last such trial, exceeds a threshold. So a large gain is scored soon, and a small one
# eventually. The threshold is higher if probes can stand in for verifications.
SCORING_THRESHOLD = 0.2
DEFERRED_VERIFICATION_THRESHOLD = 12
FULL_THRESHOLD_SCENE_COUNT = 16  # With fewer scenes, scoring is cheaper and the threshold lower.

MIN_DEFERRAL_SCENE_COUNT = 8
PROXY_WAIT_TRIAL_COUNT = 30  # A search that has no proxy after these trials counts as unscreened.

# A local search has stalled after this many trials without progress. A restart is given less time.
STALL_TRIAL_COUNT = 20
MAIN_STALL_TRIALS_PER_PARAMETER = 4
RESTART_STALL_TRIALS_PER_PARAMETER = 2


def get_update_interval(trial_count: int) -> int:
    """Return the number of trials between updates. They fall on its multiples."""
    return EARLY_UPDATE_INTERVAL if trial_count <= EARLY_TRIAL_COUNT else UPDATE_INTERVAL


def compute_main_stall_limit(history: TrialHistory, restart_count: int) -> int:
    """Return the trials without progress before a restart. Each restart delays the next one."""
    parameter_count = len(history.space.searched_parameters)
    limit = STALL_TRIAL_COUNT + MAIN_STALL_TRIALS_PER_PARAMETER * parameter_count
    return limit * (1 + restart_count)


def compute_restart_stall_limit(history: TrialHistory) -> int:
    """Return the trials without progress after which a restart ends."""
    parameter_count = len(history.space.searched_parameters)
    return STALL_TRIAL_COUNT + RESTART_STALL_TRIALS_PER_PARAMETER * parameter_count


def can_defer_verification(history: TrialHistory) -> bool:
    """Return whether the search may verify so seldom that it must end with a verification.

    Only such a search depends on its trial count. Any other is a prefix of a longer search.
    """
    baseline = history.baseline
    if history.problem.is_pareto:  # A front needs many complete trials.
        return False
    return bool(baseline.features) and baseline.trial.scene_count >= MIN_DEFERRAL_SCENE_COUNT


def is_closing_trial(history: TrialHistory, trial_count: int, final_count: int) -> bool:
    """Return whether any gain is verified, since the search is about to end."""
    if not can_defer_verification(history):
        return False
    if not history.has_screened_guard:
        return trial_count == final_count
    # No probe shows whether a slow guard will reject the centre, so there is an earlier attempt.
    first_count = final_count - get_update_interval(final_count)
    has_succeeded = history.incumbent.trial.number + 1 >= max(first_count, 2)
    return trial_count == first_count or (trial_count == final_count and not has_succeeded)


def compute_min_gain(
    history: TrialHistory, threshold: float, *, elapsed_trial_count: int, min_total_gain: float
) -> float:
    """Return the predicted gain above which a trial on all scenes is worth its cost.

    Args:
        history: The trials.
        threshold: `SCORING_THRESHOLD` or `DEFERRED_VERIFICATION_THRESHOLD`.
        elapsed_trial_count: The number of trials since the last one of the same kind.
        min_total_gain: Replaces the incumbent's gain over the baseline, if that is smaller.
    """
    if history.problem.is_pareto:
        return 0
    fraction = compute_relative_cost(history) * threshold / elapsed_trial_count
    return fraction * max(history.compute_total_gain(history.incumbent), min_total_gain)


def compute_relative_cost(history: TrialHistory) -> float:
    """Return a factor from 0 to 1 that grows with the cost of completing a trial."""
    return min(history.baseline.trial.scene_count / FULL_THRESHOLD_SCENE_COUNT, 1) ** 2
