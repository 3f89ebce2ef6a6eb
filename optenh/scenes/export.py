"""Writing scenes as audio files, with a CSV table that lists them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from optenh._internal.filesystem import write_csv
from optenh._internal.input_files import iterate_named_paths
from optenh._internal.outputs import OutputPlan, Purpose
from optenh._internal.progress import progress_bar
from optenh.audio.channel_map import ChannelMap
from optenh.audio.io import find_audio_files, write_audio
from optenh.scenes.base import SceneSpec, Split
from optenh.scenes.config import SceneConfig

SCENE_TABLE_FILE = "scenes.csv"
AUDIO_DIRECTORIES_BY_COLUMN = {"file": "mixtures", "reference": "references"}


def write_scenes(
    specs: Sequence[SceneSpec],
    output_directory: Path,
    *,
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
    channel_map: ChannelMap | None = None,
) -> Path:
    """Render each scene, write its mixture and reference, and return the table's path.

    The files of an earlier export are removed first, so that an interruption leaves none of them.

    Args:
        specs: The scenes.
        output_directory: It is created if necessary.
        inputs: The files that the scenes are made from.
        overwrite: Whether to replace and remove files that the user wrote or edited.
        channel_map: If reading a mixture would apply this map, the mixture is written with the
            channels of a capture.

    Raises:
        InputError: The output policy protects a file that would be replaced or removed.
    """
    table_path = output_directory / SCENE_TABLE_FILE
    old_paths = [table_path, *_find_exported_audio(output_directory)]
    new_paths = [
        output_directory / path for spec in specs for path in _get_audio_paths(spec).values()
    ]
    all_paths = dict.fromkeys(old_paths + new_paths)
    plan = OutputPlan(Purpose.SCENES, all_paths, inputs=inputs, overwrite=overwrite)
    for path in old_paths:
        plan.remove_file(path)

    rows = []
    with progress_bar("simulating", len(specs)) as progress:
        for spec in specs:
            paths = _write_scene(spec, output_directory, plan, channel_map)
            rows.append(paths | spec.get_metadata())
            progress.advance()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with plan.stage_file(table_path) as staged_path:
        write_csv(staged_path, columns, rows)
    return table_path


def iterate_source_files(config: SceneConfig) -> Iterator[Path]:
    """Yield the user's audio files and tables that scenes of `config` may be made from."""
    interferers = [condition.interferer for condition in config.conditions]
    sources = [config.speech, config.noise, config.recordings, *interferers]
    for path in iterate_named_paths([sources, config.responses and config.responses.path]):
        yield from find_audio_files(path) if path.is_dir() else [path]
    if config.recordings:
        from optenh.scenes.recording_table import read_recording_table  # Imports pandas.

        table_path = Path(config.recordings)
        _, rows = read_recording_table(table_path)
        yield from (table_path.parent / name for name in [*rows.file, *rows.reference] if name)


def get_audio_name(spec: SceneSpec) -> str:
    """Return the path of a scene's file within the directory of mixtures or of references."""
    return f"{spec.split}/{spec.split}-{spec.scene_index:04d}.wav"


def _get_audio_paths(spec: SceneSpec) -> dict[str, str]:
    """Return the relative paths of a scene's mixture and reference, by table column."""
    name = get_audio_name(spec)
    return {
        column: f"{directory}/{name}"
        for column, directory in AUDIO_DIRECTORIES_BY_COLUMN.items()
        if column == "file" or spec.has_reference
    }


def _find_exported_audio(output_directory: Path) -> list[Path]:
    """Return the existing files whose paths have the form of `_get_audio_paths`."""
    return [
        path
        for directory in AUDIO_DIRECTORIES_BY_COLUMN.values()
        for split in Split
        for path in sorted((output_directory / directory / split).glob("*.wav"))
        if re.fullmatch(rf"{split}-\d{{4,}}", path.stem)
    ]


def _write_scene(
    spec: SceneSpec, output_directory: Path, plan: OutputPlan, channel_map: ChannelMap | None
) -> dict[str, str]:
    """Write one scene's audio, and return the relative paths of the files, by table column."""
    scene = spec.render_audio()
    mixture = scene.mixture
    if channel_map and channel_map.get_indices(mixture.shape[1]) is not None:
        mixture = channel_map.arrange_as_capture(mixture)
    paths = _get_audio_paths(spec)
    for column, signal in {"file": mixture, "reference": scene.reference}.items():
        if signal is not None:
            with plan.stage_file(output_directory / paths[column]) as staged_path:
                write_audio(staged_path, signal, scene.fs)
    return paths
