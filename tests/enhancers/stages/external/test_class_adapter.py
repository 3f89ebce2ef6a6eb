"""A user's class as an enhancer, offline and in a stream."""

import numpy as np
import pytest

import optenh
from tests.support import FS, add_white_noise, compute_energy_ratio_db, load_speech

SIGNAL = add_white_noise(load_speech(), 20)[: 2 * FS + 77] / 2  # It ends in a partial block.
STEREO = np.column_stack([SIGNAL, -SIGNAL[::-1]])
MICS = [[0, 0, 0], [0.05, 0, 0]]


class Delay:
    """Delays and scales. Like a C library, it overwrites its input and reuses its output array."""

    def __init__(self, fs):
        self.output = None

    def reset(self, delay=0, gain=1):
        self.delay = delay
        self.gain = gain
        self.history = None

    def process(self, block):
        if self.history is None:
            self.history = np.zeros((self.delay, *block.shape[1:]))
            self.output = np.empty(block.shape)
        samples = np.concatenate([self.history, block])
        self.history = samples[len(block) :]
        self.output[:] = self.gain * samples[: len(block)]
        block[:] = 0
        return self.output


class DeclaredDelay(Delay):
    @property
    def latency(self):
        return self.delay


def create_recorder():
    """Return a class that passes blocks through, and the list of its calls."""
    calls = []

    class Recorder:
        def __init__(self, fs):
            calls.append(("init", fs))

        def reset(self, **params):
            calls.append(("reset", params))

        def process(self, block):
            calls.append(("process", block))
            return block

    return Recorder, calls


def get_call_arguments(calls, method_name):
    return [argument for name, argument in calls if name == method_name]


def run_stream(stream, signal, seed=0):
    """Return the aligned output for blocks of random sizes, the first of which is one sample."""
    ends = 1 + np.cumsum([0, *np.random.default_rng(seed).integers(0, 400, 100)])
    return np.concatenate(list(stream.process_blocks(np.split(signal, ends))))


def test_class_is_built_once_and_reset_for_each_signal():
    recorder, calls = create_recorder()

    for amount in (1, 2):
        optenh.enhance(SIGNAL, FS, recorder, params={"amount": amount})

    assert get_call_arguments(calls, "init") == [FS]
    assert get_call_arguments(calls, "reset") == [{"amount": 1}, {"amount": 2}]


@pytest.mark.parametrize(
    ("options", "shape", "dtype", "tolerance"),
    [
        ({}, (160,), "float64", 0),
        ({"block_ms": 4, "dtype": "float32"}, (64,), "float32", 1e-7),
        ({"block_size": 100, "dtype": "int16"}, (100,), "int16", 2**-16),
        ({"channels": "all"}, (160, 2), "float64", 0),
    ],
)
def test_every_block_has_the_configured_shape_and_dtype(options, shape, dtype, tolerance):
    recorder, calls = create_recorder()

    output = optenh.enhance(STEREO, FS, {"class": recorder, **options})

    blocks = get_call_arguments(calls, "process")
    assert {(b.shape, b.dtype.name, b.flags.c_contiguous) for b in blocks} == {(shape, dtype, True)}
    np.testing.assert_allclose(output, SIGNAL, rtol=0, atol=tolerance)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("delay", [0, 7, 1000])
@pytest.mark.parametrize("processor", [Delay, DeclaredDelay])
def test_latency_is_removed_and_the_last_samples_are_flushed(processor, delay, causal):
    signal = SIGNAL.copy()

    output = optenh.enhance(signal, FS, processor, params={"delay": delay}, causal=causal)

    np.testing.assert_array_equal(output, SIGNAL)
    np.testing.assert_array_equal(signal, SIGNAL)


def test_latency_ms_takes_precedence_over_the_attribute():
    enhancer = {"class": DeclaredDelay, "latency_ms": 1}

    output = optenh.enhance(SIGNAL, FS, enhancer, params={"delay": 20})

    np.testing.assert_array_equal(output[4:], SIGNAL[:-4])


def test_long_signal_is_processed_without_a_reset():
    recorder, calls = create_recorder()
    signal = np.tile(SIGNAL, 20)

    output = optenh.enhance(signal, FS, {"class": recorder, "block_ms": 100})

    assert len(get_call_arguments(calls, "reset")) == 1
    np.testing.assert_array_equal(output, signal)


@pytest.mark.parametrize("sample_rate", [44_100, 48_000])
def test_class_runs_at_its_sample_rate(sample_rate):
    recorder, calls = create_recorder()
    speech = load_speech()[:FS]

    output = optenh.enhance(speech, FS, {"class": recorder, "sample_rate": sample_rate})

    assert get_call_arguments(calls, "init") == [sample_rate]
    assert {len(block) for block in get_call_arguments(calls, "process")} == {sample_rate // 100}
    assert compute_energy_ratio_db(output - speech, speech) < -40


@pytest.mark.parametrize(
    "options",
    [{}, {"channels": "all"}, {"sample_rate": 48_000}, {"sample_rate": 11_025, "block_size": 1}],
)
def test_stream_equals_causal_output_for_any_block_sizes(options):
    enhancer = {"class": Delay, **options}
    params = {"delay": 30, "gain": 0.5}
    signal = STEREO[: FS // 4]

    output = run_stream(optenh.Stream(FS, enhancer, params=params), signal)

    expected = optenh.enhance(signal, FS, enhancer, params=params, causal=True)
    np.testing.assert_allclose(output, expected, rtol=0, atol=1e-12)


def test_stream_latency_is_the_block_buffer_plus_the_measured_delay():
    stream = optenh.Stream(FS, Delay, params={"delay": 50})

    output = stream.process(SIGNAL)

    assert stream.latency == 159 + 50
    np.testing.assert_array_equal(output, np.pad(SIGNAL, (209, 0))[: len(SIGNAL)])


def test_concurrent_streams_do_not_share_an_instance():
    streams = [optenh.Stream(FS, DeclaredDelay, params={"gain": gain}) for gain in (2, 3)]

    outputs = [stream.process(np.ones(400))[-1] for stream in streams]

    assert outputs == [2, 3]


def test_ears_have_separate_state():
    output = optenh.enhance(STEREO, FS, Delay, params={"delay": 30}, binaural=True)

    np.testing.assert_array_equal(output, STEREO)


@pytest.mark.parametrize("has_set_params", [False, True])
def test_changed_params_reach_a_running_stream(has_set_params):
    recorder, calls = create_recorder()
    if has_set_params:
        recorder.set_params = lambda self, **params: calls.append(("set_params", params))
    stream = optenh.Stream(FS, {"class": recorder, "latency_ms": 0}, params={"table": [1, 2]})

    for table in ([1, 2], [3, 4]):
        stream.params = {"table": table}
        stream.process(SIGNAL[:200])

    assert [call for call in calls if call[0] in ("reset", "set_params")] == [
        ("reset", {"table": [1, 2]}),
        ("set_params" if has_set_params else "reset", {"table": [3, 4]}),
    ]


def test_stream_rejects_params_that_change_the_declared_latency():
    stream = optenh.Stream(FS, DeclaredDelay, params={"delay": 5})
    stream.params = {"delay": 6}

    with pytest.raises(optenh.InputError, match="latency from 5 to 6"):
        stream.process(SIGNAL)


@pytest.mark.slow
def test_classes_stream_before_and_behind_mvdr():
    first = {"name": "first", "class": Delay, "channels": "all"}
    last = {"name": "last", "class": DeclaredDelay, "block_size": 256}
    params = {"first.delay": 10, "last.delay": 20, "last.gain": 3}
    signal = np.column_stack([add_white_noise(SIGNAL, 15, seed) for seed in (1, 2)])

    stream = optenh.Stream(FS, {"chain": [first, "mvdr", last]}, MICS, params)

    expected = 3 * optenh.enhance(signal, FS, "mvdr", MICS, causal=True)
    np.testing.assert_allclose(run_stream(stream, signal), expected, rtol=0, atol=1e-6)


def test_constructor_gets_mics_and_block_size_if_it_has_those_parameters():
    received = []

    class Beamformer(Delay):
        def __init__(self, fs, mics, block_size):
            received.append((mics.tolist(), block_size))

    optenh.enhance(STEREO, FS, {"class": Beamformer, "channels": "all"}, MICS)

    assert received == [(MICS, 160)]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"process": None}, "the class Faulty has no method process"),
        ({"process": None, "__init__": lambda self: None}, "has no method process"),
        ({"__init__": lambda self: None}, "constructor of Faulty must take the sample rate"),
        ({"reset": None}, "the class Faulty has no method reset"),
        ({"reset": lambda self: None}, "Faulty.reset must take the parameters.*'gain'"),
        ({"__init__": lambda self, fs: 1 / 0}, r"Faulty\(16000\) raised ZeroDivisionError"),
        ({"process": lambda self, block: block[1:]}, r"wrong length: got shape \(159,\).* 160"),
        ({"process": lambda self, block: block[None]}, r"got shape \(1, 160\)"),
        ({"process": lambda self, block: None}, "must return a block of samples, not None"),
        ({"process": lambda self, block: block * np.nan}, "Faulty.process has NaN"),
        ({"process": lambda self, block: block * 0}, "the output of Faulty is silent"),
        ({"process": lambda self, block: {}["key"]}, "Faulty.process raised KeyError"),
        ({"latency": 0.01}, "Faulty.latency is 0.01; expected a whole number of samples"),
    ],
)
def test_faulty_class_raises_input_error_that_names_the_cause(members, message):
    with pytest.raises(optenh.InputError, match=message):
        optenh.enhance(SIGNAL, FS, type("Faulty", (Delay,), members), params={"gain": 1})


def test_stream_without_mics_says_why_the_test_signal_may_have_the_wrong_channel_count():
    members = {"process": lambda self, block: block[:, 3]}

    with pytest.raises(optenh.InputError, match=r"IndexError.*pass mics, or declare the latency"):
        optenh.Stream(FS, {"class": type("Selector", (Delay,), members), "channels": "all"})


def test_low_latency_rejects_a_class_with_over_10_ms():
    with pytest.raises(optenh.InputError, match=r"low_latency allows 10 ms.* 19\.9 ms"):
        optenh.enhance(SIGNAL, FS, {"class": DeclaredDelay, "block_ms": 20}, low_latency=True)


def test_low_latency_limits_the_sum_of_a_chain():
    def create_chain(block_ms):
        return {"chain": ["se", {"class": DeclaredDelay, "block_ms": block_ms}]}

    # The stage se takes 8 ms.
    assert optenh.Stream(FS, create_chain(2), low_latency=True).latency <= FS // 100
    with pytest.raises(optenh.InputError, match=r"low_latency allows 10 ms.* add up to 11\.9 ms"):
        optenh.Stream(FS, create_chain(4), low_latency=True)
    with pytest.raises(optenh.InputError, match="add up to"):
        optenh.enhance(SIGNAL, FS, create_chain(4), low_latency=True)
