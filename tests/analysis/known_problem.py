"""An enhancer and a measure whose scores are a known function of the parameters.

The enhancer encodes `compute_loss` in a square wave, and the measure decodes it. On a scene, the
score is minus the loss times SNR / 10 dB. The SNR is uniform from 5 to 15 dB, so the population's
mean score is minus the loss.
"""

import numpy as np

MARGIN = 0.1
MEAN_SNR_DB = 10
UNPROCESSED_SCORE = -100
MAX_STABLE_VALUE = 0.9
SEARCH = {
    "unused": {"low": 0, "high": 1, "default": 0.5},
    "gentle": {"low": 0.01, "high": 100, "default": 1, "log": True},
    "steep": {"low": 0, "high": 1, "default": 0.9},
    "taps": {"low": 1, "high": 5, "step": 1, "default": 3},
    "mode": {"choices": ["a", "b"], "default": "a"},
    "depth": {"low": 0, "high": 1, "default": 0, "active_if": {"mode": "b"}},
    "bands": {"low": 0, "high": 1, "default": 0.5, "size": 3, "shape": "independent"},
    "unstable": {"low": 0, "high": 1, "default": 0.5},
}
STUDY = {
    "name": "known",
    "enhancer": f"{__file__}:encode_loss",
    "objective": {"function": f"{__file__}:decode_loss", "margin": MARGIN},
    "guards": "none",
    "report": "none",
    "trials": 1,
    "tracking": "none",
    "search": SEARCH,
    "constraints": ["unused <= unstable + 0.25"],
    "scenes": {
        "array": {"mics": 1},
        "noise": "pink",
        "sample_rate": 8000,
        "conditions": [{"name": "near", "t60": 0.15, "distance": 0.5, "snr": [5, 15]}],
        "tune": 8,
        "test": 4,
    },
}


def compute_loss(params):
    return (
        8 * (params["steep"] - 0.5) ** 2
        + 0.125 * np.log10(params["gentle"]) ** 2
        + 0.02 * abs(params["taps"] - 3)
        + (0.25 + params["depth"] if params["mode"] == "b" else 0)
        + 0.12 * params["bands"][1]
    )


def compute_true_gain(exported_params, name, value):
    if name.startswith("bands"):
        bands = list(exported_params["bands"])
        bands[int(name[-2])] = value
        name, value = "bands", bands
    return compute_loss(exported_params) - compute_loss(exported_params | {name: value})


def encode_loss(signal, fs, **params):
    if params["unstable"] > MAX_STABLE_VALUE:
        raise ValueError("the filter is <b>unstable</b>")
    return 0.05 * np.where(np.arange(len(signal)) % 20 < 10, 1, -1 - compute_loss(params))


def decode_loss(signal, fs, metadata):
    if len(np.unique(signal[:1000])) > 3:
        return UNPROCESSED_SCORE
    return (1 + signal.min() / signal.max()) * metadata["snr"] / MEAN_SNR_DB
