"""Scenes from measured room impulse responses (RIRs), and the division of their rooms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np

from optenh.audio import Signal, hrtf
from optenh.errors import InputError
from optenh.scenes.base import Scene, Split, report_warning
from optenh.scenes.config import SceneConfig
from optenh.scenes.grouping import REMEDIES, GroupKind, extract_label, group_files, split_groups
from optenh.scenes.mixing import CommonSceneFields, MixedSceneSpec
from optenh.scenes.response_files import ResponseSource, find_onset, list_responses, load_response

DIRECT_SOUND_S = 0.0025


@dataclass(frozen=True, kw_only=True)
class MeasuredRir:
    """A multichannel RIR.

    Attributes:
        name: The file's path relative to `scenes.responses`, and for SOFA the index within it.
        samples: Shape (channels, samples), from `load_response`.
    """

    name: str
    samples: Signal


@dataclass(frozen=True, kw_only=True)
class MeasuredPosition:
    """A source position in a measured room, whose RIR is not loaded yet.

    Attributes:
        config: Provides the directory, the sample rate and the array.
        room: Name of the room.
        source: The location of the RIR.
        room_sources: All RIRs of the room, including `source`.
    """

    config: SceneConfig
    room: str
    source: ResponseSource
    room_sources: Sequence[ResponseSource]


@dataclass(frozen=True, kw_only=True)
class MeasuredRirSceneSpec(MixedSceneSpec):
    """Speech convolved with a measured RIR. The reference uses only the RIR's direct sound.

    Attributes:
        room: Name of the room.
        rir: From the talker.
        interferer_rir: From another position in the room, if the scene has an interferer.
        point_noise_rir: Likewise, if part of the noise comes from a point source.
    """

    room: str
    rir: MeasuredRir
    interferer_rir: MeasuredRir | None = None
    point_noise_rir: MeasuredRir | None = None

    def get_metadata(self) -> dict[str, object]:
        """Add the names of the room and of the RIRs."""
        metadata = super().get_metadata() | {"room": self.room, "response": self.rir.name}
        if self.interferer_rir:
            metadata["interferer_response"] = self.interferer_rir.name
        return metadata

    def get_sources(self) -> dict[str, list[Signal | str]]:
        """Add the RIRs."""
        rirs = (self.rir, self.interferer_rir, self.point_noise_rir)
        return super().get_sources() | {"responses": [rir.samples for rir in rirs if rir]}

    def render_audio(self) -> Scene:
        """Convolve the speech with the RIR, and add noise and any interferer."""
        reference_channels = self.rir.samples[: self.reference_channel_count]
        mics = np.zeros((1, 3)) if self.nominal_mics is None else self.nominal_mics
        return self.mix_sources(
            rirs=self.rir.samples,
            reference_rirs=_extract_direct_sound(reference_channels, self.fs),
            mics=mics,
            mic_gains=np.ones(len(mics), np.float32),
            head_size=1 if self.is_binaural else 0,
            rng=np.random.default_rng(self.seed),
            interferer_rirs=self.interferer_rir.samples if self.interferer_rir else None,
            point_noise_rirs=self.point_noise_rir.samples if self.point_noise_rir else None,
        )


def split_measured_rirs(
    config: SceneConfig, rng: np.random.Generator
) -> dict[Split, Iterator[MeasuredPosition]]:
    """Return an infinite iterator of talker positions for each split. The splits share no room.

    Raises:
        InputError: The rooms are ambiguous, or fewer than two are usable.
    """
    sources_by_room = _list_room_sources(config)
    talker_sources = {
        room: [source for source in sources if _is_talker_position(source, config)]
        for room, sources in sources_by_room.items()
    }
    usable_rooms = [room for room, sources in talker_sources.items() if sources]
    if unusable_rooms := sorted(sources_by_room.keys() - usable_rooms):
        message = (
            f"With array: ears, the talker must be within {hrtf.MAX_TALKER_AZIMUTH_DEG} degrees "
            f"of the listener's view, and these rooms have no such source: "
            f"{', '.join(unusable_rooms)}"
        )
        if len(usable_rooms) < 2:
            raise InputError(f"scenes.responses: {message}; add rooms with frontal sources")
        report_warning(f"{message}. They are not used.")
    rooms = split_groups(dict.fromkeys(usable_rooms, 1), rng)
    if len(rooms[Split.TEST]) == 1:
        report_warning(
            f"Only the room {rooms[Split.TEST][0]} is held out, so the verdict may not hold for "
            "others."
        )

    def iterate_positions(split: Split, rng: np.random.Generator) -> Iterator[MeasuredPosition]:
        index_cycles = {
            room: cycle(rng.permutation(len(talker_sources[room]))) for room in rooms[split]
        }
        for room in cycle(rooms[split]):
            yield MeasuredPosition(
                config=config,
                room=room,
                source=talker_sources[room][next(index_cycles[room])],
                room_sources=sources_by_room[room],
            )

    split_rngs = dict(zip(Split, rng.spawn(len(Split)), strict=True))
    return {split: iterate_positions(split, split_rngs[split]) for split in Split}


def sample_measured_scene(
    common_fields: CommonSceneFields,
    positions: Iterator[MeasuredPosition],
    rng: np.random.Generator,
) -> MeasuredRirSceneSpec:
    """Return a scene with the talker at the next position, and other sources in the same room.

    Raises:
        InputError: The scene has an interferer, and the room has only one measured position.
    """
    position = next(positions)
    config = position.config
    fields = common_fields.copy()
    if label := _get_condition_label(position.source, config):
        has_one_condition = len(config.conditions) == 1
        fields["condition"] = label if has_one_condition else f"{fields['condition']}-{label}"

    other_sources = [source for source in position.room_sources if source != position.source]
    if not other_sources:
        if fields["interferer"]:
            raise InputError(
                f"scenes.responses: the room {position.room} has one measured position, and an "
                "interferer needs a second; add a response, or remove the room or the interferer"
            )
        fields["point_noise_fraction"] = 0.0
    interferer_rir = None
    point_noise_rir = None
    if other_sources:
        # The two indices differ if the room has three positions or more.
        indices = np.resize(rng.permutation(len(other_sources)), 2)
        if fields["interferer"]:
            interferer_rir = _load_rir(other_sources[indices[0]], config)
        if fields["point_noise_fraction"] > 0:
            point_noise_rir = _load_rir(other_sources[indices[1]], config)
    return MeasuredRirSceneSpec(
        **fields,
        room=position.room,
        rir=_load_rir(position.source, config),
        interferer_rir=interferer_rir,
        point_noise_rir=point_noise_rir,
    )


def _list_room_sources(config: SceneConfig) -> dict[str, list[ResponseSource]]:
    assert config.responses is not None
    directory = Path(config.responses.path)
    if not directory.is_dir():
        raise InputError(f"scenes.responses: {directory} is not a directory; check the path")
    sources_by_path: dict[Path, list[ResponseSource]] = {}
    for source in list_responses(directory):
        sources_by_path.setdefault(source.paths[0], []).append(source)
        _get_condition_label(source, config)  # Fails now if the pattern does not match.
    if not sources_by_path:
        raise InputError(
            f"scenes.responses: {directory} has no responses; expected audio, MAT or SOFA files"
        )
    groups = group_files(directory, sorted(sources_by_path), GroupKind.ROOM, config.responses.room)
    if len(groups) < 2:
        raise InputError(
            f"scenes.responses: {directory} has responses of 1 room, and a held-out verdict needs "
            f"two or more; add a room, or if there are several, {REMEDIES[GroupKind.ROOM]}"
        )
    return {
        room: [source for path in paths for source in sources_by_path[path]]
        for room, paths in groups.items()
    }


def _is_talker_position(source: ResponseSource, config: SceneConfig) -> bool:
    """Return False for a source that a listener does not face. It can still be an interferer."""
    return not config.is_binaural or (source.off_axis_deg or 0) <= hrtf.MAX_TALKER_AZIMUTH_DEG


def _get_relative_path(source: ResponseSource, config: SceneConfig) -> str:
    assert config.responses is not None
    return source.paths[0].relative_to(config.responses.path).as_posix()


def _get_condition_label(source: ResponseSource, config: SceneConfig) -> str:
    """Return the text that `responses.condition` matches, or an empty string if it is not set."""
    if config.responses is None or config.responses.condition is None:
        return ""
    name = _get_relative_path(source, config)
    return extract_label(config.responses.condition, name, "condition")


def _load_rir(source: ResponseSource, config: SceneConfig) -> MeasuredRir:
    name = _get_relative_path(source, config)
    if source.sofa_index is not None:
        name += str(list(source.sofa_index))
    mic_count = None if config.mics is None else len(config.mics)
    samples = load_response(source, config.sample_rate, mic_count, config.channel_map)
    return MeasuredRir(name=name, samples=samples)


def _extract_direct_sound(rir: Signal, fs: int) -> Signal:
    """Window out what follows the first `DIRECT_SOUND_S`, fading over the last third of it."""
    relative_time = (np.arange(rir.shape[1]) - find_onset(rir)) / (DIRECT_SOUND_S * fs)
    return rir * np.clip(3 * (1 - relative_time), 0, 1)
