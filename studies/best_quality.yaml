# The whole offline chain, for the default array and rooms.
enhancer: wpe+mvdr+se
objective: pesq
trials: 90
search:
  # WPE takes most of the time. While these are fixed, it runs once for each scene.
  wpe.frame_ms: 64
  wpe.delay_ms: 32
  wpe.taps: 6
  mvdr.frame_ms: 48
