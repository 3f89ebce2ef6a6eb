"""`Stream`, and the causal mode of `enhance` that must match it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import optenh
from tests.support import FS, compute_energy_ratio_db, render_default_scenes


@settings(max_examples=15)
@given(
    boundaries=st.lists(st.integers(0, 2 * FS), max_size=40),
    enhancer=st.sampled_from(
        [("mvdr", {}), ("se", {"se.snr_method": "dd"}), ("mvdr+se", {"se.spatial_weight": 0.5})]
    ),
)
def test_stream_equals_causal_output_delayed_by_32_ms_for_any_block_sizes(boundaries, enhancer):
    name, params = enhancer
    scene = render_default_scenes()[0]
    mixture = scene.mixture[: 2 * FS]
    stream = optenh.Stream(FS, name, scene.mics, params)
    blocks = np.split(mixture, sorted(boundaries))

    outputs = [stream.process(block) for block in blocks]

    assert list(map(len, outputs)) == list(map(len, blocks))
    expected = optenh.enhance(mixture, FS, name, scene.mics, params, causal=True)
    np.testing.assert_array_equal(
        np.concatenate([*outputs, stream.flush()]), np.pad(expected, (512, 0))
    )


def test_causal_stoi_is_close_to_offline_stoi():
    def compute_stoi(signal, scene):
        return optenh.score(signal, FS, scene.reference, "stoi")["stoi"]

    for scene in render_default_scenes():
        causal = optenh.enhance(scene.mixture, FS, mics=scene.mics, causal=True)
        offline = optenh.enhance(scene.mixture, FS, mics=scene.mics)

        causal_stoi = compute_stoi(causal, scene)
        assert causal_stoi > compute_stoi(scene.mixture, scene)
        assert causal_stoi > compute_stoi(offline, scene) - 0.04


def test_changing_params_causes_no_discontinuity():
    tone = 0.1 * np.sin(2 * np.pi * 440 * np.arange(2 * FS) / FS)
    params = {"se.gain_floor_db": -30, "se.noise_weight": 4, "se.xi_min_db": -40}
    stream = optenh.Stream(FS, "se", params=params)
    first_half = stream.process(tone[:FS])
    stream.params = {"se.gain_floor_db": -5, "se.noise_weight": 4}

    transition = np.concatenate([first_half, stream.process(tone[FS:])])[FS - 2000 : FS + 2000]

    assert compute_energy_ratio_db(transition[-1000:], transition[:1000]) > 15
    # A step in the gain would have a much larger second difference than the steady tone.
    steady_curvature = np.abs(np.diff(transition[-1000:], 2)).max()
    assert np.abs(np.diff(transition, 2)).max() < 1.2 * steady_curvature


@pytest.mark.parametrize("fs", [8_000, 16_000, 44_100, 48_000])
def test_low_latency_stream_delays_by_at_most_10_ms(fs):
    stream = optenh.Stream(
        fs,
        "se+compressor",
        params={"compressor.ratio": 1},
        low_latency=True,
        audiogram="normal",
        full_scale=65,
    )
    signal = 1e-4 * np.random.default_rng(0).standard_normal(fs)
    impulse_index = fs // 2
    signal[impulse_index] = 1

    delay_samples = abs(stream.process(signal)).argmax() - impulse_index

    assert delay_samples == stream.latency
    assert stream.latency <= 0.010 * fs


def test_assigning_params_changes_only_given_keys():
    stream = optenh.Stream(FS, "se", params={"se.noise_weight": 2, "se.mu": 1})
    expected = stream.params | {"se.gain_floor_db": -10}

    stream.params = {"se.gain_floor_db": -10}
    with pytest.raises(optenh.InputError, match=r"se\.mu"):
        stream.params = {"se.noise_weight": 3, "se.mu": 99}

    assert stream.params == expected


def test_choose_changes_only_returned_keys():
    stream = optenh.Stream(
        FS, "se", params={"se.noise_weight": 2}, choose=lambda band_powers: {"se.mu": 1}
    )
    expected = stream.params | {"se.mu": 1}

    stream.process(render_default_scenes()[0].mixture[:FS])

    assert stream.params == expected


@pytest.mark.parametrize(("chain", "name"), [(["se"], "se"), (["mvdr", "se"], "mvdr+se")])
def test_named_causal_chain_equals_unnamed_chain(chain, name):
    scene = render_default_scenes()[0]
    mixture = scene.mixture[:FS]
    enhancer = {"name": "front", "chain": chain}
    expected = optenh.enhance(mixture, FS, name, scene.mics, causal=True)

    output = optenh.enhance(mixture, FS, enhancer, scene.mics, causal=True)
    blocks = optenh.Stream(FS, enhancer, scene.mics).process_blocks([mixture])

    np.testing.assert_array_equal(output, expected)
    np.testing.assert_array_equal(np.concatenate(list(blocks)), expected)


@pytest.mark.parametrize(
    ("options", "latency"),
    [({}, 512), ({"low_latency": True}, 128), ({"low_latency": True, "binaural": True}, 128)],
)
def test_wpe_chain_streams_without_positions_and_adds_no_latency(options, latency):
    mixture = render_default_scenes()[0].mixture[:FS, ::4]
    stream = optenh.Stream(FS, "wpe+mvdr+se", **options)
    blocks = np.split(mixture, [0, 1, 300, 300, 4096, 4097, 9000])

    output = np.concatenate([*map(stream.process, blocks), stream.flush()])

    assert stream.latency == latency
    expected = optenh.enhance(mixture, FS, "wpe+mvdr+se", causal=True, **options)
    np.testing.assert_array_equal(output[latency:], expected)


def test_first_block_determines_channel_count():
    stream = optenh.Stream(FS, "mvdr+se")
    with pytest.raises(optenh.InputError, match="two or more microphones"):
        stream.process(np.ones(10))
    stream.process(np.ones((10, 3)))

    with pytest.raises(optenh.InputError, match="4 channels, but the first block had 3"):
        stream.process(np.ones((10, 4)))


def test_assigned_look_equals_look_argument():
    scene = render_default_scenes()[0]
    mixture = scene.mixture[:FS, ::2]
    mics = scene.mics[::2]
    stream = optenh.Stream(FS, "mvdr", mics, look={"azimuth": 270})

    stream.look = {"azimuth": 90, "width": 60}
    output = np.concatenate(list(stream.process_blocks([mixture])))

    assert (stream.look.azimuth, stream.look.width) == (90, 60)
    expected = optenh.enhance(mixture, FS, "mvdr", mics, causal=True, look=stream.look)
    np.testing.assert_array_equal(output, expected)
    assert not np.array_equal(output, optenh.enhance(mixture, FS, "mvdr", mics, causal=True))


def test_look_needs_positions():
    with pytest.raises(optenh.InputError, match="look needs the microphone positions"):
        optenh.Stream(FS, "mvdr+se", look={"azimuth": 0})
    stream = optenh.Stream(FS, "mvdr+se")
    with pytest.raises(optenh.InputError, match="look needs the microphone positions"):
        stream.look = {"azimuth": 0}

    assert stream.look is None
    assert optenh.Stream(FS, binaural=True, look={"azimuth": 30}).look.azimuth == 30


def test_function_cannot_stream():
    with pytest.raises(optenh.InputError, match="cannot stream"):
        optenh.Stream(FS, lambda signal, fs: signal)
