import logging
import os
import struct
import subprocess
import sys
import threading
import tracemalloc
from unittest.mock import Mock

import av
import numpy as np
import pytest
import soundfile

from optenh import InputError
from optenh.audio import sources
from optenh.audio.io import AudioReader, collect_audio_files, copy_if_pipe, read_audio

FS = 16_000
WAV_HEADER_BYTES = 44


def create_signal(duration_s=2, channel_count=1, fs=FS):
    """Return 16-bit values: a tone in each channel, and a noise burst to vary the bit rate."""
    time = np.arange(duration_s * fs)[:, None] / fs
    signal = 0.3 * np.sin(2 * np.pi * 200 * np.arange(1, channel_count + 1) * time)
    signal[: fs // 4] += 0.03 * np.random.default_rng(0).standard_normal((fs // 4, channel_count))
    return np.round(signal * 2**15) / 2**15


def encode_file(path, signal, codec, fs=FS, layout="mono", bit_rate=64_000, **options):
    with av.open(path, "w", container_options=options) as container:
        stream = container.add_stream(codec, rate=fs, layout=layout)
        stream.cctx.bit_rate = bit_rate
        samples = signal.astype(np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(samples, format="flt", layout=layout)
        frame.rate = fs
        frame.pts = 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def write_file(path, signal, **options):
    soundfile.write(path, signal, FS, **options)
    return path


def patch_file(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def remove_flac_length(path):
    patch_file(path, 22, bytes(20))
    return path


def compute_snr_db(signal, reference):
    return 10 * np.log10(np.sum(reference**2) / max(np.sum((signal - reference) ** 2), 1e-30))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.wav", {}),
        ("a.flac", {}),
        ("a.sph", {"format": "NIST"}),
        ("a.aiff", {}),
        ("a.wav", {"format": "RF64"}),
        ("a.caf", {"subtype": "ALAC_16"}),
    ],
)
def test_lossless_file_is_read_exactly(tmp_path, name, options):
    signal = create_signal(channel_count=2)
    samples, fs = read_audio(write_file(tmp_path / name, signal, **options))
    assert fs == FS
    np.testing.assert_array_equal(samples, signal)


@pytest.mark.parametrize(
    ("name", "codec", "fs"),
    [
        ("a.m4a", "aac", FS),
        ("a.m4a", "alac", FS),
        ("a.webm", "libopus", 48_000),
        ("a.opus", "libopus", FS),
        ("a.oga", "flac", FS),
        ("a.mka", "libmp3lame", FS),
        ("a.wv", "wavpack", FS),
    ],
)
def test_compressed_file_is_complete_and_aligned(tmp_path, name, codec, fs):
    signal = create_signal(fs=fs)
    samples, actual_fs = read_audio(encode_file(tmp_path / name, signal, codec, fs))
    assert actual_fs == fs
    assert 0 <= len(samples) - len(signal) < 1024  # At most one frame of padding.
    assert compute_snr_db(samples[: len(signal)], signal) > 15


@pytest.mark.parametrize("is_cached", [True, False])
@pytest.mark.parametrize("name", ["a.mp3", "a.opus", "a.m4a", "gsm.wav"])
def test_blocks_and_ranges_are_identical_to_whole_read(tmp_path, monkeypatch, name, is_cached):
    path = tmp_path / name
    if name == "gsm.wav":  # libsndfile can't seek in it.
        write_file(path, create_signal(3), subtype="GSM610")
    else:
        codec = {".mp3": "libmp3lame", ".opus": "libopus", ".m4a": "aac"}[path.suffix]
        encode_file(path, create_signal(3), codec, bit_rate=32_000)
    expected = read_audio(path)[0].astype(np.float32)
    assert len(expected) >= 3 * FS
    if not is_cached:
        monkeypatch.setattr(sources, "MAX_CACHED_BYTES", 0)
        monkeypatch.setattr(sources, "MAX_RETAINED_SAMPLE_COUNT", 5000)
    with AudioReader(path) as reader:
        assert reader.length == len(expected)
        np.testing.assert_array_equal(np.concatenate(list(reader.iterate_blocks())), expected[:, 0])
        for start, end in [(9, 20_000), (19_000, 30_001), (5, 6), (40_000, 10**6), (0, None)]:
            np.testing.assert_array_equal(reader.read(start, end), expected[start:end])


def test_vbr_mp3_without_xing_frame_is_complete(tmp_path):
    signal = create_signal()
    path = write_file(tmp_path / "a.mp3", signal, bitrate_mode="VARIABLE", compression_level=0.4)
    content = path.read_bytes()
    path.write_bytes(content[content.index(content[:2], 150) :])
    assert b"Xing" not in path.read_bytes()
    delay = 1105  # LAME's 576 samples, and the decoder's 529.
    assert compute_snr_db(read_audio(path)[0][delay : delay + len(signal)], signal) > 15


@pytest.mark.parametrize("suffix", [".mp3", ".ogg", ".flac"])
@pytest.mark.parametrize("durations_s", [(1, 2), (2, 1)])
def test_concatenated_files_return_the_samples_of_both(tmp_path, suffix, durations_s):
    paths = [write_file(tmp_path / f"{n}{suffix}", create_signal(n)) for n in durations_s]
    joined_path = tmp_path / f"joined{suffix}"
    joined_path.write_bytes(b"".join(path.read_bytes() for path in paths))
    expected = np.concatenate([soundfile.read(path)[0] for path in paths])
    np.testing.assert_allclose(read_audio(joined_path)[0][:, 0], expected, atol=1e-4)


def test_tags_between_concatenated_mp3_files_are_skipped(tmp_path):
    path = encode_file(tmp_path / "a.mp3", create_signal(), "libmp3lame")
    expected = np.tile(read_audio(path)[0], (2, 1))
    image_tag = b"ID3\3\0\0\0\0\x10\0" + path.read_bytes()[-2048:]
    path.write_bytes(2 * (image_tag + path.read_bytes() + b"TAG" + bytes(125)))
    np.testing.assert_array_equal(read_audio(path)[0], expected)


def test_concatenated_files_with_different_rates_are_rejected(tmp_path):
    paths = [tmp_path / "a.mp3", tmp_path / "b.mp3"]
    soundfile.write(paths[0], create_signal(), FS)
    soundfile.write(paths[1], create_signal(), FS // 2)
    paths[0].write_bytes(paths[0].read_bytes() + paths[1].read_bytes())
    with pytest.raises(InputError, match=r"sample rate or channel count changes after 2\.00 s"):
        read_audio(paths[0])


def test_concatenated_wav_files_are_rejected(tmp_path):
    path = write_file(tmp_path / "a.wav", create_signal())
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(InputError, match="a second WAV file starts"):
        read_audio(path)


@pytest.mark.parametrize("channel_count", [1, 8])
def test_flac_without_length_is_read_exactly(tmp_path, channel_count):
    signal = create_signal(channel_count=channel_count)
    path = remove_flac_length(write_file(tmp_path / "a.flac", signal))
    np.testing.assert_array_equal(read_audio(path)[0], signal)


@pytest.mark.parametrize("declared_size", [0, 8000, 0x7FFF_F000, 0xFFFF_FFFF])
def test_unfinalised_wav_is_read_exactly(tmp_path, caplog, declared_size):
    signal = create_signal(channel_count=2)
    path = write_file(tmp_path / "a.wav", signal)
    patch_file(path, 4, struct.pack("<I", min(declared_size + 36, 0xFFFF_FFFF)))
    patch_file(path, WAV_HEADER_BYTES - 4, struct.pack("<I", declared_size))
    np.testing.assert_array_equal(read_audio(path)[0], signal)
    assert not caplog.records


def test_metadata_after_wav_data_is_not_read_as_samples(tmp_path):
    signal = create_signal()
    path = write_file(tmp_path / "a.wav", signal)
    path.write_bytes(path.read_bytes() + b"iXML" + struct.pack("<I", 4000) + 4000 * b"x")
    np.testing.assert_array_equal(read_audio(path)[0], signal)


@pytest.mark.parametrize("declared_size", [64_000, 0xFFFF_FFFF], ids=["wrapped", "saturated"])
def test_riff_over_4_gib_is_read_to_its_end(tmp_path, declared_size):
    signal = create_signal()
    path = write_file(tmp_path / "a.wav", signal)
    patch_file(
        path, WAV_HEADER_BYTES + 2**32, path.read_bytes()[WAV_HEADER_BYTES:]
    )  # A sparse file.
    patch_file(path, WAV_HEADER_BYTES - 4, struct.pack("<I", declared_size))
    with AudioReader(path) as reader:
        assert reader.length == 2**31 + len(signal)
        np.testing.assert_array_equal(reader.read(2**31), signal)
    path.unlink()


def test_truncated_wav_returns_remaining_samples_and_one_warning(tmp_path, caplog):
    signal = create_signal()
    path = write_file(tmp_path / "a.wav", signal)
    path.write_bytes(path.read_bytes()[: WAV_HEADER_BYTES + 2 * FS + 1])
    for _ in range(2):
        np.testing.assert_array_equal(read_audio(path)[0], signal[:FS])
    assert caplog.text.count("is truncated") == 1


def create_compressed_file(path):
    signal = create_signal(6)
    if path.name == "streamed.mp3":
        return encode_file(path, signal, "libmp3lame", write_xing="0")
    if path.name == "streamed.webm":
        return encode_file(path, signal, "libopus", live="1")
    if path.suffix == ".wma":
        return encode_file(path, signal, "wmav2")
    if path.suffix == ".sph":
        return write_file(path, signal, format="NIST")
    if path.suffix in {".flac", ".ogg", ".mp3", ".aiff", ".w64", ".au", ".caf"}:
        write_file(path, signal)
        return remove_flac_length(path) if path.stem == "streamed" else path
    if path.suffix == ".m4a":
        return encode_file(path, signal, "aac", movflags="faststart")
    return encode_file(path, signal, "libopus")


@pytest.mark.parametrize(
    "name", ["a.flac", "streamed.flac", "a.mp3", "a.ogg", "a.opus", "a.webm", "a.m4a"]
)
def test_damaged_file_is_rejected(tmp_path, name):
    path = create_compressed_file(tmp_path / name)
    patch_file(path, path.stat().st_size * 2 // 3, bytes(1000))
    with pytest.raises(InputError, match=f"{name} can't be read as audio"):
        read_audio(path)


@pytest.mark.parametrize("name", ["a.flac", "streamed.flac", "a.webm", "a.m4a"])
def test_truncated_compressed_file_is_rejected(tmp_path, name):
    path = create_compressed_file(tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"{name} can't be read as audio"):
        read_audio(path)


@pytest.mark.parametrize(
    "name",
    [
        "a.mp3",
        "a.opus",
        "a.aiff",
        "a.w64",
        "a.au",
        "a.sph",
        "a.caf",
        "streamed.mp3",
        "streamed.webm",
    ],
)
def test_truncated_stream_returns_remaining_samples_and_a_warning(tmp_path, caplog, name):
    path = create_compressed_file(tmp_path / name)
    complete_samples, _ = read_audio(path)
    assert not caplog.records
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    samples, _ = read_audio(path)
    assert len(samples) > 2 * FS
    np.testing.assert_array_equal(samples, complete_samples[: len(samples)])
    assert "is truncated" in caplog.text


@pytest.mark.parametrize("name", ["a.wma", "a.caf", "a.webm"])
def test_file_that_lacks_only_its_last_bytes_logs_a_warning(tmp_path, caplog, name):
    path = create_compressed_file(tmp_path / name)
    read_audio(path)
    assert not caplog.records
    path.write_bytes(path.read_bytes()[:-100])
    read_audio(path)
    assert "is truncated" in caplog.text


def test_long_file_is_scanned_again_only_after_a_change(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_CACHED_BYTES", 0)
    decode = Mock(wraps=sources.decode_with_ffmpeg)
    monkeypatch.setattr(sources, "decode_with_ffmpeg", decode)
    for duration_s in (2, 1):
        signal = create_signal(duration_s)
        path = remove_flac_length(write_file(tmp_path / "a.flac", signal))
        decode.reset_mock()
        for _ in range(3):
            np.testing.assert_array_equal(read_audio(path)[0], signal)
        assert decode.call_count == 1 + 3  # One scan, and one pass for each read.


def test_copy_of_a_pipe_can_be_read_repeatedly(tmp_path):
    signal = create_signal(3, 2)
    path = write_file(tmp_path / "a.wav", signal)
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)
    threading.Thread(target=pipe_path.write_bytes, args=[path.read_bytes()], daemon=True).start()

    copy_path = copy_if_pipe(pipe_path)

    for _ in range(2):
        np.testing.assert_array_equal(read_audio(copy_path)[0], signal)
    assert copy_if_pipe(path) == path


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.raw", bytes(100), "headerless PCM"),
        ("a.PCM", bytes(100), "headerless PCM"),
        ("a.wav", b"", "is empty"),
        ("a.wav", b"RIFF", "can't be read as audio"),
        ("a.mp3", b"<html>Not found</html>", "can't be read as audio"),
    ],
)
def test_file_that_is_not_audio_is_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_audio(tmp_path / name)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlist_is_not_followed(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / "other.wav", create_signal())
    (tmp_path / "a.m4a").write_text(playlist)
    with pytest.raises(InputError, match="can't be read as audio"):
        read_audio(tmp_path / "a.m4a")


@pytest.mark.parametrize("name", ["a.opus", "a.webm"])
@pytest.mark.parametrize(("layout", "channel_count"), [("5.1", 6), ("7.1", 8)])
def test_suggested_channels_restore_order_of_surround_opus(tmp_path, name, layout, channel_count):
    signal = create_signal(1, channel_count) / 2
    path = encode_file(tmp_path / name, signal, "libopus", layout=layout, bit_rate=512_000)
    with AudioReader(path) as reader, pytest.raises(InputError, match="--channels") as error:
        reader.check_channel_order()
    suggestion = str(error.value).split("--channels ")[1].split()[0]
    with AudioReader(path, [int(index) for index in suggestion.split(",")]) as reader:
        reader.check_channel_order()
        frequencies_hz = np.abs(np.fft.rfft(reader.read(), reader.fs, axis=0)).argmax(axis=0)
    is_full_band = np.arange(channel_count) != 3  # Opus filters the subwoofer's channel.
    expected_hz = 200 * np.arange(1, channel_count + 1)
    np.testing.assert_array_equal(frequencies_hz[is_full_band], expected_hz[is_full_band])


@pytest.mark.parametrize(
    ("name", "channel_count", "expected"),
    [("a.ogg", 2, False), ("a.ogg", 3, True), ("a.ogg", 6, True), ("a.flac", 6, False)],
)
def test_only_surround_vorbis_order_is_ambiguous(tmp_path, name, channel_count, expected):
    with AudioReader(write_file(tmp_path / name, create_signal(1, channel_count))) as reader:
        assert reader.has_ambiguous_channel_order is expected


def test_channels_are_selected_in_the_given_order(tmp_path):
    signal = create_signal(3, 4)
    with AudioReader(write_file(tmp_path / "a.wav", signal), [3, 1]) as reader:
        assert reader.channel_count == 2
        np.testing.assert_array_equal(reader.read(7), signal[7:, [3, 1]])


@pytest.mark.parametrize("channels", [[], [2], [-1], [0, 0]])
def test_invalid_channels_are_rejected(tmp_path, channels):
    with pytest.raises(InputError, match="has the channels 0 to 1"):
        AudioReader(write_file(tmp_path / "a.wav", create_signal(1, 2)), channels)


def test_memory_does_not_grow_with_duration(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_CACHED_BYTES", 2**18)
    signal = create_signal(60)
    path = remove_flac_length(write_file(tmp_path / "a.flac", signal))
    read_audio(remove_flac_length(write_file(tmp_path / "imports.flac", signal[:FS])))
    tracemalloc.start()
    with AudioReader(path) as reader:
        length = sum(map(len, reader.iterate_blocks()))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert length == len(signal)
    assert peak_bytes < signal.nbytes / 5


@pytest.mark.slow
def test_reading_wav_does_not_import_pyav(tmp_path):
    code = (
        "import sys, pathlib, optenh.audio.io as io; io.read_audio(pathlib.Path(sys.argv[1])); "
        "assert 'av' not in sys.modules"
    )
    path = write_file(tmp_path / "a.wav", create_signal())
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_skipped_files_are_counted(tmp_path, caplog):
    audio_names = ["a.M4A", "b.webm", "c.sph"]
    for name in [*audio_names, "d.raw", "e.raw", "notes.txt", ".DS_Store"]:
        (tmp_path / name).touch()
    with caplog.at_level(logging.WARNING):
        assert [path.name for path in collect_audio_files([tmp_path])] == audio_names
    assert caplog.messages == [
        f"Skipped 3 files in {tmp_path} without an audio suffix: 2 .raw, 1 .txt."
    ]


def test_directory_without_audio_names_the_skipped_suffixes(tmp_path):
    (tmp_path / "a.raw").touch()
    with pytest.raises(InputError, match=r"has no audio files.*1 \.raw"):
        collect_audio_files([tmp_path])
