# MVDR+SE tuned for the quality that listeners report. It needs the extra distillmos.
enhancer: mvdr+se
objective: ../configs/objectives/listener_quality.yaml
guards: [stoi]
# The first three are terms of the objective, so naming them again costs no time.
report: [pesq, distill_mos, cepstral_distance, srmr_norm]
