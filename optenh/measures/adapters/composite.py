"""Measures that are a weighted sum of other measures."""

from collections.abc import Mapping, Sequence

from optenh.audio import Signal
from optenh.hearing import Listener
from optenh.measures.base import (
    DEFAULT_LISTENER,
    UNBOUNDED_RANGE,
    Direction,
    Measure,
    Metadata,
    Scorer,
    WeightedSum,
)
from optenh.measures.registry import get_measure


def create_composite_measure(
    name: str, weights: Mapping[str, float], *, offset: float, margin: float
) -> Measure:
    """Return the measure `offset + sum(weight * score)`, for which higher is better.

    Args:
        name: Name and label of the composite.
        weights: Weight of each component, by its name in the registry.
        offset: Constant term.
        margin: Non-inferiority margin of the composite.
    """
    components = tuple(map(get_measure, weights))
    weighted_sum = WeightedSum(components, tuple(weights.values()), offset)
    has_monaural_input = not any(each.is_binaural or each.takes_listener for each in components)

    def create_scorer(reference: Signal | None, fs: int, metadata: Metadata) -> Scorer:
        scorers = [
            component.create_scorer(
                None if reference is None else _select_channels(reference, component), fs, metadata
            )
            for component in components
        ]

        def compute_score(signal: Signal, listener: Listener = DEFAULT_LISTENER) -> float:
            return weighted_sum.combine_scores(
                scorer(_select_channels(signal, component), listener)
                for component, scorer in zip(components, scorers, strict=True)
            )

        return compute_score

    def check_components() -> None:
        for component in components:
            component.check()

    narrow_band_names = [component.narrow_band for component in components if component.narrow_band]
    return Measure(
        name=name,
        label=name,
        summary=f"A weighted sum of {', '.join(component.label for component in components)}",
        direction=Direction.HIGHER,
        range=UNBOUNDED_RANGE,
        margin=margin,
        needs_reference=_combine_requirements([each.needs_reference for each in components]),
        needs_audiogram=_combine_requirements([each.needs_audiogram for each in components]),
        is_binaural=any(component.is_binaural for component in components),
        narrow_band=narrow_band_names[0] if narrow_band_names else None,
        check=check_components,
        prepare=create_scorer,
        uses_metadata=True,
        uses_transcript=any(component.uses_transcript for component in components),
        term_names=tuple(weights),
        weighted_sum=weighted_sum if has_monaural_input else None,
    )


def _select_channels(signal: Signal, measure: Measure) -> Signal:
    """Return the first channel for a monaural measure, and all channels for a binaural one."""
    return signal[:, 0] if signal.ndim == 2 and not measure.is_binaural else signal


def _combine_requirements(requirements: Sequence[bool | None]) -> bool | None:
    """Return the strictest of: required (True), optional (None) and unused (False)."""
    if any(requirements):
        return True
    return None if None in requirements else False
