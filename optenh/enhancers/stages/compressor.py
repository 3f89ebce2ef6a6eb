"""The `compressor` stage: NAL-R (see `hearing.nalr`), four-band compression, and a peak limiter.

No parameter changes the overall level. For any values, standard speech at 65 dB SPL has the output
level that NAL-R alone gives it. Both ears get the same compression, which preserves the interaural
level differences.
"""

import tempfile
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial

import numpy as np

from optenh._internal.blas import limit_blas_threads
from optenh._internal.jit import kernel
from optenh.audio import Signal
from optenh.enhancers.base import BlockProcessor, ProcessingMode, Processor, Stage
from optenh.enhancers.dsp.silence import SilenceMask
from optenh.enhancers.parameters import Parameter, Params, add_stage_prefix, get_stage_params
from optenh.errors import InputError
from optenh.hearing import UNIT_RMS_DB_SPL, Ear, Listener, nalr
from optenh.hearing.listener import create_missing_audiogram_error
from optenh.hearing.sii_bands import load_band_table

NAME = "compressor"
SUMMARY = "NAL-R for the listener, compression in four bands, and a limit on the output level"
CROSSOVERS_HZ = np.array([700, 1_600, 3_200])
CROSSOVER_WIDTH_HZ = 600
BAND_COUNT = len(CROSSOVERS_HZ) + 1
FILTER_DELAY_S = 0.002  # Of the band filters, which have linear phase and sum to the input.
LEVEL_WINDOW_S = 0.004  # The level of a band is its RMS over this duration.
LIMITER_RELEASE_S = 0.05
LOG_POWER_TO_DB = 10 / np.log(10)


class Compressor:
    """A compressor with its state, for consecutive blocks of one signal.

    Args:
        fs: Sample rate in Hz.
        channel_count: Number of input channels, 1 or 2.
        listener: It must have an audiogram.
        calibration_gain: Scales the input so that an RMS of 1 is `UNIT_RMS_DB_SPL`. The output is
            divided by it.

    Attributes:
        delay_samples: Latency of the output.
    """

    @limit_blas_threads()
    def __init__(
        self, fs: int, channel_count: int, listener: Listener, calibration_gain: float
    ) -> None:
        if not listener.audiogram:
            raise create_missing_audiogram_error(NAME)
        self.delay_samples = int(FILTER_DELAY_S * fs)
        self._fs = fs
        self._calibration_gain = calibration_gain
        self._input_history = np.zeros((2 * self.delay_samples, channel_count))
        assignments = listener.assign_channels(self._input_history)
        self._ears = tuple(ear for ear, _ in assignments)
        self._input_channels = [channel for _, channel in assignments]
        self._aided_filters = np.array([_design_band_filters(ear, fs) for ear in self._ears])
        # The peak of a sine wave at the maximum level.
        self._max_amplitude = 2**0.5 * 10 ** ((listener.max_level - UNIT_RMS_DB_SPL) / 20)
        self._power_history = np.zeros((BAND_COUNT, round(LEVEL_WINDOW_S * fs)))
        self._band_powers = np.zeros(BAND_COUNT)
        self._reductions_db = np.zeros(BAND_COUNT)
        self._limiter_envelope = np.zeros(1)
        self._sample_index = 0

    def step(self, signal: Signal, params: Params) -> Signal:
        """Process the next block.

        Args:
            signal: Shape (samples, channels).
            params: Parameters of this stage, without the prefix.

        Returns:
            Shape (samples, ears), delayed by `delay_samples`.
        """
        slope = 1 - 1 / params["ratio"]
        input_band_power, aided_band_power = _compute_speech_band_powers(self._ears)
        # The equaliser is normalised to preserve the power of standard speech after NAL-R.
        equalizer_db = np.array([params["bass_db"], 0, params["presence_db"], params["treble_db"]])
        power_gain = aided_band_power @ 10 ** (equalizer_db / 10) / aided_band_power.sum()
        equalizer_db = equalizer_db - 10 * np.log10(power_gain)
        # The make-up gain cancels the gain reduction for standard speech.
        speech_levels_db = UNIT_RMS_DB_SPL + 10 * np.log10(input_band_power)
        makeup_db = slope * (speech_levels_db - params["threshold_db"]).clip(0)
        return self.compress_block(
            signal,
            band_gains_db=equalizer_db + makeup_db,
            threshold_db_spl=params["threshold_db"],
            slope=slope,
            attack_s=params["attack_ms"] / 1000,
            release_s=params["release_ms"] / 1000,
        )

    def compress_block(
        self,
        signal: Signal,
        *,
        band_gains_db: np.ndarray,
        threshold_db_spl: float,
        slope: float,
        attack_s: float,
        release_s: float,
    ) -> Signal:
        """Like `step`, with explicit gains and no make-up gain.

        Args:
            signal: Shape (samples, channels).
            band_gains_db: Gains in addition to NAL-R, shape (bands,).
            threshold_db_spl: Band level above which the gain is reduced.
            slope: Gain reduction in dB for each dB above the threshold: 1 - 1 / ratio.
            attack_s: Time constant of a decreasing gain.
            release_s: Time constant of an increasing gain.
        """
        calibrated = self._calibration_gain * signal.astype(float)
        samples = np.concatenate([self._input_history, calibrated])
        self._input_history = samples[len(signal) :]
        time_constants_s = np.array([attack_s, release_s, LIMITER_RELEASE_S])
        attack_pole, release_pole, limiter_pole = np.exp(-1 / (time_constants_s * self._fs))
        output = np.empty((len(signal), len(self._ears)))
        _compress_samples(
            samples=samples.T[self._input_channels].astype(np.float32, order="C"),
            band_filters=_design_band_filters(None, self._fs),
            aided_filters=self._aided_filters,
            band_gains_db=band_gains_db,
            threshold_db=threshold_db_spl - UNIT_RMS_DB_SPL,
            slope=slope,
            attack_pole=attack_pole,
            release_pole=release_pole,
            limiter_pole=limiter_pole,
            max_amplitude=self._max_amplitude,
            power_history=self._power_history,
            band_powers=self._band_powers,
            reductions_db=self._reductions_db,
            limiter_envelope=self._limiter_envelope,
            first_sample_index=self._sample_index,
            output=output,
        )
        self._sample_index += len(signal)
        return output / self._calibration_gain


class _CompressorStream(BlockProcessor):
    """The compressor with a fixed calibration."""

    def __init__(self, mode: ProcessingMode, fs: int, mics: np.ndarray | None) -> None:
        if mode.listener.full_scale is None:
            raise InputError(
                "to stream, the compressor needs full_scale, the level in dB SPL of an RMS of 1; "
                "pass --full-scale or full_scale="
            )
        self._channel_count = mode.output_channel_count
        calibration_gain = compute_calibration_gain([], fs, mode.listener)
        self._compressor = Compressor(fs, self._channel_count, mode.listener, calibration_gain)
        self.latency = self._compressor.delay_samples

    def process(self, block: Signal, params: Params) -> Signal:
        stage_params = get_stage_params(NAME, params)
        return self._compressor.step(block[:, : self._channel_count], stage_params)


def apply_compressor(signal: Signal, fs: int, listener: Listener, params: Params) -> Signal:
    """Compress a complete signal.

    Args:
        signal: Shape (samples, channels), with 1 or 2 channels.
        fs: Sample rate in Hz.
        listener: It must have an audiogram.
        params: Resolved parameters of the enhancer, with their prefixes.

    Returns:
        Shape (samples, ears), aligned with `signal` and on its scale.
    """
    calibration_gain = compute_calibration_gain([signal], fs, listener)
    compressor = Compressor(fs, signal.shape[1], listener, calibration_gain)
    padded = np.pad(signal, [(0, compressor.delay_samples), (0, 0)])
    return compressor.step(padded, get_stage_params(NAME, params))[compressor.delay_samples :]


def compress_blocks(
    blocks: Iterable[Signal], fs: int, mode: ProcessingMode, params: Params
) -> Iterator[Signal]:
    """Yield the output of `apply_compressor` for a signal that is too long to keep in memory.

    Without `full_scale`, the calibration depends on the entire signal. The blocks are then stored
    in a temporary file until the last one is known.

    Args:
        blocks: Consecutive blocks, shape (samples, `mode.output_channel_count`). The first is
            longer than `FILTER_DELAY_S`.
        fs: Sample rate in Hz.
        mode: Its listener must have an audiogram.
        params: Resolved parameters of the enhancer, with their prefixes.
    """
    if not mode.listener.audiogram:
        raise create_missing_audiogram_error(NAME)
    stage_params = get_stage_params(NAME, params)
    with tempfile.TemporaryFile(prefix="optenh-") as spool:

        def read_spool(block_count: int) -> Iterator[Signal]:
            spool.seek(0)
            for _ in range(block_count):
                yield np.load(spool)

        calibration_blocks: Iterable[Signal] = ()
        if mode.listener.full_scale is None:
            block_count = 0
            for block in blocks:
                np.save(spool, block.astype(np.float32))
                block_count += 1
            calibration_blocks = read_spool(block_count)
            blocks = read_spool(block_count)
        calibration_gain = compute_calibration_gain(calibration_blocks, fs, mode.listener)
        compressor = Compressor(fs, mode.output_channel_count, mode.listener, calibration_gain)
        skipped_length = compressor.delay_samples
        for block in blocks:
            yield compressor.step(block, stage_params)[skipped_length:]
            skipped_length = 0
    padding = np.zeros((compressor.delay_samples, mode.output_channel_count))
    yield compressor.step(padding, stage_params)


def compute_calibration_gain(blocks: Iterable[Signal], fs: int, listener: Listener) -> float:
    """Return the listener's calibration gain for a signal, whose digital silence does not count.

    Args:
        blocks: The signal in blocks of shape (samples, channels). Unused if `full_scale` is set.
        fs: Sample rate in Hz.
        listener: Provides the presentation level.
    """
    energy = 0.0
    sample_count = 0
    if listener.full_scale is None:
        for block in blocks:
            active_samples = SilenceMask(block, fs).remove_silence(block)
            energy += np.square(active_samples, dtype=float).sum()
            sample_count += active_samples.size
    rms = np.sqrt(energy / max(sample_count, 1))
    return listener.compute_calibration_gain(np.full((1, 1), rms))


def create_stage(mode: ProcessingMode) -> Stage:
    """Return the stage for the listener in `mode`."""

    def prepare(signal: Signal, fs: int, mics: np.ndarray | None) -> Processor:
        return partial(apply_compressor, signal[:, : mode.output_channel_count], fs, mode.listener)

    return Stage(
        name=NAME,
        summary=SUMMARY,
        parameters=PARAMETERS,
        prepare=prepare,
        create_block_processor=partial(_CompressorStream, mode),
        is_fast=True,
    )


def _compute_band_responses(frequencies_hz: np.ndarray) -> np.ndarray:
    """Return raised-cosine responses that sum to 1, shape (bands, frequencies)."""
    offsets = np.clip((frequencies_hz - CROSSOVERS_HZ[:, None]) / CROSSOVER_WIDTH_HZ, -0.5, 0.5)
    low_pass_responses = 0.5 - 0.5 * np.sin(np.pi * offsets)
    return np.diff(low_pass_responses, axis=0, prepend=0, append=1)


@lru_cache(maxsize=256)
def _design_band_filters(ear: Ear | None, fs: int) -> np.ndarray:
    """Return linear-phase FIR filters, shape (bands, taps), that include NAL-R if `ear` is set.

    The filters are short for the range of the gains, so the fit minimises the relative error.
    """
    frequencies_hz = np.linspace(0, fs / 2, fs // 32)
    half_length = int(FILTER_DELAY_S * fs)
    gains = np.ones(len(frequencies_hz))
    if ear:
        gains = 10 ** (nalr.compute_gains_db(ear, frequencies_hz) / 20)
    cosines = np.cos(2 * np.pi * np.outer(frequencies_hz, range(half_length + 1)) / fs)
    targets = _compute_band_responses(frequencies_hz).T
    coefficients = np.linalg.lstsq(cosines / gains[:, None], targets)[0].T
    center_tap = coefficients[:, :1]
    side_taps = coefficients[:, 1:] / 2
    return np.hstack([side_taps[:, ::-1], center_tap, side_taps]).astype(np.float32)


@lru_cache(maxsize=256)
def _compute_speech_band_powers(ears: tuple[Ear, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return each band's fraction of the power of standard speech, and its power after NAL-R."""
    table = load_band_table("third_octave")
    frequencies_hz = table["centre_hz"]
    speech_powers = 10 ** ((table["speech_normal_db"] + table["bandwidth_db"]) / 10)
    power_gains = np.mean(
        [10 ** (nalr.compute_gains_db(ear, frequencies_hz) / 10) for ear in ears], axis=0
    )
    band_responses = _compute_band_responses(frequencies_hz)
    input_band_power = band_responses @ speech_powers / speech_powers.sum()
    aided_band_power = band_responses @ (speech_powers * power_gains)
    return input_band_power, aided_band_power


@kernel
def _compress_samples(
    samples: np.ndarray,
    band_filters: np.ndarray,
    aided_filters: np.ndarray,
    band_gains_db: np.ndarray,
    threshold_db: float,
    slope: float,
    attack_pole: float,
    release_pole: float,
    limiter_pole: float,
    max_amplitude: float,
    power_history: np.ndarray,
    band_powers: np.ndarray,
    reductions_db: np.ndarray,
    limiter_envelope: np.ndarray,
    first_sample_index: int,
    output: np.ndarray,
) -> None:
    """Compress `samples`, shape (ears, samples + taps - 1), into `output`, shape (samples, ears).

    Levels are measured after `band_filters`, and gains are applied after `aided_filters`.
    `power_history` is the ring buffer of the moving average `band_powers`. These two,
    `reductions_db` and `limiter_envelope` are updated in place.
    """
    ear_count, band_count, tap_count = aided_filters.shape
    window_length = power_history.shape[1]
    last_ear = ear_count - 1
    for n in range(len(output)):
        ring_index = (first_sample_index + n) % window_length
        output[n] = 0
        for band in range(band_count):
            power = left = right = 0.0
            for ear in range(ear_count):
                unaided = aided = np.float32(0)
                for tap in range(tap_count):
                    sample = samples[ear, np.uint64(n + tap)]  # Unsigned: no wraparound check.
                    unaided += band_filters[band, tap] * sample
                    aided += aided_filters[ear, band, tap] * sample
                power += unaided * unaided / (ear_count * window_length)
                if ear == 0:
                    left = float(aided)
                else:
                    right = float(aided)
            band_powers[band] += power - power_history[band, ring_index]
            power_history[band, ring_index] = power

            level_db = LOG_POWER_TO_DB * np.log(max(band_powers[band], 1e-20))
            target_db = slope * max(level_db - threshold_db, 1e-9)
            pole = attack_pole if target_db > reductions_db[band] else release_pole
            reductions_db[band] = target_db + pole * (reductions_db[band] - target_db)
            gain = np.exp((band_gains_db[band] - reductions_db[band]) / (2 * LOG_POWER_TO_DB))
            output[n, 0] += gain * left
            output[n, last_ear] += gain * right  # With one ear, `right` is 0.

        limiter_envelope[0] = max(
            abs(output[n, 0]),
            abs(output[n, last_ear]),
            limiter_pole * limiter_envelope[0],
            max_amplitude,
        )
        for ear in range(ear_count):
            output[n, ear] *= max_amplitude / limiter_envelope[0]


PARAMETERS = add_stage_prefix(
    NAME,
    Parameter(
        "threshold_db",
        description="Band level above which the gain is reduced",
        default=45.0,
        low=30,
        high=65,
        unit="dB SPL",
        is_searched_by_default=True,
    ),
    Parameter(
        "ratio",
        description="Compression ratio; 1 gives linear NAL-R",
        default=2.0,
        low=1,
        high=4,
        log=True,
        is_searched_by_default=True,
    ),
    Parameter(
        "attack_ms",
        description="Time constant of a decreasing gain",
        default=5.0,
        low=1,
        high=20,
        log=True,
        unit="ms",
    ),
    Parameter(
        "release_ms",
        description="Time constant of an increasing gain",
        default=100.0,
        low=20,
        high=1000,
        log=True,
        unit="ms",
        is_searched_by_default=True,
    ),
    Parameter(
        "bass_db",
        description="Offset to NAL-R below 700 Hz, relative to the band from 0.7 to 1.6 kHz",
        default=0.0,
        low=-10,
        high=10,
        unit="dB",
        is_searched_by_default=True,
    ),
    Parameter(
        "presence_db",
        description="Offset to NAL-R from 1.6 to 3.2 kHz, relative to the same band",
        default=0.0,
        low=-10,
        high=10,
        unit="dB",
        is_searched_by_default=True,
    ),
    Parameter(
        "treble_db",
        description="Offset to NAL-R above 3.2 kHz, relative to the same band",
        default=0.0,
        low=-10,
        high=10,
        unit="dB",
        is_searched_by_default=True,
    ),
)
