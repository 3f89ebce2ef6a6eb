# Predicted overall quality, from 1 to 5. It needs the extra distillmos and a PESQ licence.
# Written by scripts/fit_listener_quality.py. docs/validation.md has the method, the limits and the
# credits for the ratings. The figures for a test come from a choice and a fit without that test.
name: listener_quality
weights: {pesq: 0.2351, distill_mos: 0.3325, cepstral_distance: -0.1812}
offset: 2.244
margin: 0.09
about:
  scale: quality
  tests:
    enhancement_p835:
      files: 240
      measures: pesq+distill_mos+llr
      pearson: 0.7702
      pair_agreement: 0.8348
    reference_p835:
      files: 72
      measures: pesq+distill_mos+cepstral_distance
      pearson: 0.8868
      pair_agreement: 0.9375
    codec_mushra:
      files: 112
      measures: pesq+distill_mos+cepstral_distance
      pearson: 0.3911
      pair_agreement: 0.7164
