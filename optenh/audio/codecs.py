"""Sequential decoding of an open file, with libsndfile or with FFmpeg's libraries."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO, override

import numpy as np
import soundfile

from optenh.audio.containers import DecodingError
from optenh.audio.signals import Signal

if TYPE_CHECKING:
    import av

BLOCK_LENGTH = 2**14
UNKNOWN_LENGTH = 2**62  # libsndfile reports about 2**63 samples for a header without a length.
MAX_MISSING_S = 0.1  # Timestamps are rounded, and may include the encoder's delay and padding.
# FFmpeg may use these demuxers and no protocol, so a file can't make it open a URL or another file.
DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpegts,nistsphere,ogg,shn,"
    "tta,w64,wav,wv"
)
CONTAINER_OPTIONS = {"format_whitelist": DEMUXERS, "protocol_whitelist": "none"}
# By channel count, the index at which FFmpeg stores each channel in Vorbis or Opus. The other
# counts are stored in their original order.
VORBIS_CHANNEL_INDICES = {
    3: (0, 2, 1),
    5: (0, 2, 1, 3, 4),
    6: (0, 2, 1, 5, 3, 4),
    7: (0, 2, 1, 6, 5, 3, 4),
    8: (0, 2, 1, 7, 5, 6, 3, 4),
}
OPUS_MAPPING_FAMILY_OFFSET = 18
OGG_FIRST_PACKET_OFFSET = 28


@dataclass(frozen=True, kw_only=True)
class AudioFormat:
    """The properties of decoded audio.

    Attributes:
        fs: The sample rate in Hz.
        channel_count: The number of channels.
        has_ambiguous_channel_order: Whether some encoders reorder these channels and others don't.
    """

    fs: int
    channel_count: int
    has_ambiguous_channel_order: bool = False


# Each block is float64 of shape (samples, channels), in the stored channel order.
type Blocks = Generator[tuple[AudioFormat, Signal]]
type Decoder = Callable[[BinaryIO], Blocks]


class _SequentialSoundFile(soundfile.SoundFile):
    @override
    def seekable(self) -> bool:
        """Prevent soundfile's seek after each read, which resets the state of a lossy decoder."""
        return False


def decode_with_libsndfile(file: BinaryIO) -> Blocks:
    """Yield all the samples of `file`, or raise DecodingError."""
    first_packet = file.read(2 * OGG_FIRST_PACKET_OFFSET)[OGG_FIRST_PACKET_OFFSET:]
    file.seek(0)
    try:
        with _SequentialSoundFile(file) as sound_file:
            audio_format = _create_format(
                sound_file.samplerate, sound_file.channels, sound_file.subtype, first_packet
            )
            length = 0
            while len(block := sound_file.read(BLOCK_LENGTH, always_2d=True)):
                length += len(block)
                yield audio_format, block
            if length < sound_file.frames < UNKNOWN_LENGTH:
                raise DecodingError(f"it ends after {length} of {sound_file.frames} samples")
    except soundfile.LibsndfileError as error:
        raise DecodingError(error.error_string.rstrip(".")) from None


def decode_with_ffmpeg(file: BinaryIO, ignore_wav_length: bool = False) -> Blocks:
    """Yield all the samples of the only audio stream of `file`, or raise DecodingError.

    Args:
        file: The content decides the format; the name is ignored.
        ignore_wav_length: Whether to decode a WAV file to its end, whatever its header declares.
    """
    import av

    options = CONTAINER_OPTIONS | ({"ignore_length": "1"} if ignore_wav_length else {})
    try:
        with av.open(file, "r", container_options=options) as container:
            streams = container.streams.audio
            if len(streams) != 1:
                raise DecodingError(f"it has {len(streams)} audio tracks, expected 1")
            if streams[0].cctx is None:
                raise DecodingError("its codec is not supported")
            yield from _decode_stream(container, streams[0])
    except av.FFmpegError as error:
        raise DecodingError(f"it is damaged, or its format is unknown: {error.strerror}") from None


def _decode_stream(container: av.container.InputContainer, stream: av.AudioStream) -> Blocks:
    import av

    codec = stream.cctx
    codec.options = {"err_detect": "crccheck+explode"} if codec.name == "flac" else {}
    converters: dict[tuple[AudioFormat, str, str], av.AudioResampler] = {}
    end_s: float | None = None
    for frame in container.decode(stream):
        start_s = frame.time
        if start_s is None:
            start_s = end_s or 0.0
        # A demuxer skips damaged data without an error, but the timestamps show the gap.
        max_gap_s = 1 / frame.rate if codec.name == "flac" else MAX_MISSING_S
        if end_s is not None and start_s - end_s > max_gap_s + float(stream.time_base or 0):
            raise DecodingError(f"its audio from {end_s:.2f} s to {start_s:.2f} s is missing")
        end_s = start_s + frame.samples / frame.rate

        channel_count = frame.layout.nb_channels
        audio_format = _create_format(frame.rate, channel_count, codec.name, codec.extradata or b"")
        key = (audio_format, frame.format.name, frame.layout.name)
        if key not in converters:
            converters[key] = av.AudioResampler(format="dbl")
        for converted_frame in converters[key].resample(frame):
            block = converted_frame.to_ndarray().reshape(-1, channel_count).astype(np.float64)
            if audio_format.has_ambiguous_channel_order:
                block = block[:, np.argsort(VORBIS_CHANNEL_INDICES[channel_count])]
            yield audio_format, block

    declared_s = _get_declared_duration(container, stream)
    if end_s is not None and end_s < declared_s - MAX_MISSING_S:
        raise DecodingError(f"it ends after {end_s:.2f} s of {declared_s:.2f} s")


def _get_declared_duration(container: av.container.InputContainer, stream: av.AudioStream) -> float:
    """Return the duration in s that the header states, or 0. FFmpeg estimates it for the others."""
    import av

    demuxer = container.format.name.partition(",")[0]
    if demuxer in {"mov", "flac", "wv"}:
        return float((stream.duration or 0) * (stream.time_base or 0))
    if demuxer == "matroska" and len(container.streams) == 1 and stream.duration is None:
        return (container.duration or 0) / av.time_base
    return 0


def _create_format(fs: int, channel_count: int, codec_name: str, header: bytes) -> AudioFormat:
    """Return the format of a stream, given the codec's `header` if it is Opus."""
    is_surround_opus = header.startswith(b"OpusHead") and header[OPUS_MAPPING_FAMILY_OFFSET] == 1
    has_vorbis_order = is_surround_opus or codec_name.lower() == "vorbis"
    return AudioFormat(
        fs=fs,
        channel_count=channel_count,
        has_ambiguous_channel_order=has_vorbis_order and channel_count in VORBIS_CHANNEL_INDICES,
    )
