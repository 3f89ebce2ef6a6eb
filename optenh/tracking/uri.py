"""Tracking URIs: the default SQLite database, and credentials in a server's URI."""

import re
from pathlib import Path
from urllib.parse import unquote

SQLITE_PREFIX = "sqlite:///"
DISABLED_URI = "none"
DATABASE_NAME = "mlflow.db"
ARTIFACT_DIRECTORY_NAME = "mlartifacts"


def to_sqlite_uri(database_path: Path) -> str:
    """Return the SQLAlchemy URI of an SQLite file, given its absolute path."""
    return SQLITE_PREFIX + str(database_path).replace("%", "%25").replace("?", "%3F")


def find_credentials(uri: str) -> list[str]:
    """Return the substrings of `uri` that may be credentials, the longest first.

    These are the user information, the password, and query values of 4 characters or more, each
    both as written and percent-decoded.
    """
    if uri.startswith(SQLITE_PREFIX):
        return []
    user_info, _, host_and_path = uri.partition("//")[2].rpartition("@")
    password = user_info.partition(":")[2]
    query_values = re.findall(r"[?&][^=&]*=([^&]{4,})", host_and_path)
    encoded = {user_info, password, *query_values}
    credentials = {*encoded, *map(unquote, encoded)} - {""}
    return sorted(credentials, key=len, reverse=True)


def redact_credentials(text: str, uri: str) -> str:
    """Return `text` with every credential of `uri` replaced by asterisks."""
    for credential in find_credentials(uri):
        text = text.replace(credential, "***")
    return text
