"""Reading a study file, or the `study.yaml` that a run saved."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from optenh.config.loader import ConfigSource, load_config
from optenh.config.relative_paths import restore_paths
from optenh.search.dimensions import DimensionConfig
from optenh.study.config.resolved import StudyConfig
from optenh.study.provenance import FORMAT_VERSION, Provenance
from optenh.study.start_from import migrate_saved_study

# The sections whose paths are relative in a saved study.
CODE_PATH_KEYS = ("enhancer", "objective", "guards", "report")
AUDIO_PATH_KEYS = ("scenes", "ratings")


def load_study_config(source: ConfigSource, overrides: Iterable[str] = ()) -> StudyConfig:
    """Load, validate and resolve a study.

    Args:
        source: The path of a study file, or its content as a mapping.
        overrides: Changes to apply, each `KEY=VALUE` with dots between nested keys.

    Raises:
        InputError: The study is invalid. The message names the file, line and key.
    """
    description = (
        "a study: expected lines such as 'enhancer: mvdr+se' and 'objective: pesq'. "
        "`optenh init` writes a template"
    )

    def preprocess_file(content: Mapping[str, Any], directory: Path) -> Mapping[str, Any]:
        if "provenance" not in content:
            return content
        paths = Provenance.from_study_content(content, str(source)).paths
        restored = dict(content)
        for key in restored.keys() & {*CODE_PATH_KEYS, *AUDIO_PATH_KEYS}:
            restored[key] = restore_paths(content[key], directory, paths)
        return migrate_saved_study(restored)

    return load_config(
        StudyConfig,
        source,
        overrides,
        description=description,
        dotted_sections={"search": DimensionConfig.model_fields},
        format_version=FORMAT_VERSION,
        preprocess=preprocess_file,
    )
