"""The signal processing behind the `mvdr` and `se` stages.

Each estimator is an object that holds the state of one pass over a signal. Its `step` method takes
any number of consecutive frames, so offline and streaming processing share it.

Conventions:
    Spectra are complex64, shape (frames, channels, bins). Powers are float32, shape (frames, bins).
    Steering vectors and beamformer weights are complex64, shape (channels, bins).
    Kernels store complex values as separate real and imaginary parts, shape (..., 2, bins), so
    that their inner loops run over frequency and vectorise. This is called the split layout.
    In kernels, `k` indexes frequency bins and `m` indexes channels.
"""
