import numpy as np
import pytest

from optenh.search.pruning import PairedTTestPruner, generate_rungs


def should_prune(gains, confidence=0.75):
    """Check a trial with four scenes, of which the first have `gains`."""
    padded_gains = np.append(gains, [np.nan] * (4 - len(gains)))
    return PairedTTestPruner().should_prune(padded_gains, confidence)


@pytest.mark.parametrize("scene_count", [1, 3, 4, 12, 33])
def test_rungs_contain_each_scene_once(scene_count):
    rungs = list(generate_rungs(scene_count, trial_number=5))

    assert sorted(np.concatenate(rungs)) == list(range(scene_count))


@pytest.mark.parametrize(("mean", "expected"), [(-0.70, False), (-0.72, True)])
def test_pruner_threshold_is_upper_confidence_bound(mean, expected):
    # The variance is 2, so with 2 of 4 scenes the standard error is sqrt(2 * (1/2 - 1/4)) = 0.707.
    # With one degree of freedom, the 75 % quantile of t is 1.
    assert should_prune([mean - 1, mean + 1]) == expected


def test_pruner_needs_two_scenes():
    assert not should_prune([-10])


def test_higher_confidence_prunes_later():
    assert should_prune([-1.1, 0.9], confidence=0.5)
    assert not should_prune([-1.1, 0.9], confidence=0.75)
