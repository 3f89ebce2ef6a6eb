"""The built-in measures, one module for each method.

Each module defines `Measure` constants, which `optenh.measures.registry` lists. A measure's
`prepare` function does all the work that depends only on the reference, and returns a scorer.
`Measure` validates the input first: signals are float64, finite, not silent, long enough, of equal
length and at a supported sample rate. In equations, x is the reference and y is the signal.
"""
