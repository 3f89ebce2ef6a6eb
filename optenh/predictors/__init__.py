"""Training and evaluation of learned non-intrusive predictors.

    simulated scenes or ratings -> labelled examples -> cached features -> network -> model files

The network and its inference are in `optenh.neural`.
"""
