"""Parsing of numbers in which a comma or a point may be a decimal or a thousands separator."""

import re
from collections.abc import Iterable

import pandas

OTHER_MARK = {".": ",", ",": "."}
# By mark, the numbers in which that mark separates thousands, such as "1,250" and "1,250.5".
GROUPED_PATTERNS = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other_mark}]\d+)?")
    for mark, other_mark in OTHER_MARK.items()
}
# By mark, the numbers in which that mark starts the fraction, such as "1,250" and "0,5".
DECIMAL_PATTERNS = {
    mark: re.compile(rf"[+-]?\d*[{mark}]\d+(?:[eE][+-]?\d+)?") for mark in OTHER_MARK
}
SPACED_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}(?:[ '’]\d{3})+(?:[.,]\d+)?")
ASCII_TRANSLATION = str.maketrans(
    "０１２３４５６７８９．，％＋－−\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}",
    "0123456789.,%+--  ",
)


def clean_numbers(cells: pandas.Series) -> pandas.Series:
    """Return strings with ASCII digits and signs, and without "%" or spaces between thousands."""
    return cells.map({cell: _clean_number(cell) for cell in cells.unique()}).astype(str)


def _clean_number(cell: str) -> str:
    text = cell.translate(ASCII_TRANSLATION).removesuffix("%").strip()
    return re.sub("[ '’]", "", text) if SPACED_PATTERN.fullmatch(text) else text


def is_ambiguous(text: str, mark: str) -> bool:
    """Return whether `mark` could be either a decimal or a thousands separator in `text`."""
    return bool(GROUPED_PATTERNS[mark].fullmatch(text) and DECIMAL_PATTERNS[mark].fullmatch(text))


def has_thousands_separator(texts: Iterable[str], mark: str) -> bool:
    """Return whether `mark` can only be a thousands separator in one of `texts`."""
    return any(
        GROUPED_PATTERNS[mark].fullmatch(text) and not is_ambiguous(text, mark) for text in texts
    )


def has_decimal_separator(texts: Iterable[str], mark: str) -> bool:
    """Return whether `mark` can only be a decimal separator in one of `texts`."""
    return any(
        DECIMAL_PATTERNS[mark].fullmatch(text) and not is_ambiguous(text, mark) for text in texts
    )


def convert_to_floats(texts: pandas.Series, thousands_marks: Iterable[str] = ()) -> pandas.Series:
    """Return cleaned strings as floats, with NaN for other text.

    Args:
        texts: The result of `clean_numbers`.
        thousands_marks: The marks that separate thousands. Any other mark is a decimal separator.
    """
    for mark in thousands_marks:
        is_grouped = texts.map(GROUPED_PATTERNS[mark].fullmatch).notna()
        texts = texts.mask(is_grouped, texts.str.replace(mark, ""))
    return pandas.to_numeric(texts.str.replace(",", "."), errors="coerce").astype(float)
