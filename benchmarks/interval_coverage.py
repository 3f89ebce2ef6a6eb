"""Coverage, false `tuned` rate and power of the verdict's interval, on real per-scene gains.

One fixed pair of MVDR+SE settings is scored with PESQ on the 72 talkers of the reference corpus.
The gains are cached in the temporary directory; delete that file to score them again. They are the
population: a test set draws its talkers, and then each talker's scenes, with replacement.

`false tuned` is the worse of two nulls: the gains minus their mean, and the same with the sign
reversed, which reverses their skewness. The baseline is the expanded percentile bootstrap of
independent scenes.
"""

from common import ROOT, get_reference_data_directory

# isort: split
import tempfile
from itertools import chain, islice, product
from pathlib import Path

import numpy as np
import pandas
from scipy import stats

import optenh
from optenh.config.yaml_io import read_yaml
from optenh.scenes.config import SceneConfig
from optenh.scenes.dataset import create_scene_iterators
from optenh.stats.clusters import Clusters
from optenh.stats.intervals import compute_mean_interval

CACHE_PATH = Path(tempfile.gettempdir()) / "optenh-coverage-gains.csv"
TUNED_PARAMS = {
    "mvdr.diffuse_weight": 0.5,
    "mvdr.loading": 0.001,
    "mvdr.vad_threshold_db": 2.0,
    "se.noise_weight": 2.6,
    "se.reverb_weight": 0.2,
}
SCENES_PER_SPLIT = 36 * 10
TALKER_COUNTS = (4, 8, 20)
SCENE_COUNTS = (48, 200)
DRAW_COUNT = 4_000
RESAMPLE_COUNT = 1_000
TRUE_GAIN = 0.05


def score_gains() -> pandas.DataFrame:
    """Return the talker and the PESQ gain of each scene."""
    config = SceneConfig.model_validate(
        {
            "speech": str(get_reference_data_directory() / "corpus" / "speech72"),
            "array": {"shape": "circle", "mics": 4, "diameter": 0.2},
            "conditions": read_yaml(ROOT / "configs" / "scenes" / "noisy-small-rooms.yaml"),
        }
    )
    iterators = create_scene_iterators(config, 0).values()
    rows = []
    for spec in chain.from_iterable(islice(specs, SCENES_PER_SPLIT) for specs in iterators):
        scene = spec.render_audio()
        scores = []
        for params in ({}, TUNED_PARAMS):
            output = optenh.enhance(scene.mixture, scene.fs, "mvdr+se", scene.mics, params)
            scores.append(optenh.score(output, scene.fs, scene.reference, "pesq")["pesq"])
        rows.append({"talker": spec.talker, "gain": scores[1] - scores[0]})
    return pandas.DataFrame(rows)


def compute_bootstrap_intervals(test_sets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the baseline's bounds for gains of shape (draws, scenes), shape (draws, 2)."""
    count = test_sets.shape[1]
    weights = rng.multinomial(count, np.full(count, 1 / count), RESAMPLE_COUNT) / count
    bounds = np.quantile(test_sets @ weights.T, [0.025, 0.975], axis=1).T
    expansion = stats.t.ppf(0.975, count - 1) / stats.norm.ppf(0.975) * np.sqrt(count / (count - 1))
    means = test_sets.mean(axis=1, keepdims=True)
    return means + expansion * (bounds - means)


def format_rates(bounds: np.ndarray) -> str:
    """Return the three rates for intervals of shape (draws, 2) whose true mean is 0."""
    low, high = bounds.T
    coverage = np.mean((low <= 0) & (high >= 0))
    false_positive_rate = max(np.mean(low > 0), np.mean(high < 0))
    return f"{coverage:9.1%} {false_positive_rate:12.1%} {np.mean(low + TRUE_GAIN > 0):6.1%}"


def main() -> None:
    if not CACHE_PATH.exists():
        score_gains().to_csv(CACHE_PATH, index=False)
    table = pandas.read_csv(CACHE_PATH)
    gains = np.array([rows.gain.to_numpy() for _, rows in table.groupby("talker")])
    talker_means = gains.mean(axis=1)
    print(
        f"{gains.shape[0]} talkers with {gains.shape[1]} scenes each. Mean gain {gains.mean():.3f}."
        f" Scenes: SD {gains.std():.3f}, skewness {stats.skew(gains, axis=None):.2f}."
        f" Talkers: SD {talker_means.std():.3f}, skewness {stats.skew(talker_means):.2f}."
    )
    gains = gains - gains.mean()

    rng = np.random.default_rng(0)
    header = " coverage  false tuned  power"
    print(f"talkers scenes {header} | baseline: {header}")
    for talker_count, scene_count in product(TALKER_COUNTS, SCENE_COUNTS):
        labels = np.arange(scene_count) % talker_count
        clusters = Clusters.from_metadata([{"talker": f"talker-{label}"} for label in labels])
        talkers = rng.integers(gains.shape[0], size=(DRAW_COUNT, talker_count))[:, labels]
        test_sets = gains[talkers, rng.integers(gains.shape[1], size=talkers.shape)]
        bounds = np.array([compute_mean_interval(test_set, clusters) for test_set in test_sets])
        baseline_bounds = compute_bootstrap_intervals(test_sets, rng)
        print(
            f"{talker_count:7} {scene_count:6} {format_rates(bounds)} | "
            f"          {format_rates(baseline_bounds)}"
        )


if __name__ == "__main__":
    main()
