"""The tuning problems of search.py. Scenes are short and objectives fast, to allow 1,200 trials."""

from common import FS, ROOT

# isort: split
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import fft

from optenh.audio import Signal, resample
from optenh.audio.stft import get_bin_frequencies, istft, stft
from optenh.enhancers import Parameter, Params, build_enhancer
from optenh.measures import MEASURES
from optenh.scenes.base import Scene
from optenh.scenes.dataset import sample_scene_splits
from optenh.study.config import load_study_config

TUNING_SCENE_COUNT = 12
TEST_SCENE_COUNT = 24
EXCERPT = slice(0, 2 * FS)
HOP = 256
WEBRTC_BAND_CENTERS_HZ = np.geomspace(100, 7000, 8)
NARROW_BAND_FS = 8000

type Processor = Callable[[Params], Signal]


class Problem(NamedTuple):
    """An enhancer with its parameters, and the measure to maximise."""

    parameters: list[Parameter]
    prepare: Callable[[Scene], Processor]
    measure_name: str
    fs: int = FS

    def create_scorer(self, scene: Scene) -> Callable[[Params], float]:
        """Return a function from parameters to the score on `scene`."""
        process = self.prepare(scene)
        reference = resample(scene.reference, FS, self.fs)
        score = MEASURES[self.measure_name].create_scorer(reference, self.fs)
        return lambda params: score(process(params).ravel()[: len(reference)])


def load_scenes(cache_path: Path) -> list[Scene]:
    """Return the tuning scenes and then the test scenes, which are rendered at the first call."""
    if not cache_path.exists():
        overrides = [f"scenes.tune={TUNING_SCENE_COUNT}", f"scenes.test={TEST_SCENE_COUNT}"]
        study = load_study_config(ROOT / "studies" / "noisy-rooms.yaml", overrides)
        splits = sample_scene_splits(study.scenes, seed=0)
        scenes = [spec.render_audio() for spec in (*splits.tune, *splits.test)]
        np.savez(
            cache_path,
            mixtures=[scene.mixture[EXCERPT] for scene in scenes],
            references=[scene.reference[EXCERPT] for scene in scenes],
            mics=scenes[0].mics,
        )
    with np.load(cache_path) as arrays:
        pairs = zip(arrays["mixtures"], arrays["references"], strict=True)
        return [Scene(mixture, reference, FS, arrays["mics"]) for mixture, reference in pairs]


def get_band_values(params: Params, name: str, band_count: int) -> np.ndarray:
    return np.array([params[f"{name}_{band}"] for band in range(band_count)], np.float32)


def repeat_for_bands(parameters: list[Parameter], band_count: int) -> list[Parameter]:
    return [
        replace(parameter, name=f"{parameter.name}_{band}")
        for parameter in parameters
        for band in range(band_count)
    ]


def create_subtraction_problem(band_count: int) -> Problem:
    """Spectral subtraction of noise and reverberation, with five parameters for each band."""
    parameters = [
        Parameter("noise_weight", default=1.0, low=0.1, high=30, log=True),
        Parameter("reverb_weight", default=0.1, low=0.02, high=5, log=True),
        Parameter("exponent", default=1.0, low=0.2, high=3, log=True),
        Parameter("floor_db", default=-10.0, low=-30, high=0),
        Parameter("smoothing", default=0.0, low=0, high=1),
    ]

    def prepare(scene: Scene) -> Processor:
        spectrum = stft(scene.mixture[:, :1], HOP)
        power = np.abs(spectrum[:, 0]) ** 2 + 1e-12
        noise = np.quantile(power, 0.2, axis=0).astype(np.float32)
        past_power = (np.roll(power, 1, axis=0) + np.roll(power, 2, axis=0)) / 2
        reverb = np.roll(past_power, 2, axis=0)
        bands = (np.linspace(0, 0.999, power.shape[1]) ** 0.5 * band_count).astype(int)

        def process(params: Params) -> Signal:
            noise_weight, reverb_weight, exponent, floor_db, smoothing = (
                get_band_values(params, parameter.name, band_count)[bands]
                for parameter in parameters
            )
            smoothed_power = power + smoothing * (past_power - power)
            ratio = (noise_weight * noise + reverb_weight * reverb) / (smoothed_power + 1e-12)
            floor = 10 ** (floor_db / 20)
            gain = floor + (1 - floor) * np.exp(-exponent * np.log1p(ratio))
            return istft(spectrum * gain[:, None], HOP)

        return process

    return Problem(repeat_for_bands(parameters, band_count), prepare, "fwsegsnr")


def create_webrtc_problem() -> Problem:
    """WebRTC's noise suppressor, with a wet-to-dry ratio and a gain for each of eight bands."""
    from pywebrtc_audio import AudioProcessor

    band_count = len(WEBRTC_BAND_CENTERS_HZ)
    band_parameters = [
        Parameter("wet", default=1.0, low=0, high=1),
        Parameter("gain_db", default=0.0, low=-12, high=12),
    ]
    parameters = [
        Parameter("level", default=1, low=0, high=3, step=1, is_integer=True),
        Parameter("high_pass", default=True, choices=(False, True)),
        *repeat_for_bands(band_parameters, band_count),
    ]

    def prepare(scene: Scene) -> Processor:
        signal = scene.mixture[:, 0].astype(np.float32)
        dry_spectrum = fft.rfft(signal)
        frequencies_hz = get_bin_frequencies(len(dry_spectrum), FS)

        @cache
        def suppress_noise(level: int, high_pass: bool) -> np.ndarray:
            processor = AudioProcessor(
                FS, noise_suppression=True, high_pass_filter=high_pass, ns_level=level
            )
            processor.process(signal)  # The excerpt is too short for the estimates to settle.
            output = processor.process(signal)
            delay = fft.irfft(fft.rfft(output) * dry_spectrum.conj()).argmax()
            return fft.rfft(np.roll(output, -delay))

        def process(params: Params) -> Signal:
            wet, gain_db = (
                get_band_values(params, parameter.name, band_count) for parameter in band_parameters
            )
            gain = 10 ** (gain_db / 20)
            wet_gain, dry_gain = (
                np.interp(frequencies_hz, WEBRTC_BAND_CENTERS_HZ, values).astype(np.float32)
                for values in (gain * wet, gain * (1 - wet))
            )
            wet_spectrum = suppress_noise(params["level"], params["high_pass"])
            return fft.irfft(wet_gain * wet_spectrum + dry_gain * dry_spectrum)

        return process

    return Problem(parameters, prepare, "si_sdr")


def create_noisereduce_problem() -> Problem:
    """The noisereduce package's spectral gate at 8 kHz."""
    from noisereduce import reduce_noise

    parameters = [
        Parameter("stationary", default=False, choices=(False, True)),
        Parameter("prop_decrease", default=1.0, low=0.3, high=1),
        Parameter("time_constant_s", default=2.0, low=0.05, high=4, log=True),
        Parameter("n_std_thresh_stationary", default=1.5, low=0, high=2),
        Parameter("thresh_n_mult_nonstationary", default=2.0, low=0.1, high=3, log=True),
        Parameter("sigmoid_slope_nonstationary", default=10.0, low=1, high=20, log=True),
        Parameter("freq_mask_smooth_hz", default=500, low=100, high=600, step=100, is_integer=True),
        Parameter("time_mask_smooth_ms", default=50, low=20, high=80, step=15, is_integer=True),
    ]

    def prepare(scene: Scene) -> Processor:
        signal = resample(scene.mixture[:, 0], FS, NARROW_BAND_FS)
        framing = {"n_fft": 256, "hop_length": 128, "padding": 256}
        return lambda params: reduce_noise(signal, NARROW_BAND_FS, **framing, **params)

    return Problem(parameters, prepare, "si_sdr", NARROW_BAND_FS)


def create_builtin_problem() -> Problem:
    """All parameters of MVDR+SE."""
    enhancer = build_enhancer("mvdr+se")
    return Problem(
        list(enhancer.parameters.values()),
        lambda scene: enhancer.prepare(scene.mixture, scene.fs, scene.mics),
        "estoi",
    )


PROBLEM_FACTORIES: dict[str, Callable[[], Problem]] = {
    "subtraction-5": lambda: create_subtraction_problem(band_count=1),
    "noisereduce": create_noisereduce_problem,
    "webrtc": create_webrtc_problem,
    "mvdr+se": create_builtin_problem,
    "subtraction-100": lambda: create_subtraction_problem(band_count=20),
}
