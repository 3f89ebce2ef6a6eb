import os
import subprocess

import numpy as np
import psutil
import pytest

from optenh._internal.worker_process import WorkerError
from optenh.evaluation import error_log
from optenh.evaluation.error_log import ErrorLog
from optenh.evaluation.executor import InProcessExecutor, LocalExecutor, get_worker_index
from optenh.evaluation.tasks import BaselineSystem, FeatureTask, RenderTask, ScoreTask
from optenh.study.config import load_study_config
from tests.support import COMMAND, sample_splits

SCENE_CONFIG = {
    "array": {"mics": 1},
    "noise": "pink",
    "conditions": {"t60": 0.2, "distance": 1},
}
FAILING_FUNCTION = """
def look_up_gain():
    return {}["gain"]

def enhance(signal, fs):
    return look_up_gain() * signal
"""


@pytest.fixture(scope="module")
def scenes():
    return sample_splits(**SCENE_CONFIG).tune[:1]


def create_config(enhancer):
    study = load_study_config({"enhancer": enhancer, "objective": "stoi", "trials": 1})
    return study.create_evaluation_config()


def create_function_config(directory, source):
    (directory / "user_enhancer.py").write_text(source)
    return create_config(f"{directory}/user_enhancer.py:enhance")


def create_local_executor(config, **options):
    return LocalExecutor(config, worker_count=1, tuning_scene_count=1, **options)


def run_task(executor, task, scenes):
    (future,) = executor.submit(task, scenes)
    return future.result()


@pytest.mark.slow
def test_local_executor_repeats_task_after_worker_is_killed(scenes):
    config = create_config("se")
    default_params = config.enhancers["se"].default_params
    task = ScoreTask(system="se", params=default_params, measure_names=["stoi"])
    invalid_task = ScoreTask(system="se", params={"se.gain_floor_db": "x"}, measure_names=["stoi"])
    with create_local_executor(config) as executor:
        expected = run_task(executor, task, scenes)
        psutil.Process(executor._workers[0].process.call_function(os.getpid)).kill()

        assert run_task(executor, task, scenes) == expected
        with pytest.raises(WorkerError, match=r"ValueError: .*'x'"):
            run_task(executor, invalid_task, scenes)


@pytest.mark.slow
def test_worker_keeps_only_as_many_test_scenes_as_it_had_tuning_scenes():
    splits = sample_splits(**SCENE_CONFIG)
    with create_local_executor(create_config("se")) as executor:
        for scene in [*splits.tune[:2], *splits.test[:3]]:
            run_task(executor, RenderTask(system=BaselineSystem.UNPROCESSED), [scene])
            executor.unload_scene(scene)
        process = executor._workers[0].process
        expression = "list(__import__('sys').modules['optenh.evaluation.worker']._evaluators)"
        loaded_keys = process.submit(process.call_function, eval, expression, {}).result()

    assert loaded_keys == [scene.key for scene in splits.test[:2]]


@pytest.mark.slow
def test_in_process_executor_matches_local_executor(scenes):
    config = create_config("se")
    params = config.enhancers["se"].default_params
    tasks = [
        ScoreTask(system="se", params=params, measure_names=["stoi", "pesq", "srmr_norm"]),
        RenderTask(system="se", params=params),
        RenderTask(system=BaselineSystem.REFERENCE),
        FeatureTask(),
    ]
    with create_local_executor(config) as local, InProcessExecutor(config) as in_process:
        for task in tasks:
            np.testing.assert_equal(
                run_task(in_process, task, scenes), run_task(local, task, scenes)
            )


@pytest.mark.parametrize(
    "create_executor",
    [InProcessExecutor, pytest.param(create_local_executor, marks=pytest.mark.slow)],
)
def test_traceback_is_appended_to_error_log(create_executor, scenes, tmp_path):
    config = create_function_config(tmp_path, FAILING_FUNCTION)
    log_path = tmp_path / "errors.log"
    with create_executor(config, error_log_path=log_path) as executor:
        run_task(executor, RenderTask(system=BaselineSystem.UNPROCESSED), scenes)
        assert not log_path.exists()
        with pytest.raises(WorkerError, match="KeyError"):
            run_task(executor, RenderTask(system="enhance"), scenes)

    assert "tune scene 0" in log_path.read_text()
    assert "line 3, in look_up_gain" in log_path.read_text()


def test_in_process_executor_prints_repeated_traceback_once(scenes, tmp_path, capsys):
    with InProcessExecutor(create_function_config(tmp_path, FAILING_FUNCTION)) as executor:
        executor.submit(RenderTask(system="enhance"), scenes * 2)

    assert capsys.readouterr().err.count("line 3, in look_up_gain") == 1


def test_in_process_executor_redirects_stdout_to_stderr(scenes, tmp_path, capsys):
    source = "def enhance(signal, fs):\n    print('user output')\n    return signal"
    with InProcessExecutor(create_function_config(tmp_path, source)) as executor:
        run_task(executor, RenderTask(system="enhance"), scenes)

    assert capsys.readouterr() == ("", "user output\n")


@pytest.mark.slow
def test_debug_run_stops_at_breakpoint_and_exits_on_quit(tmp_path):
    source = "def enhance(signal, fs):\n    breakpoint()\n    return signal"
    (tmp_path / "user_enhancer.py").write_text(source)
    (tmp_path / "study.yaml").write_text(
        "enhancer: user_enhancer.py:enhance\nobjective: stoi\ntrials: 1\ntracking: none\n"
        f"scenes: {SCENE_CONFIG}"
    )

    process = subprocess.run(
        [*COMMAND, "run", "study.yaml", "--debug"],
        input="import threading\np threading.current_thread().name, fs\nquit\ny\n",
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert "('MainThread', 16000)" in process.stderr
    assert process.returncode == 130


def test_error_log_size_is_bounded(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(error_log, "MAX_FILE_BYTES", 50_000)
    log = ErrorLog(tmp_path / "errors.log")

    for index in range(20):
        log.append_error(FeatureTask(), scenes[0], WorkerError("", f"{'x' * 99_999} end {index}"))

    assert sorted(path.name for path in tmp_path.iterdir()) == ["errors.log", "errors.log.1"]
    assert all(path.stat().st_size <= 50_000 for path in tmp_path.iterdir())
    assert "end 19" in (tmp_path / "errors.log").read_text()


def test_error_log_ignores_unwritable_path(scenes, tmp_path, capsys):
    log = ErrorLog(tmp_path / "missing" / "errors.log")

    log.append_error(FeatureTask(), scenes[0], WorkerError("message"))

    assert capsys.readouterr().err == ""


def collect_worker_indices(scenes, worker_count, task_count):
    return {
        get_worker_index(
            scene, tuning_scene_count=4, worker_count=worker_count, round_robin_index=index
        )
        for scene in scenes
        for index in range(task_count)
    }


def test_scene_has_one_worker_if_workers_are_few():
    assert collect_worker_indices(sample_splits().tune[1:2], worker_count=3, task_count=9) == {1}


def test_tuning_scenes_are_replicated_over_surplus_workers():
    assert len(collect_worker_indices(sample_splits().tune, worker_count=100, task_count=25)) == 100
