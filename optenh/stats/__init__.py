"""Statistics shared by the study verdict, measure validation and predictor evaluation.

The functions take and return NumPy arrays and floats. An undefined statistic is NaN, never 0.
"""
