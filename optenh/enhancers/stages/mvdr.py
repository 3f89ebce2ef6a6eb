"""The `mvdr` stage: a minimum-variance distortionless response beamformer.

It blends two models of the steering vector d and the noise covariance Γ, by `signal_weight`:

    geometric       d: MUSIC's plane wave         Γ: a diffuse field, and the coherence in pauses
    signal-driven   d: the direct path and RTF    Γ: the masked and the power-weighted covariance

Without microphone positions, only the signal-driven model exists. `dsp.spatial` estimates it, and
`dsp.mvdr_weights` applies the blend.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from optenh.audio.stft import Spectrum
from optenh.enhancers.dsp.frame_analysis import FrameAnalysis
from optenh.enhancers.dsp.framing import concatenate_frames
from optenh.enhancers.dsp.mvdr_weights import Beamformer, BlendTerms
from optenh.enhancers.parameters import Parameter, Params, add_stage_prefix

NAME = "mvdr"
SUMMARY = "Beamformer whose steering and noise covariance come from masks, or from the geometry"
MAIN_GEOMETRIC_PARAMETER_NAMES = ("mvdr.diffuse_weight", "mvdr.loading", "mvdr.vad_threshold_db")


class _Design(NamedTuple):
    """One model's steering vector and covariance terms, from a frame until the next design."""

    start: int
    steering_vector: np.ndarray
    terms: BlendTerms


def apply_beamformer(beamformer: Beamformer, analysis: FrameAnalysis, params: Params) -> Spectrum:
    """Return the beamformed frames, shape (frames, 1, bins), or (frames, 2, bins) if binaural.

    Args:
        beamformer: The state after the preceding frames.
        analysis: The next frames. It must be steered or have an array model.
        params: Parameters of this stage, without the prefix.
    """
    array_model = analysis.array_model
    signal_weight = _select_signal_weight(analysis, params)
    models = []
    if signal_weight < 1:
        models.append((1 - signal_weight, list(_create_geometric_designs(analysis, params))))
    if signal_weight > 0:
        models.append((signal_weight, list(_create_signal_designs(analysis, params))))

    loading = (1 - signal_weight) * params["loading"] + signal_weight * params["signal_loading"]
    is_noise_frame = analysis.activity_db < params["vad_threshold_db"]
    starts = sorted({design.start for _, designs in models for design in designs})
    outputs = []
    for start, stop in pairwise([*starts, len(analysis.spectrum)]):
        steering_vector, terms = _blend_designs(models, start)
        spectrum = analysis.spectrum[start:stop]
        output = beamformer.step(
            spectrum,
            power=analysis.power[start:stop],
            is_noise_frame=is_noise_frame[start:stop],
            terms=terms,
            pause_weight=(1 - signal_weight) * (1 - params["diffuse_weight"]),
            loading=loading,
            steering_vector=steering_vector,
            params=params,
        )
        if array_model and array_model.binaural:
            # Multiplying by the steering vector restores the talker's interaural cues.
            output = output * steering_vector
            output += np.float32(params["ambience"]) * (spectrum - output)
        outputs.append(output)
    return concatenate_frames(outputs)


def _select_signal_weight(analysis: FrameAnalysis, params: Params) -> float:
    if not analysis.array_model:
        return 1.0
    if not analysis.is_steered:
        return 0.0
    signal_weight = params["signal_weight"]
    if signal_weight > 0 and params["diffuse_fallback"] > 0:
        signal_weight *= 1 - params["diffuse_fallback"] * analysis.get_diffuseness()
    return signal_weight


def _create_geometric_designs(analysis: FrameAnalysis, params: Params) -> Iterator[_Design]:
    """Yield designs without the pause coherence, which the `Beamformer` holds."""
    assert analysis.array_model
    terms = [(params["diffuse_weight"], analysis.array_model.diffuse_coherence)]
    steering_weight = np.float32(params["steering_weight"])
    for index, (frames, steering_vector, _) in enumerate(analysis.get_steering_segments()):
        if steering_weight > 0:
            correction = analysis.estimated_steering_vectors[index] - steering_vector
            steering_vector = steering_vector + steering_weight * correction
        yield _Design(frames.start, steering_vector, terms)


def _create_signal_designs(analysis: FrameAnalysis, params: Params) -> Iterator[_Design]:
    power_weight = params["power_weight"]
    for frames, model in analysis.get_model_segments():
        correction = np.float32(params["rtf_weight"]) * (model.rtf - model.direct_path)
        terms = [
            (1 - power_weight, model.noise_covariance),
            (power_weight, model.weighted_covariance),
        ]
        yield _Design(frames.start, model.direct_path + correction, terms)


def _blend_designs(
    models: Sequence[tuple[float, Sequence[_Design]]], frame_index: int
) -> tuple[np.ndarray, BlendTerms]:
    """Return the steering vector and the terms at a frame, for each model's weight and designs."""
    vectors, terms = [], []
    for model_weight, designs in models:
        design = designs[bisect_right(designs, frame_index, key=lambda design: design.start) - 1]
        vectors.append(np.float32(model_weight) * design.steering_vector)
        terms += [(model_weight * weight, matrix) for weight, matrix in design.terms]
    return np.sum(vectors, axis=0), terms


PARAMETERS = add_stage_prefix(
    NAME,
    Parameter(
        "signal_weight",
        description="Weight of the signal-driven model; 0 is the geometric one, steered by MUSIC",
        default=1.0,
        low=0,
        high=1,
        is_searched_by_default=True,
    ),
    Parameter(
        "rtf_weight",
        description="Signal-driven steering: 0 is the direct path, 1 includes the reflections",
        default=1.0,
        low=0,
        high=1,
        is_searched_by_default=True,
    ),
    Parameter(
        "power_weight",
        description="Signal-driven covariance: 0 is the masked noise, 1 is weighted by 1 / power",
        default=0.48,
        low=0,
        high=1,
        is_searched_by_default=True,
    ),
    Parameter(
        "signal_loading",
        description="Signal-driven covariance: diagonal loading",
        default=0.000056,
        low=0.00001,
        high=0.1,
        log=True,
        is_searched_by_default=True,
    ),
    Parameter(
        "diffuse_fallback",
        description="Fraction of signal_weight that is removed while the noise is diffuse",
        default=0.0,
        low=0,
        high=1,
    ),
    Parameter(
        "diffuse_weight",
        description="Geometric model: weight of the diffuse field in the noise coherence",
        default=0.4,
        low=0,
        high=1,
    ),
    Parameter(
        "loading",
        description="Geometric model: diagonal loading; more tolerates larger microphone errors",
        default=0.003,
        low=0.0001,
        high=1,
        log=True,
    ),
    Parameter(
        "wng_min_db",
        description="Minimum white-noise gain; 10 log10(mics) gives delay-and-sum",
        default=-27.0,
        low=-30,
        high=18,
        unit="dB",
    ),
    Parameter(
        "coherence_tau_s",
        description="Geometric model: time constant of the coherence, counting only noise frames",
        default=1.0,
        low=0.2,
        high=10,
        log=True,
        unit="s",
    ),
    Parameter(
        "vad_threshold_db",
        description="Geometric model: level above the running minimum below which a frame is noise",
        default=2.0,
        low=1,
        high=10,
        unit="dB",
    ),
    Parameter(
        "steering_weight",
        description="Geometric model: weight of the steering vector that is refined from onsets",
        default=0.35,
        low=0,
        high=1,
        is_offline_only=True,
    ),
    Parameter(
        "ambience",
        description="Binaural only: fraction of the input kept, for the noise's spatial cues",
        default=0.2,
        low=0,
        high=1,
    ),
)
