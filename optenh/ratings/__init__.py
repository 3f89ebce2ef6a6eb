"""Reading listening-test data, for measure validation and predictor training.

    ratings file -> votes table -> audio paths -> screened mean rating of each file
       formats/       votes.py    audio_lookup.py          aggregation.py

`loading.py` runs these steps, with the options in `config.py`.
"""
