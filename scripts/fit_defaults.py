"""Fit the defaults of the built-in stages, for the listener-quality composite.

    fit_defaults.py [--contexts NAME ...] [--scenes 6] [--rounds 4] [--pairs 60] [--cache DIR]

It starts from the present defaults, and prints values for optenh/enhancers/defaults.py. The scenes
are those of benchmarks/device_scenes.py with the development talkers, which needs the reference
data. Distill-MOS needs its extra.

Each round estimates the gradient of every measure from pairs of opposite random steps, each pair on
one scene. It then moves along the composite's gradient, projected so that no guard falls.
Distill-MOS scores only some pairs, and a regression predicts it for the others. Parameters with few
values, such as WPE's, are compared one at a time on all scenes. Every change, the fitted one too,
is kept only if it holds on all scenes.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from common import FS, ROOT

# isort: split
import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import cycle

import numpy as np
import yaml
from device_scenes import SETUPS, DeviceScene, generate_scenes
from scipy.optimize import nnls

from optenh.enhancers import Enhancer, Params, ProcessingMode, build_enhancer
from optenh.enhancers.stages.mvdr import MAIN_GEOMETRIC_PARAMETER_NAMES
from optenh.measures.registry import MEASURES

COMPOSITE_PATH = ROOT / "configs" / "objectives" / "listener_quality.yaml"
FAST_MEASURES = ("pesq", "stoi", "cepstral_distance")
SLOW_MEASURE = "distill_mos"
GUARD_MARGINS = {"stoi": 0.002, "pesq": 0.01}  # The loss that an accepted change may cause.
SLOW_PAIR_PERIOD = 4  # Distill-MOS scores one of this many pairs.
SCENE_SEED = 1  # The benchmark uses 0.
PERTURBATION = 0.1  # Standard deviation of a random step, as a fraction of a parameter's range.
STEP_LENGTHS = (0.35, 0.15)  # In the first and the last round, over all parameters together.
GRADIENT_MEMORY = 0.5  # The weight of the previous round's pairs.
RIDGE = 0.15  # Relative to the mean eigenvalue of a regression's Gram matrix.
# Not mvdr.rtf_weight: below 1 it scores no better, and cancels the talker in dry, quiet rooms.
FITTED_NAMES = (
    *(f"mvdr.{name}" for name in ("power_weight", "signal_loading")),
    *MAIN_GEOMETRIC_PARAMETER_NAMES,
    "mvdr.wng_min_db",
    *(f"se.{name}" for name in ("noise_window_s", "noise_weight", "reverb_smoothing")),
    *(f"se.{name}" for name in ("reverb_weight", "tcs_envelope", "tcs_fine", "xi_min_db", "mu")),
    *(f"se.{name}" for name in ("beta", "gain_floor_db", "lookahead", "low_cut_hz")),
    *(f"se.{name}" for name in ("spatial_weight", "residual_weight")),
    *(f"se.{name}_{band}_db" for name in ("suppression", "floor") for band in ("low", "high")),
)
QUIET_SETUPS = {
    f"{name}-quiet": replace(SETUPS[name], snr_db=25)
    for name in ("air2-diffuse", "polimi8-diffuse")
}


@dataclass(frozen=True)
class Context:
    """A chain and mode with defaults of its own. `choices` lists the values to compare."""

    enhancer: str
    causal: bool = False
    choices: dict[str, tuple[float, ...]] = field(default_factory=dict)


# More taps or longer frames score higher, but exceed the time that the defaults may take.
CONTEXTS = {
    "array": Context("mvdr+se"),
    "array_wpe": Context("wpe+mvdr+se", choices={"wpe.delay_ms": (16, 32, 48), "wpe.taps": (4, 6)}),
    "causal": Context("mvdr+se", causal=True),
    "causal_wpe": Context("wpe+mvdr+se", causal=True),
    "single": Context("se"),
}


class SceneScorer:
    """Enhances and scores one scene, and keeps the work that parameters do not affect."""

    def __init__(self, scene: DeviceScene, enhancer: Enhancer) -> None:
        self._process = enhancer.prepare(scene.mixture, FS, scene.mics)
        self._reference = scene.reference.astype(float)
        self._scorers = [MEASURES[name].prepare(self._reference, FS) for name in FAST_MEASURES]

    def score(self, params: Params, *, include_slow: bool = False) -> np.ndarray:
        """Return `FAST_MEASURES` and then `SLOW_MEASURE`, which is NaN unless it is included."""
        output = np.ascontiguousarray(self._process(params))
        slow_score = MEASURES[SLOW_MEASURE].prepare(None, FS)(output) if include_slow else np.nan
        return np.array([*(score(output) for score in self._scorers), slow_score])


class SlowMeasureModel:
    """Predicts the change in Distill-MOS from that in the parameters and the fast measures.

    It is shared by all contexts.
    """

    def __init__(self) -> None:
        self._features = np.empty((0, len(FITTED_NAMES) + len(FAST_MEASURES)))
        self._targets = np.empty(0)

    def fill_missing(self, steps: np.ndarray, changes: np.ndarray) -> None:
        """Learn from the rows of `changes` that have the slow measure, and fill in the others.

        Args:
            steps: The change of each of `FITTED_NAMES`, shape (pairs, parameters).
            changes: The change of each measure, shape (pairs, measures).
        """
        features = np.hstack([steps, changes[:, :-1]])
        is_scored = np.isfinite(changes[:, -1])
        self._features = np.vstack([self._features, features[is_scored]])
        self._targets = np.r_[self._targets, changes[is_scored, -1]]
        scale = np.r_[np.full(steps.shape[1], 4 * PERTURBATION), changes[:, :-1].std(axis=0)]
        coefficients = fit_ridge(self._features / scale, self._targets)
        changes[~is_scored, -1] = features[~is_scored] / scale @ coefficients


def fit_ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    gram = features.T @ features
    loading = RIDGE * np.trace(gram) / len(gram) * np.eye(len(gram))
    return np.linalg.solve(gram + loading, features.T @ targets)


def load_composite_weights() -> np.ndarray:
    """Return the composite's weight for each element of `SceneScorer.score`."""
    weights = yaml.safe_load(COMPOSITE_PATH.read_text())["weights"]
    assert set(weights) <= {*FAST_MEASURES, SLOW_MEASURE}, weights
    return np.array([weights.get(name, 0) for name in (*FAST_MEASURES, SLOW_MEASURE)])


def compute_ascent_direction(gradients: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Return the unit vector nearest to the composite's gradient that lowers no guard.

    Args:
        gradients: Shape (parameters, measures).
        position: Each parameter as a fraction of its range. The direction stays in the ranges.
    """
    objective = gradients @ load_composite_weights()
    guards = gradients[:, [FAST_MEASURES.index(name) for name in GUARD_MARGINS]]
    axes = np.eye(len(position))
    normals = np.hstack([guards, axes[:, position <= 0], -axes[:, position >= 1]])
    direction = objective + normals @ nnls(normals, -objective)[0]
    return direction / np.linalg.norm(direction)


def fit_continuous_params(
    enhancer: Enhancer,
    scorers: Iterator[SceneScorer],
    slow_model: SlowMeasureModel,
    *,
    round_count: int,
    pair_count: int,
) -> Params:
    """Return all parameters, with those in `FITTED_NAMES` moved from their defaults."""
    rng = np.random.default_rng(0)
    parameters = [enhancer.parameters.get(name) for name in FITTED_NAMES]
    if not enhancer.mode.is_causal:  # These would need the geometric model, which takes time.
        omitted_names = {*MAIN_GEOMETRIC_PARAMETER_NAMES, "se.spatial_weight"}
        parameters = [None if p and p.name in omitted_names else p for p in parameters]
    is_present = np.array([parameter is not None for parameter in parameters])
    position = np.array([p.to_unit_interval(p.default) if p else 0.5 for p in parameters])

    def to_params(fractions: np.ndarray) -> Params:
        values = {
            parameter.name: float(f"{parameter.from_unit_interval(fraction):.2g}")
            for parameter, fraction in zip(parameters, fractions, strict=True)
            if parameter
        }
        return enhancer.resolve_params(values)

    all_steps = np.empty((0, len(position)))
    all_changes = np.empty((0, len(FAST_MEASURES) + 1))
    for step_length in np.linspace(*STEP_LENGTHS, round_count):
        offsets = PERTURBATION * is_present * rng.standard_normal((pair_count, len(position)))
        upper, lower = np.clip(position + offsets, 0, 1), np.clip(position - offsets, 0, 1)
        changes = np.empty((pair_count, all_changes.shape[1]))
        for index in range(pair_count):
            scorer = next(scorers)
            include_slow = index % SLOW_PAIR_PERIOD == 0
            changes[index] = scorer.score(to_params(upper[index]), include_slow=include_slow)
            changes[index] -= scorer.score(to_params(lower[index]), include_slow=include_slow)
        slow_model.fill_missing(upper - lower, changes)
        all_steps = np.vstack([GRADIENT_MEMORY**0.5 * all_steps, upper - lower])
        all_changes = np.vstack([GRADIENT_MEMORY**0.5 * all_changes, changes])
        direction = compute_ascent_direction(fit_ridge(all_steps, all_changes), position)
        position = np.clip(position + step_length * direction, 0, 1)
    return to_params(position)


def score_scenes(scorers: list[SceneScorer], params: Params) -> np.ndarray:
    """Return the mean of each measure. The slow one is scored on some of the scenes."""
    scores = [
        scorer.score(params, include_slow=index % SLOW_PAIR_PERIOD == 0)
        for index, scorer in enumerate(scorers)
    ]
    return np.nanmean(scores, axis=0)


def select_params(
    scorers: list[SceneScorer], params: Params, changes: list[Params]
) -> tuple[Params, np.ndarray]:
    """Apply in turn each of `changes` that raises the composite within the guards' margins.

    Returns:
        The parameters, and their scores.
    """
    scores = score_scenes(scorers, params)
    print_scores("start", scores)
    for change in changes:
        candidate = {**params, **change}
        if candidate == params:
            continue
        candidate_scores = score_scenes(scorers, candidate)
        print_scores(f"candidate {change}", candidate_scores)
        gains = candidate_scores - scores
        keeps_guards = all(
            gains[FAST_MEASURES.index(name)] >= -margin for name, margin in GUARD_MARGINS.items()
        )
        if keeps_guards and gains @ load_composite_weights() > 0:
            params, scores = candidate, candidate_scores
    return params, scores


def print_scores(label: str, scores: np.ndarray) -> None:
    names = (*FAST_MEASURES, SLOW_MEASURE)
    text = "  ".join(f"{name} {score:.3f}" for name, score in zip(names, scores, strict=True))
    print(f"# {label}: {text}  weighted sum {scores @ load_composite_weights():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contexts", nargs="+", choices=CONTEXTS, default=list(CONTEXTS))
    parser.add_argument("--scenes", type=int, default=6, help="For each array and noise field.")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--pairs", type=int, default=60, help="In each round.")
    parser.add_argument("--cache", type=Path, help="Keeps the scenes.")
    arguments = parser.parse_args()
    options = {"count": arguments.scenes, "seed": SCENE_SEED, "cache": arguments.cache}
    scenes = [
        scene
        for name, setup in (SETUPS | QUIET_SETUPS).items()
        for scene in generate_scenes(name, setup, corpus_name="speech72", **options)
    ]
    rng = np.random.default_rng(0)
    slow_model = SlowMeasureModel()
    for name in arguments.contexts:
        context = CONTEXTS[name]
        enhancer = build_enhancer(context.enhancer, ProcessingMode(causal=context.causal))
        scorers = [SceneScorer(scene, enhancer) for scene in scenes]
        # Each round has another order, so that Distill-MOS scores other scenes.
        order = np.concatenate([rng.permutation(len(scorers)) for _ in range(arguments.rounds)])
        fitted_params = fit_continuous_params(
            enhancer,
            cycle(scorers[index] for index in order),
            slow_model,
            round_count=arguments.rounds,
            pair_count=arguments.pairs,
        )
        choices = [{key: value} for key, values in context.choices.items() for value in values]
        params, scores = select_params(
            scorers, enhancer.resolve_params({}), [fitted_params, *choices]
        )
        print_scores(f"{name}, fitted", scores)
        fitted_names = [key for key in (*context.choices, *FITTED_NAMES) if key in params]
        print(name, "=", {key: params[key] for key in fitted_names}, flush=True)


if __name__ == "__main__":
    main()
