# WPE and MVDR, tuned as the front end of the neural suppressor RNNoise. The network is not changed.
# docs/own-enhancers.md#a-neural-suppressor says how to get it; optenh downloads nothing.
enhancer:
  chain:
    - wpe
    - mvdr
    - {name: rnnoise, class: own/rnnoise.py:RnNoise, sample_rate: 48000, block_ms: 10, dtype: float32}
objective: pesq
trials: 60
search:
  rnnoise.input_gain_db: {low: -20, high: 10, default: 0}   # its gains depend on the input's level
scenes:
  array: {shape: circle, mics: 4, diameter: 0.1}
  conditions: ../configs/scenes/noisy-small-rooms.yaml
