"""The gain of tuning in simulation, scored in measured rooms that the search did not use.

For each device of measured_scenes.py, the quickstart study runs with that device's array and a
description of its rooms. The best trial, whatever the verdict, is then compared with the defaults
on the device's measured scenes. The intervals are those of a verdict: their clusters are the
talkers, the noise recordings and, if there are at least four, the rooms.
"""

from common import FS, ROOT, print_row

# isort: split
import argparse
import json
from pathlib import Path

import pandas
from measured_scenes import DEVICES, generate_scenes

import optenh
from optenh.evaluation.scoring import OutputScorer
from optenh.hearing import Listener
from optenh.measures import get_measure
from optenh.stats.clusters import Clusters
from optenh.stats.intervals import compute_mean_interval

MEASURE_NAMES = ("pesq", "stoi", "distill_mos")  # The objective, its guard, and neither.
SIMULATED_TEST_SCENE_COUNT = 16


def tune_device(device_name: str, arguments: argparse.Namespace) -> optenh.Result:
    device = DEVICES[device_name]
    changes = {
        "name": f"transfer-{device_name}-snr-{arguments.snr[0]}-{arguments.snr[1]}",
        "scenes.array": device.array,
        "scenes.conditions": [device.condition | {"snr": arguments.snr}],
        "scenes.test": SIMULATED_TEST_SCENE_COUNT,
        "report": "none",
        "tracking": "none",
        "independent_check": False,
    }
    overrides = [f"{key}={json.dumps(value)}" for key, value in changes.items()]
    return optenh.run(
        ROOT / "studies" / "quickstart.yaml",
        arguments.out,
        arguments.workers,
        overrides=overrides + arguments.set,
        quiet=True,
    )


def score_measured_scenes(
    device_name: str, result: optenh.Result, snr_range_db: list[int]
) -> pandas.DataFrame:
    """Return each scene's metadata, the defaults' scores and the best trial's gains."""
    measures = {name: get_measure(name) for name in MEASURE_NAMES}
    trials = (result.get_trial_records()[0], result.best_trial)
    presets = [result.preset.with_params(trial.params) for trial in trials]
    rows = []
    for scene in generate_scenes(device_name, snr_range_db):
        scorer = OutputScorer(
            input_signal=scene.mixture[:, : scene.reference.shape[1]],
            reference=scene.reference,
            fs=FS,
            listeners=[Listener()],
        )
        defaults, tuned = (
            scorer.compute_scores(preset.enhance(scene.mixture, FS), measures) for preset in presets
        )
        gains = {f"{name}_gain": tuned[name] - defaults[name] for name in measures}
        rows.append(scene.metadata | defaults | gains)
    return pandas.DataFrame(rows)


def format_gain(gain: float, low: float, high: float) -> str:
    return f"{gain:+.3f} ({low:+.3f} to {high:+.3f})"


def print_gains(label: str, scores: pandas.DataFrame) -> None:
    clusters = Clusters.from_metadata(scores.to_dict("records"))
    gains = [scores[f"{name}_gain"].to_numpy() for name in MEASURE_NAMES]
    cells = [format_gain(gain.mean(), *compute_mean_interval(gain, clusters)) for gain in gains]
    print_row(label, f"{scores.pesq.mean():.2f}", *cells, clusters.describe_population())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", choices=DEVICES, default=list(DEVICES))
    parser.add_argument("--snr", nargs=2, type=int, default=[5, 20], help="Its range in dB.")
    parser.add_argument("--set", action="append", default=[], help="As for optenh run.")
    parser.add_argument("--out", type=Path, default="runs", help="Gets the studies and scores.")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    print_row("device", "PESQ of the defaults", *MEASURE_NAMES, "the intervals cover")
    tables = []
    for device_name in arguments.devices:
        result = tune_device(device_name, arguments)
        simulated_gain = format_gain(*result.held_out.loc["pesq", "gain":"gain_high"])
        print(f"{device_name}: verdict {result.verdict}, PESQ in simulation {simulated_gain}")
        scores = score_measured_scenes(device_name, result, arguments.snr)
        scores.to_csv(arguments.out / f"{result.name}.csv", index=False)
        print_gains(device_name, scores)
        tables.append(scores)
    print_gains("all", pandas.concat(tables))


if __name__ == "__main__":
    main()
