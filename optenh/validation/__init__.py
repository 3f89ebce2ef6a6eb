"""Validation of instrumental measures against listener ratings.

    ratings files -> mean ratings and scores -> statistics -> suitability -> Validation
                          pipeline.py          analysis.py  recommendation.py  result.py

Each combination of listening test and rating scale is analysed separately.
"""
