"""The messages that the troubleshooting page quotes must be those that optenh prints."""

import re

from tests.support import ROOT

# The end of one string literal and the start of the next, which Python concatenates.
LITERAL_BOUNDARY = re.compile(r"""["']\n\s*f?["']""")


def test_quoted_messages_exist_in_the_source():
    page = (ROOT / "docs/troubleshooting.md").read_text().partition("## Installing")[0]
    first_cells = re.findall(r"^\| (.*?) \|", page, re.MULTILINE)
    messages = re.findall(r"`(.*?)`", " ".join(first_cells))
    source = "\n".join(path.read_text() for path in ROOT.glob("optenh/**/*.py"))
    source = LITERAL_BOUNDARY.sub("", source)

    assert messages
    assert [message for message in messages if message not in source] == []
