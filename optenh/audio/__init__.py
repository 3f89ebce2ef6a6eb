"""Audio signals: validation, resampling, files, the STFT, alignment and microphone arrays.

A signal has shape (samples,) or (samples, channels), as soundfile reads it, with full scale at ±1.
"""

from optenh.audio.signals import SPEED_OF_SOUND, Signal, as_rate, as_signal, resample

__all__ = ["SPEED_OF_SOUND", "Signal", "as_rate", "as_signal", "resample"]
