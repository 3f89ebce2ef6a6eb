# A Python function as the enhancer. Each default is the package's own.
# The gain varies between talkers, so for a clear verdict add --set scenes.speech=librispeech.
enhancer: {function: own/gate.py:gate}
objective: pesq
trials: 40
search:
  stationary: {choices: [false, true], default: false}
  prop_decrease: {low: 0.5, high: 1, default: 1}
  n_std_thresh_stationary: {low: 0, high: 2, default: 1.5}
  thresh_n_mult_nonstationary: {low: 0.1, high: 3, log: true, default: 2}
  freq_mask_smooth_hz: {low: 100, high: 600, step: 100, default: 500}
scenes: ../configs/scenes/one-microphone.yaml
