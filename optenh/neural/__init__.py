"""Inference with non-intrusive predictors: networks that estimate a score from processed audio.

    signal and audiogram -> features -> network -> score

`distill_mos` runs a pretrained network and needs the extra `distillmos`. `recognizers` transcribes
speech and needs the extra `wer`. Of the other modules, only `config` and `recognizer_files` can be
imported without the extra `neural`. Training is in `optenh.predictors`.
"""
