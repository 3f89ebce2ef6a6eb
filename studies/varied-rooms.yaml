# MVDR+SE for rooms and noise levels that vary widely: a study for `optenh adapt`.
enhancer: mvdr+se
objective: pesq
trials: 80
screening: false   # `adapt` chooses among the complete trials, of which a screened search has few.
scenes:
  array: {shape: circle, mics: 4, diameter: 0.2}
  conditions: {name: any, t60: [0.2, 0.9], distance: [0.5, 2.5], snr: [0, 30]}
