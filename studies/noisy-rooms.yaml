# MVDR+SE for a small array in noisy rooms. Several benchmarks use it.
enhancer: mvdr+se
objective: pesq
trials: 80
scenes:
  array: {shape: circle, mics: 4, diameter: 0.2}
  conditions: ../configs/scenes/noisy-small-rooms.yaml
