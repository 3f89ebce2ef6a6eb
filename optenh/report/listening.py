"""The section of a study's report that shows the result of its listening test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from optenh.errors import InputError
from optenh.results.result import Result
from optenh.study.directory import LISTENING_DIRECTORY

if TYPE_CHECKING:
    from optenh.validation.listener_verdict import ListenerVerdict


@dataclass(frozen=True, kw_only=True)
class ListeningSection:
    """The listeners' verdict on each scale, and a note on what limits or prevents it."""

    verdicts: Sequence[ListenerVerdict]
    note: str


def load_listening_section(result: Result) -> ListeningSection | None:
    """Return the section for the current `ratings.csv`, or None if the study has none."""
    test_directory = result.folder / LISTENING_DIRECTORY
    if not test_directory.is_dir():
        return None

    from optenh.listening.sessions import RATINGS_FILE
    from optenh.listening.stimuli import MushraTestDefinition
    from optenh.results.listening_export import format_trial_label
    from optenh.validation.listener_verdict import load_listener_verdicts

    if not (test_directory / RATINGS_FILE).is_file():
        return None
    try:
        rated_trial = MushraTestDefinition.from_directory(test_directory).best_trial
        verdicts = load_listener_verdicts(test_directory / RATINGS_FILE)
    except (InputError, OSError) as error:  # The rest of the report doesn't depend on the test.
        return ListeningSection(verdicts=[], note=f"The listening test has no result: {error}.")

    best_trial = format_trial_label(result.best_trial)
    if rated_trial == best_trial:
        note = ""
    elif rated_trial is None:
        note = "“Tuned” is the trial that was best when the listening test was created."
    else:
        note = (
            f"The listening test was created when {rated_trial} was the best trial. These ratings "
            f"do not apply to the current best, {best_trial}."
        )
    return ListeningSection(verdicts=verdicts, note=note)
