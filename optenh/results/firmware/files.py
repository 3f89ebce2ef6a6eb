"""Writing the exported file and its test vectors."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from optenh._internal.outputs import OutputPlan, Purpose
from optenh.errors import InputError
from optenh.results.firmware.c_header import DEFAULT_PREFIX, check_prefix, format_c_header
from optenh.results.firmware.description import describe_preset
from optenh.results.firmware.vectors import VECTOR_SPECS, VectorSpec, write_vectors
from optenh.scenes.config import DEFAULT_SAMPLE_RATE_HZ
from optenh.study.preset import Preset

type ExportFormat = Literal["c", "json"]

VECTOR_INDEX_FILE = "vectors.json"

logger = logging.getLogger(__name__)


def export_preset(
    preset: Preset,
    output_path: Path,
    file_format: ExportFormat,
    *,
    vector_directory: Path | None = None,
    prefix: str = DEFAULT_PREFIX,
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
) -> None:
    """Write a preset as JSON or as a C header. All paths and values are checked first.

    Args:
        preset: What to export.
        output_path: The file to write.
        file_format: Its format.
        vector_directory: Where to write test vectors, and the JSON as `VECTOR_INDEX_FILE`.
        prefix: Starts the macro names of a header.
        inputs: Files that no output may replace, such as the study's.
        overwrite: Whether to replace files that the user wrote or edited, other than inputs.
    """
    check_prefix(prefix)
    inputs = list(inputs)
    plan = OutputPlan(Purpose.EXPORT, [output_path], inputs=inputs, overwrite=overwrite)
    fs = preset.sample_rate or DEFAULT_SAMPLE_RATE_HZ
    description = describe_preset(preset, fs, output_path.parent)
    if file_format == "json" or vector_directory:
        _check_json_values(description["params"])
        _check_json_values(description["defaults"])

    if vector_directory:
        vector_plan = _plan_vectors(vector_directory, output_path, inputs, overwrite)
        with vector_plan.stage_directory(vector_directory) as staging_directory:
            tolerances = write_vectors(preset, fs, staging_directory)
            index = describe_preset(preset, fs, vector_directory)
            index["vectors"] = _describe_vectors(tolerances, Path())
            (staging_directory / VECTOR_INDEX_FILE).write_bytes(_format_json(index).encode())
        relative_directory = os.path.relpath(
            vector_directory.resolve(), output_path.parent.resolve()
        )
        description["vectors"] = _describe_vectors(tolerances, Path(relative_directory))

    text = format_c_header(description, prefix) if file_format == "c" else _format_json(description)
    with plan.stage_file(output_path) as staged_path:
        staged_path.write_bytes(text.encode())
    _warn_about_limits(preset, fs)


def _plan_vectors(
    directory: Path, output_path: Path, inputs: Iterable[Path], overwrite: bool
) -> OutputPlan:
    paths = [directory / VECTOR_INDEX_FILE]
    paths += [path for spec in VECTOR_SPECS for path in spec.get_paths(directory)]
    if output_path.resolve() in {
        path.resolve() for path in (*paths, directory, *directory.parents)
    }:
        raise InputError(f"--vectors also writes to {output_path}; choose another output path")
    return OutputPlan(Purpose.TEST_VECTORS, paths, inputs=inputs, overwrite=overwrite)


def _describe_vectors(
    tolerances: Mapping[VectorSpec, float], directory: Path
) -> list[dict[str, Any]]:
    entries = []
    for spec, tolerance in tolerances.items():
        input_path, expected_path = spec.get_paths(directory)
        entries.append(
            {
                "input": input_path.as_posix(),
                "expected": expected_path.as_posix(),
                "tolerance": tolerance,
                "metric": "rms_error",
            }
        )
    return entries


def _format_json(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def _check_json_values(params: Mapping[str, Any]) -> None:
    for name, value in params.items():
        try:
            _format_json({name: value})
        except TypeError, ValueError:
            raise InputError(
                f"the parameter {name!r} is {value!r}, which JSON cannot hold; change it, or use "
                "--format c without --vectors"
            ) from None


def _warn_about_limits(preset: Preset, fs: int) -> None:
    """Log what keeps a device from computing the same output in real time."""
    preset.warn_on_rate_mismatch(fs)
    pipeline = preset.pipeline
    if not pipeline.mode.is_causal and not pipeline.has_external_stage:
        logger.warning(
            "This enhancer was tuned offline and needs the entire recording, so it cannot run in "
            "real time. Tune it with causal: true, or add --stream to export its causal form."
        )
    if pipeline.has_compressor and preset.listener.full_scale is None:
        logger.warning(
            "The compressor is calibrated to the level of each recording, which a device cannot "
            "know in advance. Add --full-scale to export a fixed calibration."
        )
