"""The interface of the samplers."""

from typing import Protocol

from optenh.search.trial import Suggestion, TrialRecord

# An exploratory trial mainly informs the sampler. It is pruned unless it is likely to improve on
# the incumbent by this fraction of the objective's margin.
MIN_IMPROVEMENT_MARGINS = 0.1


class Sampler(Protocol):
    """Suggests the trials after trial 0. Repeating its asks and tells restores its state."""

    def ask(self, number: int) -> Suggestion:
        """Return trial `number`. Numbers must be consecutive."""

    def ask_closing_trial(self, number: int) -> Suggestion | None:
        """Return a last trial for a search that ends early, or None if it needs none."""
        return None

    def tell(self, trial: TrialRecord) -> None:
        """Report a finished trial, once the history and the screener have it."""
