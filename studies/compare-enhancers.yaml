# The three enhancers, each tuned for SRMRnorm, on the same scenes: the default array and rooms.
# SRMRnorm alone would harm the audio, so PESQ and STOI are guards, as they are by default.
enhancer: [mvdr, se, mvdr+se]
objective: srmr_norm
