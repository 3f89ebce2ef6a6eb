"""Properties that hold for every built-in measure."""

from dataclasses import replace

import numpy as np
import pytest

import optenh
from optenh.hearing import Listener
from optenh.measures import MEASURES, Direction
from tests.support import FS, add_white_noise, load_speech

EXTRAS_BY_NAME = {"distill_mos": "distillmos", "dnsmos": "dnsmos", "visqol": "visqol", "wer": "wer"}
LEVEL_DEPENDENT_NAMES = ("itakura_saito", "haspi", "hasqi", "sii", "esii")
AUDITORY_MODEL_NAMES = ("haspi", "hasqi")  # Slow to compile.
NAMES = [name for name in MEASURES if name not in EXTRAS_BY_NAME]
INTRUSIVE_NAMES = [name for name in NAMES if MEASURES[name].needs_reference]

SPEECH = load_speech()
INVALID_SIGNALS = [
    pytest.param(np.zeros(len(SPEECH)), "silent", id="silent"),
    pytest.param(np.where(np.arange(len(SPEECH)) == 9, np.nan, SPEECH), "NaN", id="nan"),
    pytest.param(SPEECH[FS : FS + 320], "20 ms", id="short"),
]


def parametrize_by_measure(names):
    """Parametrize `name`, and mark the measures that use the auditory model as slow."""
    slow = pytest.mark.slow
    cases = [
        pytest.param(name, marks=slow) if name in AUDITORY_MODEL_NAMES else name for name in names
    ]
    return pytest.mark.parametrize("name", cases)


def compute_score(signal, name, reference=SPEECH):
    return optenh.score(signal, FS, reference, name, audiogram="normal", full_scale=85)[name]


def stub_computation(name):
    """Return the measure with its declared limits, and a constant in place of its computation."""
    return replace(MEASURES[name], check=lambda: None, prepare=lambda *_: lambda *_: 1.0)


@parametrize_by_measure(NAMES)
def test_score_worsens_with_noise_level(name):
    at_25_db = compute_score(add_white_noise(SPEECH, 25), name)
    at_0_db = compute_score(add_white_noise(SPEECH, 0), name)

    assert MEASURES[name].direction * (at_25_db - at_0_db) > 0


@parametrize_by_measure([name for name in NAMES if name not in LEVEL_DEPENDENT_NAMES])
def test_score_is_invariant_to_gain_and_polarity(name):
    signal = add_white_noise(SPEECH, 15)
    expected = compute_score(signal, name)

    for gain in (-1, 1e-2, 1e-30, 1e6):
        assert compute_score(gain * signal, name) == pytest.approx(expected, abs=1e-4), gain


@pytest.mark.parametrize(
    ("signal", "cause"), [*INVALID_SIGNALS, pytest.param(np.zeros(0), "empty", id="empty")]
)
def test_score_rejects_invalid_signal(signal, cause):
    # `optenh.score` validates its input before it looks up the measure, so one measure suffices.
    with pytest.raises(optenh.InputError, match=cause):
        compute_score(signal, "si_sdr")


def test_score_rejects_silent_reference():
    with pytest.raises(optenh.InputError, match="reference is silent"):
        compute_score(SPEECH, "si_sdr", reference=np.zeros(len(SPEECH)))


@pytest.mark.parametrize("name", MEASURES)
def test_scorer_rejects_invalid_signal(name):
    # Studies call scorers directly, without the validation in `optenh.score`.
    measure = stub_computation(name)
    scorer = measure.create_scorer(SPEECH, FS)
    listener = Listener.from_options(audiogram="normal")
    max_channel_count = 2 if measure.is_binaural else 1
    invalid_signals = [case.values for case in INVALID_SIGNALS]
    invalid_signals.append((np.zeros(0), "empty| 0 ms"))
    invalid_signals.append((np.column_stack([SPEECH] * (max_channel_count + 1)), "channels"))

    assert scorer(SPEECH, listener) == 1
    for signal, cause in invalid_signals:
        with pytest.raises(optenh.InputError, match=cause):
            scorer(signal, listener)


def test_scorer_rejects_length_mismatch():
    scorer = MEASURES["si_sdr"].create_scorer(SPEECH, FS)

    with pytest.raises(optenh.InputError, match=f"{FS} samples and the reference {len(SPEECH)}"):
        scorer(SPEECH[:FS])


def test_scorer_rejects_signal_above_maximum_duration():
    measure = replace(MEASURES["srmr"], max_seconds=1)

    with pytest.raises(optenh.InputError, match="srmr takes up to 1 s"):
        measure.create_scorer(None, FS)(SPEECH)


@pytest.mark.parametrize("name", INTRUSIVE_NAMES)
def test_intrusive_measure_rejects_silent_or_missing_reference(name):
    with pytest.raises(optenh.InputError, match="reference is silent"):
        MEASURES[name].create_scorer(np.zeros(len(SPEECH)), FS)
    with pytest.raises(optenh.InputError, match="needs a clean reference"):
        MEASURES[name].create_scorer(None, FS)
    with pytest.raises(optenh.InputError, match="needs a clean reference"):
        optenh.score(SPEECH, FS, None, name)


@parametrize_by_measure([name for name in INTRUSIVE_NAMES if name not in ("sii", "esii")])
def test_signal_equal_to_reference_has_best_score(name):
    lowest, highest = MEASURES[name].range
    expected = highest if MEASURES[name].direction is Direction.HIGHER else lowest

    assert compute_score(SPEECH, name) == pytest.approx(expected, abs=0.01)


@parametrize_by_measure(NAMES)
def test_score_is_deterministic_and_preserves_global_random_state(name):
    signal = add_white_noise(SPEECH, 10)
    signal[FS : 2 * FS] = 0
    initial_state = np.random.get_state()  # noqa: NPY002

    assert compute_score(signal, name) == compute_score(signal.copy(), name)
    np.testing.assert_equal(np.random.get_state(), initial_state)  # noqa: NPY002


def test_measure_names_ignore_case_and_punctuation():
    scores = optenh.score(SPEECH, FS, measures=["SRMRnorm", "SRMR-norm-30"])

    assert list(scores) == ["srmr_norm", "srmr_norm_30"]


def test_unknown_measure_error_suggests_nearest_name():
    with pytest.raises(optenh.InputError, match="did you mean 'pesq'"):
        optenh.score(SPEECH, FS, SPEECH, ["peqs"])


@pytest.mark.parametrize("gain", [2, 0.5, -1, 0.1])
def test_itakura_saito_matches_closed_form_for_gain(gain):
    expected = 1 / gain**2 + np.log(gain**2) - 1

    assert compute_score(gain * SPEECH, "itakura_saito") == pytest.approx(expected, abs=1e-3)


@parametrize_by_measure(NAMES)
def test_zero_padding_does_not_improve_score(name):
    measure = MEASURES[name]
    signal = add_white_noise(SPEECH, 8)
    unpadded_score = compute_score(signal, name)
    pad_length = 30_720  # A multiple of every measure's hop, so that the frames do not shift.

    for padding in ((pad_length, 0), (0, pad_length)):
        padded_score = compute_score(np.pad(signal, padding), name, np.pad(SPEECH, padding))
        assert measure.direction * (padded_score - unpadded_score) < measure.margin / 2, padding


@parametrize_by_measure(INTRUSIVE_NAMES)
def test_muting_middle_third_worsens_score(name):
    signal = add_white_noise(SPEECH, 15)
    third = len(signal) // 3
    muted = signal.copy()
    muted[third : 2 * third] = 0

    difference = compute_score(muted, name) - compute_score(signal, name)

    assert MEASURES[name].direction * difference < 0


@pytest.mark.parametrize(("name", "extra"), EXTRAS_BY_NAME.items())
def test_missing_extra_error_has_install_command(name, extra, monkeypatch):
    monkeypatch.setattr("optenh.errors.find_spec", lambda module: None)

    with pytest.raises(optenh.InputError, match=rf"pip install .*\[{extra}\]"):
        compute_score(SPEECH, name)
