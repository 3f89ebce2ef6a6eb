# Rooms in which intelligibility runs from none to full.
array: {shape: circle, mics: 4, diameter: 0.1}
conditions:
  - {name: loud, t60: [0.2, 1.0], distance: [0.5, 2.8], snr: [-10, 8]}
  - {name: any, t60: [0.2, 1.0], distance: [0.3, 2.8], snr: [-5, 25]}
  - {name: rival, t60: [0.2, 0.8], distance: [0.5, 2], snr: [0, 20], interferer: talker, sir: [0, 12]}
