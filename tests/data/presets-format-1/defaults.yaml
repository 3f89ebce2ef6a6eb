enhancer: wpe+mvdr+se
params:
  wpe.taps: 10
  wpe.delay_ms: 24.0
  wpe.iterations: 3
  wpe.frame_ms: 32.0
  mvdr.diffuse_weight: 0.5
  mvdr.loading: 0.01
  mvdr.wng_min_db: -10.0
  mvdr.coherence_tau_s: 1.0
  mvdr.vad_threshold_db: 3.0
  mvdr.steering_weight: 0.0
  se.noise_window_s: 3.0
  se.noise_weight: 1.0
  se.t60_scale: 1.0
  se.late_delay_ms: 64.0
  se.reverb_smoothing: 0.4
  se.reverb_weight: 0.5
  se.snr_method: tcs
  se.tcs_envelope: 0.5
  se.tcs_fine: 0.9
  se.tcs_pitch: 0.2
  se.dd_alpha: 0.95
  se.xi_min_db: -25.0
  se.mu: 0.5
  se.beta: 0.5
  se.gain_floor_db: -15.0
  se.lookahead: 0.0
  se.spatial_weight: 0.0
  se.low_cut_hz: 0.0
  mvdr.frame_ms: 32.0
mics:
- [0.1, 0.0, 0.0]
- [0.0, 0.1, 0.0]
- [-0.1, 0.0, 0.0]
- [0.0, -0.1, 0.0]
sample_rate: 16000
