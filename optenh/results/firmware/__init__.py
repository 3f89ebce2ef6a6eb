"""`optenh export`: a study's result for a port to firmware.

description.py collects the values, which are written as JSON or by c_header.py. vectors.py makes
the test audio, and files.py writes all outputs.
"""
