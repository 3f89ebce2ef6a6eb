"""Studies with user-defined measures and with several objectives."""

import json
import subprocess

import pytest

import optenh
from optenh.measures import MEASURES
from optenh.search.objectives import OptimizationProblem
from optenh.search.trial import TrialRecord, TrialState
from tests.study.support import TINY_STUDY
from tests.support import COMMAND, ROOT

ENERGY_RATIO_SOURCE = """
def energy_ratio(signal, fs, reference):
    return signal @ signal / (reference @ reference)
"""


def create_trial(number, *, pesq, llr, is_feasible=True):
    return TrialRecord(
        enhancer="se",
        number=number,
        state=TrialState.COMPLETE,
        is_feasible=is_feasible,
        params={},
        means={"pesq": pesq, "llr": llr},
    )


def test_best_trial_is_on_the_pareto_front_and_dominates_the_baseline():
    problem = OptimizationProblem([MEASURES["pesq"], MEASURES["llr"]], [])
    llr_margin = MEASURES["llr"].margin  # PESQ's margin is 0.1. Lower LLR is better.
    trials = [
        create_trial(0, pesq=2.0, llr=1.0),
        # The highest scalarised objective, but worse than the baseline in LLR.
        create_trial(1, pesq=3.0, llr=1.0 + llr_margin),
        create_trial(2, pesq=2.2, llr=1.0 - llr_margin),
        create_trial(3, pesq=2.1, llr=1.0 - 3 * llr_margin),
        create_trial(4, pesq=2.1, llr=1.0 - 2 * llr_margin),
        create_trial(5, pesq=4.0, llr=0.0, is_feasible=False),
    ]

    assert [trial.number for trial in problem.compute_pareto_front(trials)] == [1, 2, 3]
    assert problem.select_best_trial(trials, trials[0]).number == 3


@pytest.fixture(scope="module")
def pareto_study(tmp_path_factory):
    """A study with three objectives, one of which is a function that rewards a higher level."""
    directory = tmp_path_factory.mktemp("pareto")
    (directory / "mine.py").write_text(ENERGY_RATIO_SOURCE)
    objectives = ["si_sdr", "llr", f"{directory / 'mine.py'}:energy_ratio"]
    overrides = ["trials=12", "scenes.tune=4", "scenes.test=6"]
    study = TINY_STUDY | {"objective": objectives}
    return optenh.run(study, directory, workers=1, overrides=overrides)


@pytest.mark.slow
def test_all_trials_are_scored_at_the_level_of_the_reference(pareto_study):
    assert pareto_study.trials.energy_ratio.to_numpy() == pytest.approx(1)


@pytest.mark.slow
def test_pareto_front_is_in_all_outputs(pareto_study):
    table = pareto_study.trials
    front_numbers = [point["trial"] for point in pareto_study.summary["front"]]

    assert list(table.trial[table.front]) == front_numbers
    assert len(pareto_study.optuna_study().directions) == 3
    assert "Pareto front" in (pareto_study.folder / "report.html").read_text()


@pytest.mark.slow
def test_resume_rejects_modified_objective_function(pareto_study):
    source_path = pareto_study.folder.parent / "mine.py"
    source_path.write_text("def energy_ratio(signal, fs): return 1")

    with pytest.raises(optenh.InputError, match=r"the checksum of code\.energy_ratio changed"):
        optenh.run(pareto_study.folder, workers=1)

    source_path.write_text(ENERGY_RATIO_SOURCE)


@pytest.mark.slow
def test_study_without_pesq_never_imports_it(tmp_path):
    # `python -m` puts the working directory first on sys.path, in the workers too.
    (tmp_path / "pesq.py").write_text("raise SystemError('pesq was imported')")
    overrides = ["tracking=none", "trials=3", "scenes.tune=4", "scenes.test=4"]
    command = [*COMMAND, "run", ROOT / "studies" / "without-pesq.yaml", "--json"]
    command += [f"--set={override}" for override in overrides]

    without_pesq = subprocess.run(command, cwd=tmp_path, capture_output=True)
    with_pesq = subprocess.run([*command, "--set=report=pesq"], cwd=tmp_path, capture_output=True)

    assert without_pesq.returncode == 0, without_pesq.stderr
    assert "pesq" not in json.loads(without_pesq.stdout)["held_out"]
    assert "pesq was imported" in " ".join(json.loads(with_pesq.stdout)["warnings"])
