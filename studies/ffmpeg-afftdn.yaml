# A program as the enhancer: ffmpeg's FFT denoiser. Each default is the filter's own.
# The gain varies between talkers, so for a clear verdict add --set scenes.speech=librispeech.
enhancer:
  name: afftdn
  command: [ffmpeg, -v, error, -i, "{input}", -af, "afftdn=nr={nr}:nf={nf}:tn={tn}:ad={ad}", "{output}"]
objective: pesq
trials: 40
search:
  nr: {low: 6, high: 40, default: 12}         # noise reduction, dB
  nf: {low: -60, high: -25, default: -50}     # noise floor, dB
  tn: {choices: [false, true], default: false}  # track the floor
  ad: {low: 0, high: 1, default: 0.5}         # adaptivity
scenes: ../configs/scenes/one-microphone.yaml
