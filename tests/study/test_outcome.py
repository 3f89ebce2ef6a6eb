"""From scores on the test scenes to `result.json`, with synthetic scores."""

from concurrent.futures import Future
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
import pytest

from optenh import StudyError
from optenh._internal.worker_process import WorkerError
from optenh.scenes.base import SceneSpec, Split
from optenh.scenes.dataset import SceneSplits
from optenh.search.trial import TrialRecord, TrialState
from optenh.study.config import load_study_config
from optenh.study.held_out import evaluate_held_out
from optenh.study.outcome import (
    SearchResult,
    StudyOutcome,
    TuningResult,
    select_enhancer_trial,
    summarize_outcome,
)

STUDY = {"enhancer": "se", "objective": "si_sdr", "guards": ["stoi"], "report": ["llr"]}
UNPROCESSED_SCORES = {"si_sdr": 5, "stoi": 0.8, "llr": 1}


@dataclass(frozen=True, kw_only=True)
class LabelledScene(SceneSpec):
    def get_metadata(self):
        room = f"{self.split}-room-{self.scene_index // 12}"
        return super().get_metadata() | {"room": room, "noise": "pink"}

    def get_sources(self):
        return {}

    def render_audio(self):
        raise NotImplementedError


class ParamsExecutor:
    """A trial's parameters are its gains over the input: a number, or a function of the scene."""

    def submit(self, task, scenes):
        (scene,) = scenes
        future = Future()
        try:
            future.set_result({name: self._score(task, scene, name) for name in task.measure_names})
        except WorkerError as error:
            future.set_exception(error)
        return [future]

    def unload_scene(self, scene):
        pass

    def _score(self, task, scene, name):
        gain = task.params.get(name, 0)
        return UNPROCESSED_SCORES[name] + (gain(scene) if callable(gain) else gain)


def create_scenes(split):
    return [
        LabelledScene(
            split=split,
            scene_index=index,
            condition=["near", "far"][index // 4 % 2],
            talker=f"{split}-talker-{index % 4}",
            fs=16_000,
            nominal_mics=None,
        )
        for index in range(24)
    ]


def create_search(enhancer, *gains):
    trials = [
        TrialRecord(
            enhancer=enhancer,
            number=number,
            state=TrialState.COMPLETE,
            is_feasible=True,
            params=params,
            means={name: 0 if callable(value) else value for name, value in params.items()},
        )
        for number, params in enumerate({"si_sdr": 0, "stoi": 0} | each for each in gains)
    ]
    return SearchResult(trials=trials, best_trial=trials[-1])


def summarize_gains(
    default_gains, tuned_gains, other_searches=None, extension_count=0, per_condition_trials=()
):
    study = load_study_config(STUDY | {"trials": 2})
    searches = {"se": create_search("se", default_gains, tuned_gains)} | (other_searches or {})
    splits = SceneSplits(create_scenes(Split.TUNE), create_scenes(Split.TEST))
    tuning = TuningResult(
        searches=searches,
        selected_enhancer=select_enhancer_trial(study.problem, searches).enhancer,
        per_condition_trials=per_condition_trials,
    )
    held_out = evaluate_held_out(
        tuning.list_test_trials(),
        measures=study.measures,
        problem=study.problem,
        scene_sets=study.get_test_scenes(splits),
        executor=ParamsExecutor(),
        quiet=True,
    )
    outcome = StudyOutcome(
        study=study,
        splits=splits,
        tuning=tuning,
        held_out=held_out,
        blind_features=[],
        ratings=[],
        extension_count=extension_count,
    )
    return summarize_outcome(outcome)


def fail_on_scene_3(scene):
    if scene.scene_index == 3:
        raise WorkerError("injected error")
    return -0.25


def test_per_condition_reason_says_if_all_conditions_keep_the_shared_parameters():
    shared_trial = create_search("se", {}).best_trial
    trials = [replace(shared_trial, condition=name) for name in ("near", "far")]

    summary = summarize_gains({}, {}, per_condition_trials=trials)

    assert summary.per_condition.reason.startswith("No condition has a trial that beats")


def test_summary_records_provenance_split_and_population():
    summary = summarize_gains({"si_sdr": 1}, {"si_sdr": 2}, extension_count=2)

    assert (summary.verdict, summary.exported_trial, summary.extensions) == ("tuned", 1, 2)
    assert summary.version == version("optenh")
    assert summary.split["tune"].talkers == [f"tune-talker-{index}" for index in range(4)]
    assert summary.split["test"].rooms == list(summary.rooms) == ["test-room-0", "test-room-1"]
    assert summary.held_out["si_sdr"].clusters == {"scenes": 24, "talkers": 4}
    assert "new talkers (4 tested), with the same 2 rooms" in summary.reason
    assert "do not cover other rooms" in summary.warnings[0]
    assert "3 verdicts" in summary.warnings[1]


@pytest.mark.parametrize(("default_gain", "exported_trial"), [(-3, 1), (-1, 0)])
def test_verdict_is_unprocessed_if_best_trial_loses_to_input(default_gain, exported_trial):
    summary = summarize_gains({"si_sdr": default_gain}, {"si_sdr": -2})

    assert (summary.verdict, summary.exported_trial) == ("unprocessed", exported_trial)
    assert summary.against_unprocessed["si_sdr"].gain == max(default_gain, -2)
    assert summary.reason.startswith(summary.warnings[0])


def test_verdict_is_defaults_if_only_the_defaults_lose_to_input():
    summary = summarize_gains({"si_sdr": -1}, {"si_sdr": 2, "stoi": -0.05})

    assert summary.verdict == "defaults"
    assert "worse than no processing in SI-SDR by 1.000" in summary.warnings[0]


def test_guard_that_loses_to_input_is_stated():
    summary = summarize_gains({"stoi": -0.1}, {"si_sdr": 2, "stoi": -0.1})

    assert summary.verdict == "tuned"
    assert "worse than no processing in STOI by 0.1" in summary.warnings[0]
    assert summary.warnings[0] in summary.reason


def test_condition_that_loses_to_input_is_stated():
    summary = summarize_gains({}, {"si_sdr": lambda scene: -1 if scene.condition == "near" else 9})

    assert summary.verdict == "tuned"
    assert summary.warnings[0].startswith("In the condition near")
    assert summary.warnings[0] in summary.reason
    assert "condition far" not in summary.reason


@pytest.mark.parametrize(("stoi_gain", "expected"), [(-0.005, "wpe"), (-0.05, "se")])
def test_guards_count_across_enhancers(stoi_gain, expected):
    other = create_search("wpe", {"stoi": stoi_gain}, {"si_sdr": 5, "stoi": stoi_gain})

    summary = summarize_gains({}, {"si_sdr": 1}, {"wpe": other})

    assert summary.enhancer == expected
    phrase = (
        "than the defaults of se in STOI" if expected == "wpe" else "wpe has a better objective"
    )
    assert any(phrase in warning for warning in summary.warnings)


@pytest.mark.parametrize("failing_trial", [0, 1])
def test_failure_of_reported_measure_leaves_a_gap_in_it_alone(failing_trial):
    gains = [{}, {"si_sdr": 2}]
    gains[failing_trial]["llr"] = fail_on_scene_3

    summary = summarize_gains(*gains)

    assert summary.verdict == "tuned"
    assert [row.clusters["scenes"] for row in summary.held_out.values()] == [24, 24, 23]
    assert np.abs(summary.held_out["llr"].gain) == 0.25
    assert "test scene 3: injected error" in summary.warnings[-1]


def test_failure_of_guard_rejects_best_trial():
    summary = summarize_gains({}, {"si_sdr": 2, "stoi": fail_on_scene_3})

    assert summary.verdict == "defaults"
    assert "failed on test scene 3" in summary.reason


def test_failure_of_guard_with_defaults_raises():
    with pytest.raises(StudyError, match="se, test scene 3"):
        summarize_gains({"stoi": fail_on_scene_3}, {"si_sdr": 2})
