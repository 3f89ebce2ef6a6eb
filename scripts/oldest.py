"""Print pip constraints for the oldest series of each dependency that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

DEVELOPMENT_EXTRAS = ("dev", "docs", "lint", "test")

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
requirements = list(project["dependencies"])
for name, extra_requirements in project["optional-dependencies"].items():
    if name not in DEVELOPMENT_EXTRAS:
        requirements += extra_requirements
for requirement in requirements:
    print(re.sub(r">=([\d.]+).*", r"==\1.*", requirement))
