"""`optenh.enhance` with the built-in stages."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate, resample_poly

import optenh
from optenh.enhancers import ProcessingMode, build_enhancer
from optenh.enhancers.defaults import FORMER_DEFAULTS
from tests.support import FS, compute_energy_ratio_db, load_speech, render_default_scenes

ENHANCER_NAMES = ["mvdr", "se", "mvdr+se"]
VALID_PARAMS = st.fixed_dictionaries(
    {
        name: st.sampled_from(parameter.choices)
        if parameter.choices
        else st.floats(parameter.low, parameter.high)
        for name, parameter in build_enhancer("wpe+mvdr+se").parameters.items()
    }
)
NON_DEFAULT_PARAMS = {
    "mvdr.diffuse_weight": 0.1,
    "mvdr.wng_min_db": -2,
    "se.snr_method": "dd",
    "se.noise_window_s": 1.0,
    "se.late_delay_ms": 96,
    "se.mu": 1.2,
    "se.gain_floor_db": -25,
}


def select_params(params, enhancer_name, causal=False):
    parameters = build_enhancer(enhancer_name, ProcessingMode(causal=causal)).parameters
    return {name: value for name, value in params.items() if name in parameters}


@pytest.mark.parametrize("name", ENHANCER_NAMES)
@pytest.mark.parametrize("params", [{}, NON_DEFAULT_PARAMS], ids=["former_defaults", "non_default"])
def test_enhance_matches_reference_implementation(name, params, load_reference_implementation):
    params = select_params(params, name)
    unprefixed_params = {key.partition(".")[2]: value for key, value in params.items()}
    params = select_params(FORMER_DEFAULTS, name) | params
    reference_function = getattr(load_reference_implementation("enhance"), name.replace("+", "_"))
    for scene in render_default_scenes():
        mics_argument = () if name == "se" else (scene.mics,)
        expected = reference_function(scene.mixture, FS, *mics_argument, **unprefixed_params)

        output = optenh.enhance(scene.mixture, FS, name, scene.mics, params)

        assert compute_energy_ratio_db(output - expected, expected) < -45


@pytest.mark.parametrize("name", ENHANCER_NAMES)
def test_default_params_improve_pesq(name):
    for scene in render_default_scenes():
        output = optenh.enhance(scene.mixture, FS, name, scene.mics)

        input_pesq = optenh.score(scene.mixture[:, 0], FS, scene.reference, "pesq")["pesq"]
        assert optenh.score(output, FS, scene.reference, "pesq")["pesq"] > input_pesq


@pytest.mark.parametrize("name", ENHANCER_NAMES)
def test_output_is_aligned_with_direct_sound(name):
    driest_scene = max(
        render_default_scenes(),
        key=lambda scene: compute_energy_ratio_db(scene.reference, scene.mixture[:, 0]),
    )

    output = optenh.enhance(driest_scene.mixture, FS, name, driest_scene.mics)

    zero_lag_index = len(output) - 1
    assert correlate(output, driest_scene.reference).argmax() == zero_lag_index


@pytest.mark.parametrize("fs", [8000, 22050, 48000])
def test_enhance_improves_stoi_at_other_sample_rates(fs):
    scene = render_default_scenes()[0]
    mixture = resample_poly(scene.mixture, fs, FS)
    reference = resample_poly(scene.reference, fs, FS)

    output = optenh.enhance(mixture, fs, mics=scene.mics)

    input_stoi = optenh.score(mixture[:, 0], fs, reference, "stoi")["stoi"]
    assert optenh.score(output, fs, reference, "stoi")["stoi"] > input_stoi + 0.05


@pytest.mark.slow
@given(
    params=VALID_PARAMS,
    length=st.integers(1, 9000),
    signal_kind=st.sampled_from(["noise", "impulse", "constant", "silent_channel"]),
    name=st.sampled_from([*ENHANCER_NAMES, "wpe+mvdr+se"]),
    causal=st.booleans(),
)
def test_valid_params_yield_finite_output_of_input_length(
    params, length, signal_kind, name, causal
):
    signal = np.random.default_rng(length).standard_normal((length, 8))
    if signal_kind == "impulse":
        signal[np.arange(length) != length // 2] = 0
    elif signal_kind == "constant":
        signal[:] = 1
    elif signal_kind == "silent_channel":
        signal[:, 3] = 0
    mics = render_default_scenes()[0].mics

    output = optenh.enhance(
        signal, FS, name, mics, select_params(params, name, causal), causal=causal
    )

    assert output.shape == (length,)
    assert np.isfinite(output).all()


@pytest.mark.parametrize("gain", [1e-20, -1.0, 3e4])
@pytest.mark.parametrize("params", [{}, FORMER_DEFAULTS], ids=["defaults", "former_defaults"])
def test_output_scales_with_input(gain, params):
    params = select_params(params, "mvdr+se")
    scene = render_default_scenes()[1]
    mixture = scene.mixture.astype(float)
    expected = optenh.enhance(mixture, FS, mics=scene.mics, params=params)

    output = optenh.enhance(gain * mixture, FS, mics=scene.mics, params=params)

    np.testing.assert_allclose(output / gain, expected, atol=1e-5)


@pytest.mark.parametrize("causal", [False, True])
def test_chain_without_positions_improves_stoi(causal):
    scene = render_default_scenes()[1]
    mixture = scene.mixture[:, ::2]

    output = optenh.enhance(mixture, FS, "wpe+mvdr+se", causal=causal)

    input_stoi = optenh.score(mixture[:, 0], FS, scene.reference, "stoi")["stoi"]
    assert optenh.score(output, FS, scene.reference, "stoi")["stoi"] > input_stoi + 0.05


def test_silent_input_yields_silent_output():
    assert not optenh.enhance(np.zeros(999), FS, "se").any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mics": None, "look": {"azimuth": 90}}, "look needs the microphone positions"),
        ({"enhancer": "se", "look": {"azimuth": 90}}, "look steers mvdr"),
        ({"look": {"azimut": 90}}, "did you mean 'azimuth'"),
        ({"look": {"azimuth": 90, "width": 0}}, "look: width"),
        ({"mics": np.eye(3) / 10}, "3 microphones but the audio has 8 channels"),
        ({"mics": np.outer(range(8), [10, 0, 0])}, "metres"),
        ({"params": {"se.gain_floor": -9}}, "did you mean 'se.gain_floor_db'"),
        ({"params": {"se.gain_floor_db": 15}}, "from -30 to -5"),
        ({"enhancer": "se+mvdr"}, r"expected 'mvdr\+se'"),
    ],
)
def test_enhance_rejects_invalid_arguments(arguments, message):
    scene = render_default_scenes()[0]

    with pytest.raises(optenh.InputError, match=message):
        optenh.enhance(scene.mixture, FS, **{"mics": scene.mics} | arguments)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("compressor", {}, "compressor .* audiogram"),
        ("mvdr+se", {}, "needs two or more microphones"),
        ("se", {"binaural": True}, "needs 2 channels"),
        ("se", {"audiogam": "mild"}, "did you mean 'audiogram'"),
        ("compressor+se", {}, r"expected 'se\+compressor'"),
    ],
)
def test_enhance_rejects_invalid_hearing_aid_options(name, options, message):
    with pytest.raises(optenh.InputError, match=message):
        optenh.enhance(load_speech(), FS, name, **options)
