# A C library through ctypes, with a table of 16 bands. It needs the C compiler `cc`.
# The library rejects an attack that is not shorter than the release, so no trial may have one.
enhancer:
  class: own/band_suppressor.py:BandSuppressor
  sample_rate: 16000
  block_size: 256
  dtype: float32
objective: pesq
causal: true
trials: 100
search:
  floor_db: {low: -30, high: 0, default: -12, size: 16}
  oversubtraction: {low: 0.5, high: 6, log: true, default: 2}
  noise_rise_db_per_s: {low: 0.5, high: 20, log: true, default: 5}
  attack_ms: {low: 1, high: 100, log: true, default: 5}
  release_ms: {low: 5, high: 300, log: true, default: 50}
constraints: ["attack_ms < release_ms"]
scenes: ../configs/scenes/one-microphone.yaml
