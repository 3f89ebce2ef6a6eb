# A USB microphone array in a quiet but reverberant classroom.
enhancer: wpe+mvdr+se   # dereverberation, then a beamformer, then noise suppression
objective: pesq         # the score to maximise: PESQ, a model of speech quality
trials: 80              # the number of parameter sets to try
scenes:                 # the simulated recordings
  array: respeaker-usb-4
  conditions:           # reverberation time in s, talker's distance in m, SNR in dB
    - {name: classroom, t60: [0.6, 0.8], distance: [1, 2], snr: [30, 35]}
  tune: 16              # the search uses 16 recordings, and 48 others test its result
