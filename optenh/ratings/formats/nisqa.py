"""The NISQA corpus (Mittag, Naderi, Chehadi and Möller): mean ratings from several tests."""

from typing import override

import pandas

from optenh.ratings.formats.generic import TableReader

TEST_DIRECTORY_PATTERN = r"([^/]+)/deg/"  # The audio is at <test>/deg/<file>.


class NisqaReader(TableReader):
    """Takes the listening test from the audio path if the table has no `db` column."""

    format_name = "NISQA"

    @override
    def detect_format(self) -> bool:
        return self.table.find_column("filepathdeg") is not None

    @override
    def add_implied_labels(self, votes: pandas.DataFrame) -> pandas.DataFrame:
        if (votes.test != "").any():
            return votes
        tests = votes.file.str.extract(TEST_DIRECTORY_PATTERN, expand=False)
        return votes.assign(test=tests.fillna(""))
