"""The user's files that a remote worker needs, so that no shared file system is required."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from optenh._internal.commands import is_interpreter
from optenh.config.base import map_leaves
from optenh.enhancers import parse_enhancer_config
from optenh.evaluation.config import ConfiguredEnhancer, EvaluationConfig
from optenh.measures import parse_measure_config

MAX_DATA_BYTES = 500_000_000  # For the libraries, models and tables of one stage.

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class DeploymentBundle:
    """An evaluation config, with the user's files that a remote worker needs to run it.

    Attributes:
        config: The config, which refers to the files by their paths on the driver.
        files: The content of each file, by that path.
    """

    config: EvaluationConfig
    files: dict[str, bytes]

    @classmethod
    def from_config(cls, config: EvaluationConfig) -> Self:
        """Read the files that `config` names, and their dependencies in the same directories.

        Those include the data files that an enhancer's source or configuration file names.
        Installed software, such as an interpreter or a program on the PATH, is not bundled.
        """
        paths: list[Path] = []
        serialized_configs = []
        for name, enhancer in config.enhancers.items():
            paths += config.build_enhancer(name).list_source_files()
            serialized_configs.append(enhancer.config.model_dump())
        for measure_config in config.measures.values():
            paths += measure_config.measure.files()
            serialized_configs.append(measure_config.model_dump())
        config_text = " ".join(map(str, serialized_configs))
        directories = {
            path.parent for path in paths if str(path) in config_text and not is_interpreter(path)
        }
        files = {str(path): path.read_bytes() for path in paths if directories & set(path.parents)}
        for enhancer in config.enhancers.values():
            for stage in enhancer.config.external_stages:
                files |= _read_data_files(stage.name, stage.list_data_files())
        return cls(config=config, files=files)

    def extract_files(self, root: Path) -> EvaluationConfig:
        """Write the files below `root`, and return a config that refers to them there."""
        extracted_paths = {}
        for driver_path, content in self.files.items():
            path = root / Path(driver_path).relative_to(Path(driver_path).anchor)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o700)
            extracted_paths[driver_path] = str(path)

        def relocate_path(value: object) -> object:
            """Replace the driver's path in `path` or `path:function`."""
            if isinstance(value, str):
                for driver_path, extracted_path in extracted_paths.items():
                    if value == driver_path or value.startswith(f"{driver_path}:"):
                        return extracted_path + value.removeprefix(driver_path)
            return value

        enhancers = {
            name: ConfiguredEnhancer(
                parse_enhancer_config(map_leaves(relocate_path, enhancer.config.model_dump())),
                enhancer.default_params,
            )
            for name, enhancer in self.config.enhancers.items()
        }
        measures = {
            name: parse_measure_config(map_leaves(relocate_path, measure_config.model_dump()))
            for name, measure_config in self.config.measures.items()
        }
        return replace(self.config, enhancers=enhancers, measures=measures)


def _read_data_files(stage_name: str, paths: Iterable[Path]) -> dict[str, bytes]:
    """Return the content of `paths`, up to a total of `MAX_DATA_BYTES`."""
    files = {}
    remaining_bytes = MAX_DATA_BYTES
    for path in paths:
        if str(path) in files:
            continue
        remaining_bytes -= path.stat().st_size
        if remaining_bytes < 0:
            logger.warning(
                f"The files that {stage_name} names exceed {MAX_DATA_BYTES // 10**6} MB, so {path} "
                "and any later ones are not sent to the Dask workers. If it reads them, give it "
                "absolute paths that exist on every worker."
            )
            break
        files[str(path)] = path.read_bytes()
    return files
