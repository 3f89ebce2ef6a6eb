# Conditions: offices and living rooms with plenty of noise.
- {name: dry-near, t60: 0.3, distance: 0.5, snr: 10}
- {name: dry-far, t60: 0.3, distance: 2.0, snr: 10}
- {name: medium-near, t60: 0.5, distance: 0.5, snr: 10}
- {name: medium-far, t60: 0.5, distance: 2.0, snr: 10}
