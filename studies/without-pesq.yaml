# MVDR+SE tuned for SRMRnorm. The pesq package is never loaded.
enhancer: mvdr+se
objective: srmr_norm
guards: ../configs/guards/without-pesq.yaml
