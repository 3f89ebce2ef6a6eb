"""The `se` stage: spectral enhancement against noise and late reverberation.

The structure is that of Cauchi et al. (EURASIP J. Adv. Signal Process. 2015): estimates of the
noise, reverberation and speech PSDs, and then an MMSE gain. Binaural input gets one gain for both
ears.
"""

import numpy as np

from optenh.audio.stft import Spectrum
from optenh.enhancers.dsp.bands import interpolate_bands
from optenh.enhancers.dsp.cepstral_smoothing import CepstrumSmoother
from optenh.enhancers.dsp.frame_analysis import FrameAnalysis
from optenh.enhancers.dsp.framing import concatenate_frames
from optenh.enhancers.dsp.mmse_gain import MmseGain
from optenh.enhancers.dsp.noise_psd import NoiseTracker
from optenh.enhancers.dsp.power import compute_mean_power
from optenh.enhancers.dsp.reverb_psd import MAX_DELAY_MS, ReverbEstimator
from optenh.enhancers.parameters import Parameter, Params, add_stage_prefix

NAME = "se"
SUMMARY = "Suppression of noise and late reverberation in the first channel"
CHUNK_FRAMES = 640  # Processed at a time, which bounds the size of the temporary arrays.
# Both would only distort clean speech, whose own decay the blind T60 takes for reverberation.
BYPASSED_NAMES = ("low_cut_hz", "reverb_weight")

# The array's estimates of the interference: a weight, and a natural logarithm of the PSD.
type SpatialEstimates = list[tuple[float, np.ndarray]]


class SpectralEnhancer:
    """The estimators of SE, with their state.

    Args:
        initial_frames: The frames up to and including the first that has no zero padding, shape
            (frames, channels, bins).
        fs: Sample rate in Hz.
    """

    def __init__(self, initial_frames: Spectrum, fs: int) -> None:
        initial_power = compute_mean_power(initial_frames)
        bin_count = initial_power.shape[1]
        self._fs = fs
        self._noise_tracker = NoiseTracker(initial_power[-1])
        self._reverb_estimator = ReverbEstimator(initial_power[0])
        self._cepstrum_smoother = CepstrumSmoother(fs, bin_count)
        self._gain = MmseGain(fs, bin_count)
        self._last_input = self._last_output = initial_frames[-1:]

    def step(self, spectrum: Spectrum, analysis: FrameAnalysis, params: Params) -> Spectrum:
        """Return the enhanced frames, with the shape of `spectrum`.

        Args:
            spectrum: The next frames, shape (frames, channels, bins).
            analysis: The analysis of those frames before any beamformer.
            params: Parameters of this stage, without the prefix.
        """
        if bypass := params["clean_bypass"] * analysis.cleanness:
            params = {**params, **{name: (1 - bypass) * params[name] for name in BYPASSED_NAMES}}
        spatial_estimates = _select_spatial_estimates(analysis, params)
        outputs = []
        for start in range(0, len(spectrum), CHUNK_FRAMES):
            frames = slice(start, start + CHUNK_FRAMES)
            estimates = [(weight, log_psd[frames]) for weight, log_psd in spatial_estimates]
            outputs.append(self._enhance_chunk(spectrum[frames], analysis.t60_s, estimates, params))
        self._last_input = spectrum[-1:]
        self._last_output = outputs[-1][-1:]
        return concatenate_frames(outputs)

    def apply_last_gain(self, spectrum: Spectrum) -> Spectrum:
        """Return `spectrum` times the gain of the last frame of `step`, and update no estimator."""
        power_gain = compute_mean_power(self._last_output) / compute_mean_power(self._last_input)
        return spectrum * np.sqrt(power_gain)

    def _enhance_chunk(
        self, spectrum: Spectrum, t60_s: float, spatial_estimates: SpatialEstimates, params: Params
    ) -> Spectrum:
        power = compute_mean_power(spectrum)
        noise_psd = self._noise_tracker.step(power, params["noise_window_s"])
        interference_psd = self._reverb_estimator.step(power, noise_psd, t60_s, params)
        if spatial_estimates:  # Take the weighted geometric mean with each in turn.
            log_psd = np.log(interference_psd, out=interference_psd)
            for weight, log_spatial_psd in spatial_estimates:
                log_psd *= np.float32(1 - weight)
                log_psd += np.float32(weight) * log_spatial_psd
            interference_psd = np.exp(log_psd, out=log_psd)
        offset_db = interpolate_bands(
            params["suppression_low_db"], params["suppression_high_db"], self._fs, power.shape[1]
        )
        interference_psd *= 10 ** (offset_db / 10)
        speech_psd = None
        if params["snr_method"] == "tcs":
            speech_psd = self._cepstrum_smoother.step(power, interference_psd, params)
        return self._gain.step(
            spectrum,
            power=power,
            interference_psd=interference_psd,
            speech_psd=speech_psd,
            params=params,
        )


def _select_spatial_estimates(analysis: FrameAnalysis, params: Params) -> SpatialEstimates:
    estimates = []
    if analysis.is_steered and analysis.array_model and params["spatial_weight"]:
        estimates.append((params["spatial_weight"], analysis.log_diffuse_psd))
    if analysis.is_steered and params["residual_weight"]:
        estimates.append((params["residual_weight"], analysis.log_residual_psd))
    return estimates


PARAMETERS = add_stage_prefix(
    NAME,
    Parameter(
        "noise_window_s",
        description="Window of the minimum-statistics noise estimate",
        default=3.7,
        low=0.5,
        high=5,
        log=True,
        unit="s",
    ),
    Parameter(
        "noise_weight",
        description="Factor on the noise estimate",
        default=2.5,
        low=0.5,
        high=4,
        log=True,
        is_searched_by_default=True,
    ),
    Parameter(
        "t60_scale",
        description="Factor on the blind T60; redundant with reverb_weight",
        default=1.0,
        low=0.5,
        high=2,
        log=True,
    ),
    Parameter(
        "late_delay_ms",
        description="Start of the late reverberation",
        default=64.0,
        low=32,
        high=MAX_DELAY_MS,
        step=16,
        unit="ms",
    ),
    Parameter(
        "reverb_smoothing",
        description="Smoothing per frame of the power in the reverberation model",
        default=0.2,
        low=0,
        high=0.9,
        is_searched_by_default=True,
    ),
    Parameter(
        "reverb_weight",
        description="Factor on the late-reverberation estimate",
        default=0.64,
        low=0.1,
        high=4,
        log=True,
        is_searched_by_default=True,
    ),
    Parameter(
        "snr_method",
        description="A-priori SNR by cepstral smoothing, or decision-directed",
        default="tcs",
        choices=("tcs", "dd"),
    ),
    Parameter(
        "tcs_envelope",
        description="Cepstral smoothing per frame from 0.5 to 1 ms",
        default=0.63,
        low=0,
        high=0.9,
        active_if=("snr_method", "tcs"),
    ),
    Parameter(
        "tcs_fine",
        description="Cepstral smoothing per frame above 1 ms",
        default=0.89,
        low=0.4,
        high=0.98,
        is_searched_by_default=True,
        active_if=("snr_method", "tcs"),
    ),
    Parameter(
        "tcs_pitch",
        description="Cepstral smoothing per frame at the pitch peak",
        default=0.2,
        low=0,
        high=0.9,
        active_if=("snr_method", "tcs"),
    ),
    Parameter(
        "dd_alpha",
        description="Decision-directed smoothing per frame",
        default=0.95,
        low=0.7,
        high=0.99,
        is_searched_by_default=True,
        active_if=("snr_method", "dd"),
    ),
    Parameter(
        "xi_min_db",
        description="Floor of the a-priori SNR",
        default=-19.0,
        low=-40,
        high=-10,
        unit="dB",
        is_searched_by_default=True,
    ),
    Parameter(
        "mu",
        description="Shape of the speech prior: 1 is Gaussian, less is sparser",
        default=0.87,
        low=0.2,
        high=1.5,
        log=True,
    ),
    Parameter(
        "beta",
        description="Exponent of the amplitude whose error is minimised",
        default=0.55,
        low=0.1,
        high=2,
        log=True,
    ),
    Parameter(
        "gain_floor_db",
        description="Minimum gain",
        default=-16.0,
        low=-30,
        high=-5,
        unit="dB",
        is_searched_by_default=True,
    ),
    Parameter(
        "lookahead",
        description="Weight of the cepstral smoothing that runs backward in time",
        default=0.56,
        low=0,
        high=0.7,
        is_searched_by_default=True,
        is_offline_only=True,
        active_if=("snr_method", "tcs"),
    ),
    Parameter(
        "spatial_weight",
        description="After mvdr: weight of the interference estimate for a diffuse field",
        default=0.0,
        low=0,
        high=0.9,
        is_searched_by_default=True,
    ),
    Parameter(
        "residual_weight",
        description="After mvdr: weight of the interference estimate for the measured noise field",
        default=0.56,
        low=0,
        high=0.9,
        is_searched_by_default=True,
    ),
    Parameter(
        "suppression_low_db",
        description="Offset of the interference estimate up to 250 Hz; 0 at 1 kHz",
        default=4.9,
        low=-9,
        high=9,
        unit="dB",
        is_searched_by_default=True,
    ),
    Parameter(
        "suppression_high_db",
        description="Offset of the interference estimate from 4 kHz; 0 at 1 kHz",
        default=0.3,
        low=-9,
        high=9,
        unit="dB",
        is_searched_by_default=True,
    ),
    Parameter(
        "floor_low_db",
        description="Offset of the minimum gain up to 250 Hz; 0 at 1 kHz",
        default=0.2,
        low=-12,
        high=12,
        unit="dB",
        is_searched_by_default=True,
    ),
    Parameter(
        "floor_high_db",
        description="Offset of the minimum gain from 4 kHz; 0 at 1 kHz",
        default=4.8,
        low=-12,
        high=12,
        unit="dB",
        is_searched_by_default=True,
    ),
    # PESQ rewards cutoffs up to 300 Hz, which would remove the low harmonics of every voice.
    Parameter(
        "low_cut_hz",
        description="Cutoff frequency of a second-order high-pass",
        default=150.0,
        low=0,
        high=150,
        unit="Hz",
        is_searched_by_default=True,
    ),
    Parameter(
        "clean_bypass",
        description="Fraction by which low_cut_hz and reverb_weight are reduced for clean speech",
        default=1.0,
        low=0,
        high=1,
    ),
)
