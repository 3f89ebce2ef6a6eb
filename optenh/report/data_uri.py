"""Embedding binary content in a page."""

from base64 import b64encode


def encode_data_uri(content: bytes, media_type: str) -> str:
    """Return `content` as a base64 data URI."""
    return f"data:{media_type};base64,{b64encode(content).decode()}"
