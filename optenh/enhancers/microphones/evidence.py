"""The evidence that one block of audio gives on each channel.

A channel is a *reference* if it evidently receives sound: it is related to another channel, or its
level is modulated as by speech. Each channel is compared with the other references. Without any,
as in a pause with only sensor noise, a block is inconclusive.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median_high, median_low

import numpy as np

from optenh.enhancers.microphones.faults import FaultKind
from optenh.enhancers.microphones.features import BlockFeatures

# Relative to the median of the other references.
DEAD_LEVEL_DB = -60.0
WEAK_LEVEL_DB = -16.0
WEAK_EAR_LEVEL_DB = -22.0  # It allows for the head's shadow.
HISS_LEVEL_DB = 10.0
VERY_WEAK_LEVEL_DB = -25.0  # In a wide array, or relative to the loudest related channel.
HYSTERESIS_DB = 3.0

# Either of these makes two channels related.
MIN_RELATED_COHERENCE = 0.2  # In the most coherent band.
MIN_RELATED_ENVELOPE_CORRELATION = 0.45
# Means over all bands.
MAX_HISS_COHERENCE = 0.15
MIN_COMPACT_ARRAY_COHERENCE = 0.18
MIN_PLANE_WAVE_COHERENCE = 0.9

MAX_STATIONARY_VARIANCE_DB2 = 5.5
MIN_MODULATED_VARIANCE_DB2 = 10.0
MAX_HISS_VARIANCE_RATIO = 0.6  # Relative to the other references.

MAX_DUPLICATE_DISTANCE = 1e-4
MIN_DISTINCT_DISTANCE = 1e-3


@dataclass
class BlockEvidence:
    """The classification of the channels in one block. For any other channel it is inconclusive.

    Attributes:
        faults: The kind of fault of each faulty channel.
        originals: For each duplicate, the channel that it copies.
        healthy_channels: The channels that evidently work.
    """

    faults: dict[int, FaultKind] = field(default_factory=dict)
    originals: dict[int, int] = field(default_factory=dict)
    healthy_channels: list[int] = field(default_factory=list)


def classify_channels(
    features: BlockFeatures, channel_priority: Sequence[int], binaural: bool
) -> BlockEvidence:
    """Return the evidence of one block.

    Args:
        features: The block's statistics.
        channel_priority: All channels. Of two identical ones, the earlier here is the original.
        binaural: Whether the channels are two ears, which may be identical or shadowed.
    """
    if features.has_silence:
        return BlockEvidence()
    originals = {} if binaural else _find_duplicates(features, channel_priority)
    evidence = BlockEvidence(dict.fromkeys(originals, FaultKind.DUPLICATE), originals)
    channels = [channel for channel in channel_priority if channel not in originals]
    comparison = _ChannelComparison(features, channels, binaural)
    has_near_copy = (features.distances < MIN_DISTINCT_DISTANCE).sum(axis=1) > 1
    for channel in channels:
        may_be_duplicate = has_near_copy[channel] and channel not in originals.values()
        if kind := comparison.find_fault(channel, margin_db=0):
            evidence.faults[channel] = kind
        elif (
            channel in comparison.references
            and not comparison.find_fault(channel, margin_db=HYSTERESIS_DB)
            and (binaural or not may_be_duplicate)
        ):
            evidence.healthy_channels.append(channel)
    return evidence


def _find_duplicates(features: BlockFeatures, channel_priority: Sequence[int]) -> dict[int, int]:
    """Return the original of each channel that copies another, with any gain and polarity."""
    is_identical = features.distances < MAX_DUPLICATE_DISTANCE
    np.fill_diagonal(is_identical, True)
    if is_identical.sum() == len(is_identical):
        return {}
    # Without noise or reflections, microphones at equal distances from the talker are identical.
    if not is_identical.all() and features.band_coherence.mean() > MIN_PLANE_WAVE_COHERENCE:
        return {}
    originals: dict[int, int] = {}
    for channel in channel_priority:
        original = next(other for other in channel_priority if is_identical[channel, other])
        if original != channel:
            originals[channel] = original
    return originals


class _ChannelComparison:
    """Compares each of `channels`, none of which copies another, with the other references."""

    def __init__(self, features: BlockFeatures, channels: list[int], binaural: bool) -> None:
        variances_db2 = features.envelope_covariance_db2.diagonal()
        deviation_products = np.sqrt(np.outer(variances_db2, variances_db2)) + 1e-3
        correlations = features.envelope_covariance_db2 / deviation_products
        is_related = features.band_coherence.max(axis=0) > MIN_RELATED_COHERENCE
        is_related |= correlations > MIN_RELATED_ENVELOPE_CORRELATION
        np.fill_diagonal(is_related, False)
        is_reference = is_related[:, channels].any(axis=1)
        is_reference |= variances_db2 > MIN_MODULATED_VARIANCE_DB2

        self.references = [channel for channel in channels if is_reference[channel]]
        self._channels = channels
        self._weak_level_db = WEAK_EAR_LEVEL_DB if binaural else WEAK_LEVEL_DB
        # For a few values, lists are faster than arrays.
        self._levels_db = features.levels_db.tolist()
        self._level_range_db = max(self._levels_db) - min(self._levels_db)
        self._variances_db2 = variances_db2.tolist()
        self._is_related = is_related.tolist()
        self._coherence = features.band_coherence.mean(axis=0).tolist()

    def find_fault(self, channel: int, margin_db: float) -> FaultKind | None:
        """Return the channel's fault, with level thresholds that are `margin_db` more sensitive."""
        if channel in self.references and self._level_range_db < HISS_LEVEL_DB - margin_db:
            return None
        others = [other for other in self.references if other != channel]
        if not self.references:
            # If most channels seem dead, the others are more likely to hiss in a silent room.
            level_db = self._levels_db[channel]
            is_dead = level_db - median_high(self._get_levels(self._channels)) < DEAD_LEVEL_DB
            return FaultKind.DEAD if is_dead else None
        if not others:
            return None
        if kind := self._find_level_fault(channel, others, margin_db):
            return kind
        return FaultKind.HISS if self._has_hiss(channel, others, margin_db) else None

    def _find_level_fault(
        self, channel: int, others: list[int], margin_db: float
    ) -> FaultKind | None:
        related = others
        weak_level_db = self._weak_level_db
        if channel in self.references:
            # A louder channel may hiss or crackle, or be much nearer to the talker.
            min_variance_db2 = MAX_HISS_VARIANCE_RATIO * self._variances_db2[channel]
            others = [other for other in others if self._variances_db2[other] > min_variance_db2]
            related = [other for other in others if self._is_related[channel][other]]
            if len(others) < 2 and not related:
                return None
            if self._get_max_coherence(channel, others) < MIN_COMPACT_ARRAY_COHERENCE:
                weak_level_db = VERY_WEAK_LEVEL_DB
        level_db = self._levels_db[channel] - margin_db
        relative_level_db = level_db - median_low(self._get_levels(others))
        if relative_level_db < DEAD_LEVEL_DB:
            return FaultKind.DEAD
        max_related_level_db = max(self._get_levels(related), default=level_db)
        is_very_weak = level_db - max_related_level_db < VERY_WEAK_LEVEL_DB
        return FaultKind.WEAK if is_very_weak or relative_level_db < weak_level_db else None

    def _has_hiss(self, channel: int, others: list[int], margin_db: float) -> bool:
        variance_db2 = self._variances_db2[channel]
        other_variance_db2 = median_low(self._variances_db2[other] for other in others)
        is_stationary = variance_db2 < MAX_STATIONARY_VARIANCE_DB2
        has_no_sound = is_stationary and channel not in self.references
        if has_no_sound and other_variance_db2 > MIN_MODULATED_VARIANCE_DB2:
            return True
        # Loud hiss is a fault even if it only adds to the sound.
        level_db = self._levels_db[channel] + margin_db
        is_less_modulated = variance_db2 < MAX_HISS_VARIANCE_RATIO * other_variance_db2
        return (
            level_db - median_high(self._get_levels(others)) > HISS_LEVEL_DB
            and self._get_max_coherence(channel, others) < MAX_HISS_COHERENCE
            and (is_less_modulated or (is_stationary and len(others) > 1))
        )

    def _get_max_coherence(self, channel: int, others: list[int]) -> float:
        return max(self._coherence[channel][other] for other in others)

    def _get_levels(self, channels: list[int]) -> list[float]:
        return [self._levels_db[channel] for channel in channels]
