format: 1
name: format-1
enhancer: se
objective: stoi
guards: [pesq]
trials: 6
seed: 0
in_flight: 4
timeout: 60
causal: false
per_condition: false
sampler: tpe
search:
  se.noise_window_s: 3.0
  se.noise_weight: {low: 0.5, high: 4.0, log: true, default: 1.0}
  se.t60_scale: 1.0
  se.late_delay_ms: 64.0
  se.reverb_smoothing: {low: 0.0, high: 0.9, default: 0.4}
  se.reverb_weight: {low: 0.1, high: 4.0, log: true, default: 0.5}
  se.snr_method: tcs
  se.tcs_envelope: 0.5
  se.tcs_fine: {low: 0.4, high: 0.98, default: 0.9}
  se.tcs_pitch: 0.2
  se.dd_alpha: 0.95
  se.xi_min_db: {low: -40.0, high: -10.0, default: -25.0}
  se.mu: 0.5
  se.beta: 0.5
  se.gain_floor_db: {low: -30.0, high: -5.0, default: -15.0}
  se.lookahead: {low: 0.0, high: 0.7, default: 0.0}
  se.low_cut_hz: {low: 0.0, high: 150.0, default: 0.0}
  se.frame_ms: 32.0
search_others: false
scenes:
  sample_rate: 16000
  speech: builtin
  noise: builtin
  array: {shape: circle, mics: 1, diameter: 0.2}
  room:
    length: [5.0, 9.0]
    width: [4.0, 7.0]
    height: [2.6, 3.5]
    model: diffuse_tail
  conditions:
  - {name: noisy, t60: 0.3, distance: 0.5, snr: 5.0}
  tune: 4
  test: 12
report: [pesq, stoi, srmr_norm]
tracking: {uri: none}
provenance:
  id: 33e6c79c744208a2
  speech: 2f00457bbfb6aadb
  noise: f759e7f1549766b8
  code: {}
