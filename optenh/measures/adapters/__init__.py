"""Measures built from programs, functions, models and other measures."""
