"""Dereverberation by weighted prediction error (Nakatani et al., IEEE TASLP 2010).

In each frequency bin, the late reverberation is predicted linearly from earlier frames of all
channels, and subtracted. The least-squares fit weights each frame by the inverse of the speech
power. offline.py alternates between that power and the fit, and causal.py updates both as frames
arrive. Both use kernels.py, which processes groups of eight bins in SIMD vectors.
"""
