"""The colours of all pages and plots, in the light and the dark theme."""

from typing import NamedTuple


class ThemeColor(NamedTuple):
    """One colour in each theme, as a hexadecimal RGB code."""

    light: str
    dark: str


# A page defines each name as a CSS variable.
COLORS = {
    "background": ThemeColor("#ffffff", "#14181f"),
    "surface": ThemeColor("#f4f6f8", "#1f252e"),
    "border": ThemeColor("#dde1e7", "#343c48"),
    "text": ThemeColor("#1c2430", "#e3e7ed"),
    "muted": ThemeColor("#5b6573", "#a3adbb"),
    "faint": ThemeColor("#9aa3af", "#6f7a89"),
    "accent": ThemeColor("#1660b8", "#6cb0ff"),
    "negative": ThemeColor("#b4470a", "#ff9a57"),
    "positive": ThemeColor("#17703c", "#5ed08a"),
    "purple": ThemeColor("#8a4fd1", "#c39bff"),
    "pink": ThemeColor("#d6479c", "#ff8fcf"),
    "cyan": ThemeColor("#12a5b8", "#4fdce8"),
    "yellow": ThemeColor("#c9a400", "#f0d43a"),
    "lime": ThemeColor("#74b816", "#b8e85c"),
    "red": ThemeColor("#e02434", "#ff5c68"),
    "brown": ThemeColor("#6e4a35", "#b08b73"),
}
# For series that differ in no other way, in the order of use.
CATEGORY_COLORS = (
    "accent",
    "negative",
    "positive",
    "purple",
    "pink",
    "cyan",
    "yellow",
    "lime",
    "red",
    "brown",
    "faint",
    "text",
)


def get_category_color(index: int) -> str:
    """Return the name of the colour of series `index`. The colours repeat after the last one."""
    return CATEGORY_COLORS[index % len(CATEGORY_COLORS)]
