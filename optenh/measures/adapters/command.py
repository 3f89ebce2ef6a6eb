"""Measures that run an external program, and presets for licensed programs.

The presets follow public source code that calls those programs. They are untested with the
programs themselves.
"""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import soundfile

from optenh._internal import commands
from optenh.audio import Signal, resample
from optenh.audio.signals import compute_pcm16_gain
from optenh.errors import InputError, SetupError
from optenh.measures.base import WIDE_BAND_RATE_HZ, Scorer

SIGNAL_PLACEHOLDER = "{signal}"
REFERENCE_PLACEHOLDER = "{reference}"
# POLQA's listening condition: NB for audio below 16 kHz, and otherwise SWB.
BANDWIDTH_PLACEHOLDER = "{bandwidth}"
NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
LAST_NUMBER_PATTERN = rf"(?<![^\s:=,;])({NUMBER_PATTERN})\s*\Z"
DEFAULT_TIMEOUT_S = 60
PRESET_SCORE_RANGE = (1.0, 5.0)  # The MOS scale.


@dataclass(frozen=True, kw_only=True)
class ExternalCommand:
    """A program that reads audio files and prints a score.

    `arguments` starts with the program, and is empty if the user has yet to supply it.
    `CommandMeasureConfig` documents the other fields.
    """

    name: str
    arguments: Sequence[str] = ()
    sample_rate: int | None = None
    pattern: str = LAST_NUMBER_PATTERN
    format: Literal["wav", "raw"] = "wav"
    timeout: float = DEFAULT_TIMEOUT_S
    licence_status: int | None = None
    run_in: Literal["temporary", "program"] = "temporary"

    @property
    def needs_reference(self) -> bool:
        """Whether any argument contains the reference placeholder."""
        return any(REFERENCE_PLACEHOLDER in argument for argument in self.arguments)

    def find_program(self) -> Path:
        """Return the program's absolute path, or raise SetupError."""
        if not self.arguments:
            raise SetupError(
                f"{self.name} needs your program's command line, as in "
                f'{{name: {self.name}, command: [/path/to/program, "{SIGNAL_PLACEHOLDER}"]}}'
            )
        return commands.find_program(self.name, self.arguments[0])

    def list_files(self) -> list[Path]:
        """Return the program and the files among its arguments, or raise SetupError."""
        self.find_program()
        return commands.list_command_files(self.name, self.arguments)

    def create_scorer(self, reference: Signal | None, fs: int) -> Scorer:
        """Return a scorer that runs the program once for each signal; see `Measure.prepare`."""
        program = self.find_program()

        def compute_score(signal: Signal) -> float:
            signals = {SIGNAL_PLACEHOLDER: signal}
            if reference is not None:
                signals[REFERENCE_PLACEHOLDER] = reference
            with tempfile.TemporaryDirectory(prefix="optenh-") as temporary_directory:
                output = self._run_program(program, signals, fs, Path(temporary_directory))
            return self._parse_score(output)

        return compute_score

    def _run_program(
        self, program: Path, signals: dict[str, Signal], fs: int, audio_directory: Path
    ) -> str:
        """Write `signals`, keyed by placeholder, to files, and return the program's output."""
        runs_in_program_directory = self.run_in == "program"
        bandwidth = "NB" if fs < WIDE_BAND_RATE_HZ else "SWB"
        arguments = [
            argument.replace(BANDWIDTH_PLACEHOLDER, bandwidth) for argument in self.arguments[1:]
        ]
        for placeholder, samples in signals.items():
            path = audio_directory / f"{placeholder.strip('{}')}.{self.format}"
            self._write_pcm16(path, samples, fs)
            # Use a relative path where possible: P.563 overruns a buffer on a long one.
            path_argument = str(path) if runs_in_program_directory else path.name
            arguments = [argument.replace(placeholder, path_argument) for argument in arguments]
        return commands.run_command(
            self.name,
            [str(program), *arguments],
            program.resolve().parent if runs_in_program_directory else audio_directory,
            timeout_s=self.timeout,
            licence_exit_status=self.licence_status,
        )

    def _write_pcm16(self, path: Path, samples: Signal, fs: int) -> None:
        endian = "CPU" if self.format == "raw" else "FILE"
        file_fs = self.sample_rate or fs
        samples = resample(samples, fs, file_fs)
        soundfile.write(path, compute_pcm16_gain(samples) * samples, file_fs, "PCM_16", endian)

    def _parse_score(self, output: str) -> float:
        matches = re.findall(self.pattern, output, re.MULTILINE)
        if not matches or not re.fullmatch(NUMBER_PATTERN, matches[-1].strip()):
            raise InputError(
                f"{self.name} printed no score ({commands.summarize_output(output)}); "
                "expected a number that matches its pattern"
            )
        return float(matches[-1])


@dataclass(frozen=True, kw_only=True)
class CommandPreset:
    """Default settings for a licensed program."""

    label: str
    summary: str
    command: ExternalCommand


def _create_polqa_command(name: str, bandwidth: str) -> ExternalCommand:
    return ExternalCommand(
        name=name,
        arguments=(
            *("PolqaOem64", "-q", "-LC", bandwidth),
            *("-Ref", REFERENCE_PLACEHOLDER, "-Test", SIGNAL_PLACEHOLDER),
        ),
        sample_rate=48_000,
        pattern=rf"MOS-LQO:\s*({NUMBER_PATTERN})",
        licence_status=2,
        run_in="program",
    )


PRESETS = {
    "p563": CommandPreset(
        label="P.563",
        summary="Telephone-band quality (your licensed program)",
        command=ExternalCommand(
            name="p563",
            sample_rate=8_000,
            arguments=("p563", SIGNAL_PLACEHOLDER),
            pattern=rf"^[^\t\n]*\t\s*({NUMBER_PATTERN})\s*\Z",
            format="raw",
        ),
    ),
    "polqa": CommandPreset(
        label="POLQA",
        summary="Super-wideband quality; narrow-band below 16 kHz (your licensed program)",
        command=_create_polqa_command("polqa", BANDWIDTH_PLACEHOLDER),
    ),
    "polqa_nb": CommandPreset(
        label="POLQA-NB",
        summary="Narrow-band quality at any sample rate (your licensed program)",
        command=_create_polqa_command("polqa_nb", "NB"),
    ),
    "anique": CommandPreset(
        label="ANIQUE+",
        summary="Telephone-band quality (your licensed program and its command line)",
        command=ExternalCommand(name="anique", sample_rate=8_000),
    ),
}
