"""The TCD-VoIP data set (Harte, Gillen and Hines, QoMEX 2015): one column for each listener."""

import re
from typing import override

import pandas

from optenh.ratings.formats.generic import TableReader

# For example, C_01_ECHO_FA.wav. Its reference is R_01_ECHO_FA.wav.
FILE_NAME_PATTERN = re.compile(r"^C_\d+_(?P<degradation>[A-Z]+)_\w\w\.wav$", re.IGNORECASE)


class TcdVoipReader(TableReader):
    """Takes the reference and the degradation type from each file name."""

    format_name = "TCD-VoIP"

    @override
    def detect_format(self) -> bool:
        # A fast precondition, so that tables of other formats are not parsed twice.
        names = list(self.table.column_names)
        if "file" in self.columns.roles:
            names.extend(self.table.cells[self.columns.roles["file"]].unique())
        if not any(map(FILE_NAME_PATTERN.match, names)):
            return False
        votes = self.read_raw_votes()
        return _extract_degradations(votes).notna().all() and (votes.reference == "").all()

    @override
    def add_implied_labels(self, votes: pandas.DataFrame) -> pandas.DataFrame:
        degradations = _extract_degradations(votes)
        return votes.assign(
            reference="R" + votes.file.str[1:],
            condition=degradations,
            system=degradations + "_" + votes.system,  # IDs repeat between degradation types.
        )


def _extract_degradations(votes: pandas.DataFrame) -> pandas.Series:
    return votes.file.str.extract(FILE_NAME_PATTERN, expand=False)
