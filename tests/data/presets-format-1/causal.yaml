enhancer: mvdr+se
params:
  mvdr.diffuse_weight: 0.4909727609245105
  mvdr.loading: 0.000988051855823185
  mvdr.wng_min_db: -10.0
  mvdr.coherence_tau_s: 1.0
  mvdr.vad_threshold_db: 2.071567058511552
  se.noise_window_s: 3.0
  se.noise_weight: 2.639014400529285
  se.t60_scale: 1.0
  se.late_delay_ms: 64.0
  se.reverb_smoothing: 0.00430384713529989
  se.reverb_weight: 0.1944271797038006
  se.snr_method: tcs
  se.tcs_envelope: 0.5
  se.tcs_fine: 0.6980249781197913
  se.tcs_pitch: 0.2
  se.dd_alpha: 0.95
  se.xi_min_db: -22.875840827548856
  se.mu: 0.5
  se.beta: 0.5
  se.gain_floor_db: -22.704338032112265
  se.spatial_weight: 0.3009252056772554
  se.low_cut_hz: 148.63119063219574
mics:
- [0.1, 0.0, 0.0]
- [0.0, 0.1, 0.0]
- [-0.1, 0.0, 0.0]
- [0.0, -0.1, 0.0]
sample_rate: 16000
causal: true
