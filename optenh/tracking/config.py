"""The `tracking` section of a study or a predictor's configuration."""

from typing import Any

from pydantic import Field, field_validator

from optenh.config.base import ConfigModel, StrippedString, get_base_directory
from optenh.tracking.uri import SQLITE_PREFIX


class TrackingConfig(ConfigModel):
    """Where runs are logged in MLflow. A string in place of this section is the `uri`.

    Attributes:
        uri: An MLflow tracking URI, such as `http://host:5000` or `sqlite:///file.db`, or `none` to
            turn logging off. If it is not set, optenh uses the environment variable
            `MLFLOW_TRACKING_URI`, or else a database in the output directory.
        experiment: The name of the MLflow experiment. If it is not set, it is the study's name.
    """

    uri: str | None = None
    experiment: StrippedString | None = Field(None, min_length=1, max_length=250)

    @classmethod
    def expand_shorthand(cls, value: Any) -> Any:
        """Read a string as the `uri`."""
        return {"uri": value} if isinstance(value, str) else value

    @field_validator("uri", mode="before")
    @classmethod
    def _resolve_database_path(cls, uri: Any) -> Any:
        if not (isinstance(uri, str) and uri.startswith(SQLITE_PREFIX)):
            return uri
        database_path = get_base_directory(uri) / uri.removeprefix(SQLITE_PREFIX)
        return f"{SQLITE_PREFIX}{database_path.resolve()}"
