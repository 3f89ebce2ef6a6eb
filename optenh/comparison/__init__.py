"""`optenh compare`: several systems on the same audio. Start reading at `plan.py` and `runner.py`.

An *item* is one scene or recording. A *system* has one *output* for each item. The first system is
the *baseline*, and the others are the *candidates*.
"""
