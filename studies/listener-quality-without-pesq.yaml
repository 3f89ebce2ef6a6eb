# As listener-quality.yaml, but the pesq package is never loaded. It needs the extra distillmos.
enhancer: mvdr+se
objective: ../configs/objectives/listener_quality_without_pesq.yaml
guards: ../configs/guards/without-pesq.yaml
report: [distill_mos, cepstral_distance, srmr_norm]
