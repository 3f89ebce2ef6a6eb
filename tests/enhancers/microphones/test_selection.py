"""`enhance` and `Stream` leave out faulty channels, and report them."""

import numpy as np
import pytest

import optenh
from optenh.enhancers import segments
from tests.support import FS, render_default_scenes


def get_mixture(seconds=3):
    scene = render_default_scenes()[0]
    return np.resize(scene.mixture[:, ::2], (seconds * FS, 4)), scene.mics[::2]


def generate_hiss(length):
    return 0.5 * np.random.default_rng(0).standard_normal(length)


@pytest.mark.parametrize("name", ["se", "wpe", "mvdr+se", "wpe+mvdr+se"])
def test_offline_output_equals_that_of_remaining_channels(name, caplog):
    mixture, mics = get_mixture()
    expected = optenh.enhance(mixture[:, 1:], FS, name, mics[1:])
    mixture[:, 0] = generate_hiss(len(mixture))

    output = optenh.enhance(mixture, FS, name, mics)

    np.testing.assert_array_equal(output, expected)
    (message,) = caplog.messages
    assert "channel 0 has hiss" in message


def test_single_channel_stage_reports_no_fault_of_unused_channel(caplog):
    optenh.enhance(get_mixture()[0][:, [0, 0]], FS, "se")

    assert not caplog.messages


@pytest.mark.parametrize("causal", [False, True])
def test_beamformer_passes_last_remaining_channel_to_se(causal):
    mixture, mics = get_mixture()
    mixture[:, :3] = 0

    output = optenh.enhance(mixture, FS, "mvdr+se", mics, causal=causal)

    assert np.corrcoef(output[FS:], mixture[FS:, 3])[0, 1] > 0.7


def test_wrong_order_selects_signal_driven_form_and_ignores_look():
    mixture, mics = get_mixture()
    shuffled = mixture[:, [0, 2, 1, 3]]
    params = {"mvdr.frame_ms": 32}  # Its default depends on `look`.
    faults = []

    output = optenh.enhance(
        shuffled, FS, mics=mics, params=params, look={"azimuth": 0}, on_fault=faults.append
    )

    assert [fault.kind for fault in faults] == ["order"]
    np.testing.assert_array_equal(output, optenh.enhance(shuffled, FS, params=params))


def test_dead_ear_is_replaced_by_other_ear():
    left = get_mixture()[0][:, 0]

    output = optenh.enhance(np.column_stack([left, 0 * left]), FS, binaural=True)

    expected = optenh.enhance(np.column_stack([left, left]), FS, binaural=True)
    np.testing.assert_array_equal(output, expected)


@pytest.mark.parametrize("causal", [False, True])
def test_first_external_stage_gets_first_working_channel(causal):
    class PassThrough:
        def __init__(self, fs):
            pass

        def reset(self):
            pass

        def process(self, block):
            return block

    mixture, _ = get_mixture()
    mixture[:, 0] = 0
    faults = []

    output = optenh.enhance(
        mixture, FS, {"class": PassThrough, "block_ms": 10}, causal=causal, on_fault=faults.append
    )

    assert [(fault.kind, fault.channel) for fault in faults] == [("dead", 0)]
    np.testing.assert_allclose(output[FS:], mixture[FS:, 1], atol=1e-6)


def test_external_stage_behind_wpe_gets_all_channels():
    mixture, _ = get_mixture()
    mixture[:, 1] = 0
    inputs = []

    def record_input(signal, fs):
        inputs.append(signal)
        return signal[:, 0]

    optenh.enhance(mixture, FS, {"chain": ["wpe", {"function": record_input, "channels": "all"}]})

    assert inputs[0].any(axis=0).tolist() == [True, False, True, True]


@pytest.mark.parametrize("causal", [False, True])
def test_long_recording_reports_fault_once_with_its_time(monkeypatch, causal):
    monkeypatch.setattr(segments, "SEGMENT_S", 3)
    mixture = get_mixture(20)[0][:, :2]
    mixture[2 * FS : 6 * FS] = 0
    mixture[13 * FS :, 0] = 0
    faults = []

    output = optenh.enhance(mixture, FS, "se", causal=causal, on_fault=faults.append)

    assert [(fault.kind, fault.channel) for fault in faults] == [("dead", 0)]
    assert faults[0].start_s == pytest.approx(13, abs=0.3)
    assert output[14 * FS :].std() > 0.3 * output[7 * FS : 12 * FS].std()


def test_stream_continues_as_stream_of_remaining_channels():
    mixture, mics = get_mixture(2)
    expected = optenh.Stream(FS, "wpe+mvdr+se", mics[1:]).process(mixture[:, 1:])
    mixture[:, 0] = generate_hiss(len(mixture))
    stream = optenh.Stream(FS, "wpe+mvdr+se", mics)

    output = stream.process(mixture)

    assert [(fault.kind, fault.channel) for fault in stream.faults] == [("hiss", 0)]
    np.testing.assert_array_equal(output[FS:], expected[FS:])


def test_stream_uses_recovered_channel_again_for_any_block_size():
    mixture, mics = get_mixture(6)
    mixture[FS : 2 * FS, 0] = 0
    stream = optenh.Stream(FS, "mvdr", mics)

    blocks = stream.process_blocks(np.split(mixture, range(173, len(mixture), 173)))
    output = np.concatenate(list(blocks))

    (fault,) = stream.faults
    assert fault.end_s == pytest.approx(2, abs=0.3)
    np.testing.assert_array_equal(output, optenh.enhance(mixture, FS, "mvdr", mics, causal=True))
    # The new processor starts two of the monitor's blocks after the fault.
    restart_index = round(fault.end_s * FS) + 2 * 4096
    expected = optenh.enhance(mixture[restart_index:], FS, "mvdr", mics, causal=True)
    np.testing.assert_array_equal(output[-FS:], expected[-FS:])


def test_description_uses_channel_numbers():
    mixture, _ = get_mixture()
    mixture[:, 3] = mixture[:, 1]
    faults = []

    optenh.enhance(mixture, FS, "mvdr", on_fault=faults.append)

    assert (
        faults[0].format_message([2, 3, 4, 5]).startswith("channel 5 is a duplicate of channel 3")
    )
