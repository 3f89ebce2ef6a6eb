"""Hearing loss: audiograms, level calibration, auditory models and the NAL-R prescription.

A calibrated signal has an RMS of 1 at 65 dB SPL. In a two-channel signal, the left ear comes first.
"""

from optenh.hearing.audiogram import NORMAL_AUDIOGRAM, Audiogram, Ear
from optenh.hearing.listener import UNIT_RMS_DB_SPL, Listener

__all__ = ["NORMAL_AUDIOGRAM", "UNIT_RMS_DB_SPL", "Audiogram", "Ear", "Listener"]
