"""A study that runs in about a second."""

# The defaults hardly suppress the noise, so every trial improves on them.
TINY_STUDY = {
    "name": "tiny",
    "enhancer": "se",
    "objective": "si_sdr",
    "guards": "none",
    "report": "none",
    "trials": 4,
    "tracking": "none",
    "search": {"se.gain_floor_db": {"low": -14, "high": -7, "default": -5}},
    "search_others": False,
    "scenes": {
        "array": {"mics": 1},
        "noise": "pink",
        "conditions": [{"name": "noisy", "t60": 0.2, "distance": 0.5, "snr": 5}],
        "tune": 2,
        "test": 4,
    },
}
