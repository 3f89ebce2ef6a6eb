"""The noisereduce package as an enhancer. Install it with `pip install noisereduce`."""

import noisereduce


def gate(signal, fs, **params):
    return noisereduce.reduce_noise(signal, fs, **params)
