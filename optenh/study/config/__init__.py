"""The configuration of a study.

`ParsedStudyConfig` (schema.py) holds a study file as it was written. `StudyConfig` (resolved.py) is
built from it: resolution.py fills in the guards, the reported measures and the search space,
look.py sets directions, and checks.py cross-checks the keys. loading.py reads a file.
"""

from optenh.study.config.loading import AUDIO_PATH_KEYS, CODE_PATH_KEYS, load_study_config
from optenh.study.config.resolved import StudyConfig
from optenh.study.config.schema import DirectoryName, ParsedStudyConfig, parse_duration

__all__ = [
    "AUDIO_PATH_KEYS",
    "CODE_PATH_KEYS",
    "DirectoryName",
    "ParsedStudyConfig",
    "StudyConfig",
    "load_study_config",
    "parse_duration",
]
