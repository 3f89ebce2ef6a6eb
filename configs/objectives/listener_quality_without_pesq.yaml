# Predicted overall quality, from 1 to 5. It needs the extra distillmos.
# Written by scripts/fit_listener_quality.py. docs/validation.md has the method, the limits and the
# credits for the ratings. The figures for a test come from a choice and a fit without that test.
name: listener_quality_without_pesq
weights: {distill_mos: 0.4233, cepstral_distance: -0.2307}
offset: 2.883
margin: 0.09
about:
  scale: quality
  tests:
    enhancement_p835:
      files: 240
      measures: distill_mos+llr
      pearson: 0.7301
      pair_agreement: 0.8133
    reference_p835:
      files: 72
      measures: distill_mos+cepstral_distance
      pearson: 0.8868
      pair_agreement: 0.9286
    codec_mushra:
      files: 112
      measures: distill_mos+cepstral_distance
      pearson: 0.4707
      pair_agreement: 0.7373
