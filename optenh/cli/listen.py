"""`optenh listen`"""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import optenh
from optenh._internal.network import LOOPBACK, bind_server_socket
from optenh.cli.common import PortOption
from optenh.errors import InputError, format_unknown_name

DEFAULT_PORT = 8534
DEFAULT_SCENE_COUNT = 8


def serve_listening_test(
    study_directory: Annotated[Path, typer.Argument(metavar="RUN", help="A study's directory.")],
    scene_count: Annotated[
        int | None,
        typer.Option(
            "--scenes",
            min=1,
            max=200,
            metavar="N",
            help=f"The maximum number of scenes to rate; by default {DEFAULT_SCENE_COUNT}.",
        ),
    ] = None,
    scale: Annotated[
        str | None,
        typer.Option(
            metavar="quality|reverberation", help="Rate only on this scale; by default on both."
        ),
    ] = None,
    port: PortOption = None,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="The address to bind. A non-loopback address exposes the test to your network.",
        ),
    ] = LOOPBACK,
) -> None:
    """Serve a MUSHRA listening test of a study's result."""
    from optenh._internal.filesystem import create_output_directory, lock_directory
    from optenh.listening.stimuli import DEFINITION_FILE, RATING_SCALES
    from optenh.study.directory import LISTENING_DIRECTORY

    if scale is not None and scale not in RATING_SCALES:
        raise InputError(f"--scale: {format_unknown_name('scale', scale, RATING_SCALES)}")
    scales = RATING_SCALES if scale is None else (scale,)
    test_directory = study_directory / LISTENING_DIRECTORY
    # The study is needed only to create the test. It is checked before anything is written.
    result = None if (test_directory / DEFINITION_FILE).exists() else optenh.load(study_directory)
    if result is not None:
        from optenh.results import listening_export

        listening_export.check_scenes_unchanged(result)
    create_output_directory(test_directory)
    lock_error = f"another optenh process is serving {test_directory}; use that one, or stop it"
    with lock_directory(test_directory, lock_error):
        if result is not None:
            listening_export.write_listening_test(
                result, test_directory, scene_count or DEFAULT_SCENE_COUNT, scales
            )
        if scale is not None:
            _check_scale(test_directory, scale)
        if scene_count is not None:
            _check_scene_count(test_directory, scene_count)
        _serve_until_interrupted(test_directory, host, port)


def _check_scale(test_directory: Path, requested_scale: str) -> None:
    """Raise InputError unless `requested_scale` is the only scale of the test."""
    from optenh.listening.stimuli import MushraTestDefinition

    scales = MushraTestDefinition.from_directory(test_directory).scales
    if scales != (requested_scale,):
        raise InputError(
            f"--scale is {requested_scale}, but the test in {test_directory} rates "
            f"{' and '.join(scales)}. Omit --scale, or move that directory to start a new test"
        )


def _check_scene_count(test_directory: Path, requested_scene_count: int) -> None:
    """Raise InputError unless the test has the requested scene count, or all available scenes."""
    from optenh.listening.stimuli import MushraTestDefinition

    scene_count = len(MushraTestDefinition.from_directory(test_directory).items)
    if requested_scene_count == scene_count:
        return

    from optenh.results.listening_export import count_available_scenes

    if requested_scene_count < scene_count or scene_count < count_available_scenes(
        optenh.load(test_directory.parent)
    ):
        raise InputError(
            f"--scenes is {requested_scene_count}, but the test in {test_directory} has "
            f"{scene_count} scenes. Omit --scenes, or move that directory to start a new test"
        )
    typer.echo(
        f"--scenes is {requested_scene_count}; the test has all {scene_count} of the study's "
        "test scenes.",
        err=True,
    )


def _serve_until_interrupted(test_directory: Path, host: str, requested_port: int | None) -> None:
    from optenh.listening.server import run_server
    from optenh.listening.sessions import RATINGS_FILE, ListenerSessionStore

    session_store = ListenerSessionStore(test_directory)
    with (
        bind_server_socket(requested_port, DEFAULT_PORT, host) as server_socket,
        suppress(KeyboardInterrupt),
    ):
        _, port, *_ = server_socket.getsockname()
        print(f"Listening test: http://{host}:{port}/", flush=True)
        next_command = f"optenh validate {shlex.quote(str(test_directory / RATINGS_FILE))}"
        typer.echo(f"Press Ctrl-C to stop. Then run: {next_command}", err=True)
        run_server(session_store, server_socket)
