"""Progress on stderr: a bar on a terminal or in a notebook, and otherwise a few log lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

LOG_LINE_COUNT = 5  # The number of lines that replace one bar when stderr is not a terminal.


class ProgressBar:
    """The progress of a task with a known number of steps. Create it with `progress_bar`."""

    def __init__(self, display: Progress | None, title: str, total: int, completed: int) -> None:
        self._display = display
        self._title = title
        self._total = total
        self._completed = completed
        self._first_step = completed + 1
        self._first_step_time_s = 0.0
        if display:
            self._task_id = display.add_task(
                title, total=total, completed=completed, note="starting"
            )

    def advance(self, note: str = "") -> None:
        """Count one completed step, and show `note` after the estimated remaining time."""
        if not self._display:
            return
        self._completed += 1
        if self._completed == self._first_step:
            # The first step includes the start-up time, so the estimate starts at its end.
            self._first_step_time_s = monotonic()
        elif self._completed < self._total:
            note = f"{self._estimate_remaining_time()} left  {note}"
        self._display.update(self._task_id, completed=self._completed, note=note)

        is_log_line_due = (self._completed * LOG_LINE_COUNT) % self._total < LOG_LINE_COUNT
        if self._display.disable and is_log_line_due:
            line = f"{self._title} {self._completed}/{self._total}  {note}".rstrip()
            self._display.console.print(line, markup=False, highlight=False, soft_wrap=True)

    def _estimate_remaining_time(self) -> timedelta:
        elapsed_s = monotonic() - self._first_step_time_s
        step_duration_s = elapsed_s / (self._completed - self._first_step)
        return timedelta(seconds=round(step_duration_s * (self._total - self._completed)))


@contextmanager
def progress_bar(
    title: str, total: int, completed: int = 0, quiet: bool = False
) -> Iterator[ProgressBar]:
    """Show a progress bar for the duration of the block.

    Args:
        title: The text before the bar.
        total: The number of steps.
        completed: The number of steps that are already complete. If all are, nothing is shown.
        quiet: Whether to suppress the output.
    """
    if quiet or completed >= total:
        yield ProgressBar(None, title, total, completed)
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=16),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        disable=not (console.is_interactive or console.is_jupyter),
        redirect_stdout=False,
        refresh_per_second=4,
    ) as display:
        yield ProgressBar(display, title, total, completed)
