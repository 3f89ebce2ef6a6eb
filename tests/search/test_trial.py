import json

from optenh.search.trial import TrialRecord, TrialState

STORED_TRIAL = (
    '{"enhancer": "se", "trial": 3, "state": "pruned", "eligible": false, "params": {"se.mu": 1}, '
    '"means": {"pesq": 2.5}, "scores": {"pesq": [2.0, null]}, "reason": "r", "condition": "c"}'
)


def test_trial_record_round_trips_with_stored_keys_in_order():
    trial = TrialRecord.from_dict(json.loads(STORED_TRIAL))

    assert trial.state is TrialState.PRUNED
    assert (trial.number, trial.is_feasible, trial.scene_count) == (3, False, 1)
    assert json.dumps(trial.to_dict()) == STORED_TRIAL
