"""The defaults that depend on the chain and the mode, and the values that turn features off."""

from collections.abc import Collection

from optenh.enhancers.base import ProcessingMode
from optenh.enhancers.parameters import Params

# For each parameter that format 1 of best.yaml lacks, the value at which it has no effect.
NEUTRAL_PARAMS: Params = {
    "wpe.high_band_ratio": 1.0,
    "wpe.initial_channel_ratio": 1.0,
    "mvdr.signal_weight": 0.0,
    "mvdr.rtf_weight": 0.0,
    "mvdr.power_weight": 0.0,
    "mvdr.signal_loading": 0.0001,
    "mvdr.diffuse_fallback": 0.0,
    "se.residual_weight": 0.0,
    "se.suppression_low_db": 0.0,
    "se.suppression_high_db": 0.0,
    "se.floor_low_db": 0.0,
    "se.floor_high_db": 0.0,
    "se.clean_bypass": 0.0,
}

# scripts/fit_defaults.py fits these, and `Parameter.default`, which is for mvdr+se offline.
WPE_DEFAULTS: Params = {
    "mvdr.signal_loading": 4.4e-05,
    "mvdr.wng_min_db": -30.0,
    "se.noise_weight": 2.8,
    "se.reverb_smoothing": 0.01,
    "se.reverb_weight": 0.29,
    "se.tcs_envelope": 0.6,
    "se.tcs_fine": 0.82,
    "se.xi_min_db": -14.0,
    "se.mu": 0.79,
    "se.beta": 0.37,
    "se.gain_floor_db": -17.0,
    "se.lookahead": 0.52,
    "se.low_cut_hz": 140.0,
    "se.floor_high_db": 3.2,
}
# These two start from the offline values, and suppress less.
CAUSAL_DEFAULTS: Params = {
    "mvdr.rtf_weight": 0.95,
    "mvdr.power_weight": 0.6,
    "mvdr.signal_loading": 0.0005,
    "mvdr.wng_min_db": -15.0,
    "se.noise_weight": 2.0,
    "se.reverb_smoothing": 0.1,
    "se.reverb_weight": 0.4,
    "se.tcs_envelope": 0.4,
    "se.tcs_fine": 0.7,
    "se.mu": 0.6,
    "se.spatial_weight": 0.2,
    "se.residual_weight": 0.4,
    "se.suppression_low_db": 1.5,
}
SINGLE_CHANNEL_DEFAULTS: Params = {
    "se.frame_ms": 32.0,
    "se.noise_weight": 1.8,
    "se.suppression_low_db": 2.0,
}
# In diffuse noise, a stream has too little data for the signal-driven model to be the better one.
STREAM_BLEND: Params = {"mvdr.diffuse_fallback": 1.0}
# Longer frames cancel a talker's reflections too. With WPE, few of them remain.
LOOK_DEFAULTS: Params = {"mvdr.frame_ms": 64.0}
# Chosen by HASPI and MBSTOI on the scenes of studies/hearing_aid.yaml. They suppress less, and the
# head-related transfer function alone steers, which preserves the talker's interaural cues.
BINAURAL_DEFAULTS: Params = {
    "mvdr.rtf_weight": 0.0,
    "mvdr.power_weight": 0.6,
    "mvdr.signal_loading": 0.003,
    "mvdr.wng_min_db": -10.0,
    "se.noise_window_s": 3.0,
    "se.noise_weight": 1.0,
    "se.reverb_smoothing": 0.4,
    "se.reverb_weight": 0.5,
    "se.tcs_envelope": 0.5,
    "se.tcs_fine": 0.9,
    "se.xi_min_db": -25.0,
    "se.mu": 0.5,
    "se.beta": 0.5,
    "se.gain_floor_db": -15.0,
    "se.spatial_weight": 0.0,
    "se.residual_weight": 0.4,
    "se.suppression_low_db": 0.0,
    "se.suppression_high_db": 0.0,
    "se.floor_low_db": 0.0,
    "se.floor_high_db": 0.0,
    "se.low_cut_hz": 0.0,
}


def get_default_overrides(stage_names: Collection[str], mode: ProcessingMode) -> Params:
    """Return the defaults that replace `Parameter.default` for a chain of built-in stages.

    The result may name parameters that the chain does not have.
    """
    if "mvdr" not in stage_names:
        return SINGLE_CHANNEL_DEFAULTS
    if mode.binaural:
        return BINAURAL_DEFAULTS
    if mode.is_causal:
        return {**CAUSAL_DEFAULTS, **STREAM_BLEND}
    if "wpe" in stage_names:
        return WPE_DEFAULTS
    return LOOK_DEFAULTS if mode.look else {}


# The defaults of optenh 0.1.0, with the later parameters turned off.
FORMER_DEFAULTS: Params = {
    "wpe.taps": 10,
    "wpe.delay_ms": 24.0,
    "wpe.iterations": 3,
    "wpe.frame_ms": 32.0,
    "mvdr.diffuse_weight": 0.5,
    "mvdr.loading": 0.01,
    "mvdr.wng_min_db": -10.0,
    "mvdr.coherence_tau_s": 1.0,
    "mvdr.vad_threshold_db": 3.0,
    "mvdr.steering_weight": 0.0,
    "mvdr.ambience": 0.2,
    "mvdr.frame_ms": 32.0,
    "se.noise_window_s": 3.0,
    "se.noise_weight": 1.0,
    "se.t60_scale": 1.0,
    "se.late_delay_ms": 64.0,
    "se.reverb_smoothing": 0.4,
    "se.reverb_weight": 0.5,
    "se.snr_method": "tcs",
    "se.tcs_envelope": 0.5,
    "se.tcs_fine": 0.9,
    "se.tcs_pitch": 0.2,
    "se.dd_alpha": 0.95,
    "se.xi_min_db": -25.0,
    "se.mu": 0.5,
    "se.beta": 0.5,
    "se.gain_floor_db": -15.0,
    "se.lookahead": 0.0,
    "se.spatial_weight": 0.0,
    "se.low_cut_hz": 0.0,
    "se.frame_ms": 32.0,
    "compressor.threshold_db": 45.0,
    "compressor.ratio": 2.0,
    "compressor.attack_ms": 5.0,
    "compressor.release_ms": 100.0,
    "compressor.bass_db": 0.0,
    "compressor.presence_db": 0.0,
    "compressor.treble_db": 0.0,
    **NEUTRAL_PARAMS,
}
